"""Sixteen float32 values as one Numba type, since Numba does not vectorise loops this short.

`+`, `-`, `*` and `/` work on it. An *offset* counts values from the start of a contiguous array.
"""

import operator
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic, overload

LANES = 16
_VECTOR = ir.VectorType(ir.FloatType(), LANES)


class _LanesType(numba.types.Type):
    pass


_LANES = _LanesType("Lanes")


@numba.extending.register_model(_LanesType)
class _LanesModel(numba.extending.models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


def _pointer(context: Any, builder: Any, kind: Any, array: Any, offset: Any) -> Any:
    return builder.gep(context.make_array(kind)(context, builder, array).data, [offset])


def repeated(builder: Any, value: Any) -> Any:
    first = builder.insert_element(_VECTOR(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))


def load_at(builder: Any, pointer: Any) -> Any:
    return builder.load(builder.bitcast(pointer, _VECTOR.as_pointer()), align=4)


def store_at(builder: Any, pointer: Any, lanes: Any) -> None:
    builder.store(lanes, builder.bitcast(pointer, _VECTOR.as_pointer()), align=4)


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return load_at(builder, _pointer(context, builder, array, *values))

    return _LANES(array, numba.int64), build


@intrinsic
def load_one(_: Any, array: Any, offset: Any) -> Any:
    """One value, in every lane."""

    def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return repeated(builder, builder.load(_pointer(context, builder, array, *values)))

    return _LANES(array, numba.int64), build


@intrinsic
def store(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    def build(context: Any, builder: Any, _: Any, values: Any) -> None:
        store_at(builder, _pointer(context, builder, array, *values[:2]), values[2])

    return numba.void(array, numba.int64, _LANES), build


@intrinsic
def spread(_: Any, value: Any) -> Any:
    return _LANES(numba.float32), lambda _, builder, __, values: repeated(builder, values[0])


@intrinsic
def from_bytes(_: Any, words: Any) -> Any:
    """The 16 bytes of four uint32."""

    def build(_: Any, builder: Any, __: Any, values: Any) -> Any:
        packed = ir.VectorType(ir.IntType(32), 4)(None)
        for place, word in enumerate(cgutils.unpack_tuple(builder, values[0])):
            packed = builder.insert_element(packed, word, ir.IntType(32)(place))
        return builder.uitofp(builder.bitcast(packed, ir.VectorType(ir.IntType(8), LANES)), _VECTOR)

    return _LANES(numba.types.UniTuple(numba.uint32, 4)), build


@intrinsic
def gate(_: Any, lanes: Any, gates: Any) -> Any:
    """Zero where `gates` is not positive. NaN passes, so that a run that diverges says so."""

    def build(_: Any, builder: Any, __: Any, values: Any) -> Any:
        is_open = builder.fcmp_unordered(">", values[1], _VECTOR(None))
        return builder.select(is_open, values[0], _VECTOR(None))

    return _LANES(_LANES, _LANES), build


@intrinsic
def larger(_: Any, one: Any, other: Any) -> Any:
    """NaN passes."""

    def build(_: Any, builder: Any, __: Any, values: Any) -> Any:
        one, other = values
        keeps = builder.or_(
            builder.fcmp_ordered(">=", one, other), builder.fcmp_unordered("uno", one, one)
        )
        return builder.select(keeps, one, other)

    return _LANES(_LANES, _LANES), build


@intrinsic
def where_equal(_: Any, one: Any, other: Any, then: Any, otherwise: Any) -> Any:
    def build(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return builder.select(builder.fcmp_ordered("==", *values[:2]), *values[2:])

    return _LANES(_LANES, _LANES, _LANES, _LANES), build


@intrinsic
def clamp(_: Any, lanes: Any, low: Any, high: Any) -> Any:
    """NaN passes."""

    def build(_: Any, builder: Any, __: Any, values: Any) -> Any:
        value, low, high = values
        value = builder.select(builder.fcmp_ordered("<", value, low), low, value)
        return builder.select(builder.fcmp_ordered(">", value, high), high, value)

    return _LANES(_LANES, _LANES, _LANES), build


@intrinsic
def total(_: Any, lanes: Any) -> Any:
    """The sum of the lanes, in every lane."""

    def build(_: Any, builder: Any, __: Any, values: Any) -> Any:
        sums = values[0]
        for distance in (8, 4, 2, 1):
            partners = ir.VectorType(ir.IntType(32), LANES)([n ^ distance for n in range(LANES)])
            sums = builder.fadd(sums, builder.shuffle_vector(sums, sums, partners))
        return sums

    return _LANES(_LANES), build


@intrinsic
def first_lane(_: Any, lanes: Any) -> Any:
    def build(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return builder.extract_element(values[0], ir.IntType(32)(0))

    return numba.float32(_LANES), build


def _define(symbol: Callable[..., Any], instruction: str) -> None:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        def build(_: Any, builder: Any, __: Any, values: Any) -> Any:
            return getattr(builder, instruction)(*values, flags=["contract"])

        return _LANES(_LANES, _LANES), build

    @overload(symbol)
    def _(left, right):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN202
        if left == right == _LANES:
            return lambda left, right: apply(left, right)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
_define(operator.iadd, "fadd")
