"""The CPU kernels of `Patches`. A *word* is one row of a patch: four pixels.

Numba does not vectorise loops as short as 16, so this first gives it a type for all 16 filters.
"""

import contextlib
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

FILTERS = 16
FRAMES_PER_SUM = 8  # fixed, so that gradients do not depend on the number of threads
_VECTOR = ir.VectorType(ir.FloatType(), FILTERS)


class _FiltersType(numba.types.Type):
    pass


_FILTERS = _FiltersType("Filters")


@numba.extending.register_model(_FiltersType)
class _FiltersModel(numba.extending.models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


def _row_pointer(context: Any, builder: Any, kind: Any, array: Any, row: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    offset = builder.mul(row, row.type(FILTERS))
    return builder.bitcast(builder.gep(data, [offset]), _VECTOR.as_pointer())


@intrinsic
def _load(_: Any, array: Any, row: Any) -> Any:
    """A row of a contiguous array whose last axis is the filters, counting over all the others."""

    def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.load(_row_pointer(context, builder, array, *values), typ=_VECTOR, align=4)

    return _FILTERS(array, numba.int64), build


@intrinsic
def _store(_: Any, array: Any, row: Any, filters: Any) -> Any:
    def build(context: Any, builder: Any, _: Any, values: Any) -> None:
        builder.store(values[2], _row_pointer(context, builder, array, *values[:2]), align=4)

    return numba.void(array, numba.int64, _FILTERS), build


@intrinsic
def _add_scaled(_: Any, total: Any, scale: Any, filters: Any) -> Any:
    def build(_: Any, builder: Any, __: Any, values: Any) -> Any:
        first = builder.insert_element(_VECTOR(None), values[1], ir.IntType(32)(0))
        spread = builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), FILTERS)(None))
        return builder.fadd(values[0], builder.fmul(spread, values[2]))

    return _FILTERS(_FILTERS, numba.float32, _FILTERS), build


@intrinsic
def _gate(_: Any, filters: Any, gates: Any) -> Any:
    """Zero where `gates` is not positive."""

    def build(_: Any, builder: Any, __: Any, values: Any) -> Any:
        is_open = builder.fcmp_unordered(">", values[1], _VECTOR(None))
        return builder.select(is_open, values[0], _VECTOR(None))

    return _FILTERS(_FILTERS, _FILTERS), build


@numba.njit
def _pixel(word: int, place: int) -> Any:
    return np.float32((word >> (8 * place)) & 255) * np.float32(1 / 255)


@numba.njit
def _forward_frame(
    words: np.ndarray, weight: np.ndarray, bias: np.ndarray, out: np.ndarray
) -> None:
    rows, columns = out.shape[:2]
    for patch in range(rows * columns):
        _store(out, patch, _load(bias, 0))
    for channel in range(len(words)):
        for y in range(rows * 4):
            first_weight, first_patch = channel * 16 + (y & 3) * 4, (y >> 2) * columns
            for column, word in enumerate(words[channel, y]):
                if word:
                    total = _load(out, first_patch + column)
                    for place in range(4):
                        filters = _load(weight, first_weight + place)
                        total = _add_scaled(total, _pixel(word, place), filters)
                    _store(out, first_patch + column, total)
    for patch in range(rows * columns):
        _store(out, patch, _gate(_load(out, patch), _load(out, patch)))


@numba.njit
def _backward_frame(
    words: np.ndarray, out: np.ndarray, gradient: np.ndarray, sums: np.ndarray
) -> None:
    """Add to `sums`: the weights' gradient, and in its last row the bias's."""
    rows, columns = out.shape[:2]
    for_bias = _load(sums, len(sums) - 1)
    for patch in range(rows * columns):
        passed = _gate(_load(gradient, patch), _load(out, patch))
        for_bias = _add_scaled(for_bias, np.float32(1), passed)
    _store(sums, len(sums) - 1, for_bias)
    for channel in range(len(words)):
        for y in range(rows * 4):
            first_weight, first_patch = channel * 16 + (y & 3) * 4, (y >> 2) * columns
            for column, word in enumerate(words[channel, y]):
                if word:
                    patch = first_patch + column
                    passed = _gate(_load(gradient, patch), _load(out, patch))
                    for place in range(4):
                        total = _load(sums, first_weight + place)
                        total = _add_scaled(total, _pixel(word, place), passed)
                        _store(sums, first_weight + place, total)


@numba.njit(parallel=True)
def forward(words: np.ndarray, weight: np.ndarray, bias: np.ndarray, out: np.ndarray) -> None:
    for env in numba.prange(len(words)):
        _forward_frame(words[env], weight, bias, out[env])


@numba.njit(parallel=True)
def backward(words: np.ndarray, out: np.ndarray, gradient: np.ndarray, sums: np.ndarray) -> None:
    for part in numba.prange(len(sums)):
        first = numba.int64(part) * FRAMES_PER_SUM
        for env in range(first, min(first + FRAMES_PER_SUM, len(words))):
            _backward_frame(words[env], out[env], gradient[env], sums[part])


with contextlib.suppress(RuntimeError):  # nowhere is writable
    forward.enable_caching()
    backward.enable_caching()
