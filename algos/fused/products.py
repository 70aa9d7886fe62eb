"""Matrix products over chosen rows, whose width is a multiple of 16, a tile at a time."""

from itertools import product
from typing import Any

import numba
from llvmlite import binding
from numba.core import cgutils
from numba.extending import intrinsic
from numpy import ndarray

from algos.fused.compiling import helper
from algos.fused.lanes import LANES, load_at, repeated, store_at

_CACHED_ROWS = 64


def _tiled_product(tile_rows: int, tile_vectors: int) -> Any:
    """out[i] += left[i, k] * right[k], for `rows` values of i and for k from `start` to `stop`.

    A matrix is its array and then, for each index, a table of rows (or None) and a stride.
    Where too few rows are left for a tile, the last is repeated: each copy stores the same.
    It is written for LLVM, since Numba could not keep a tile of any size in registers.
    """

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def unpack(kinds: Any, packed: Any) -> Any:
            for kind, value in zip(kinds, cgutils.unpack_tuple(builder, packed), strict=True):
                if isinstance(kind, numba.types.Array):
                    value = context.make_array(kind)(context, builder, value).data
                yield None if kind == numba.none else value

        def move(pointer: Any, axis: list[Any], index: Any) -> Any:
            table, stride = axis
            row = index if table is None else builder.load(builder.gep(table, [index]))
            return builder.gep(pointer, [builder.mul(row, stride)])

        def vectors(pointer: Any, column: Any) -> list[Any]:
            start = builder.gep(pointer, [column])
            return [builder.gep(start, [whole(n * LANES)]) for n in range(tile_vectors)]

        def loop(start: Any, stop: Any, step: int) -> Any:
            return cgutils.for_range_slice(builder, start, stop, whole(step))

        out, left, right, (rows, start, stop) = map(list, map(unpack, signature.args, values))
        whole, last = rows.type, builder.sub(rows, rows.type(1))
        with loop(whole(0), rows, tile_rows) as (first, _):
            wanted = [builder.add(first, whole(row)) for row in range(tile_rows)]
            tile = [builder.select(builder.icmp_signed("<", i, last), i, last) for i in wanted]
            reads, rows_out = (
                [move(left[0], left[1:3], i) for i in tile],
                [move(out[0], out[1:], i) for i in tile],
            )
            with loop(whole(0), out[2], tile_vectors * LANES) as (column, _):
                writes = [each for row in rows_out for each in vectors(row, column)]
                sums = [cgutils.alloca_once_value(builder, load_at(builder, at)) for at in writes]
                with loop(start, stop, 1) as (k, _):
                    scales = [
                        repeated(builder, builder.load(move(at, left[3:], k))) for at in reads
                    ]
                    lanes = [
                        load_at(builder, at) for at in vectors(move(right[0], right[1:], k), column)
                    ]
                    for factors, total in zip(product(scales, lanes), sums, strict=True):
                        term = builder.fmul(*factors, flags=["contract"])
                        builder.store(
                            builder.fadd(builder.load(total), term, flags=["contract"]), total
                        )
                for at, total in zip(writes, sums, strict=True):
                    store_at(builder, at, builder.load(total))

    return intrinsic(lambda _, out, left, right, span: (numba.void(out, left, right, span), build))


# Eight sums at once keep a core's multipliers busy. Without AVX-512, each vector is two of them.
_HAS_WIDE_REGISTERS = binding.get_host_cpu_features().get("avx512f")
_narrow = _tiled_product(8, 1) if _HAS_WIDE_REGISTERS else _tiled_product(4, 1)
_wide = _tiled_product(4, 2) if _HAS_WIDE_REGISTERS else _narrow


@helper
def add_products(
    out: ndarray, out_rows: ndarray, inputs: ndarray, input_rows: ndarray, weight: ndarray
) -> None:
    """out[out_rows] += inputs[input_rows] @ weight."""
    depth, width = weight.shape
    left, right = (inputs, input_rows, depth, None, 1), (weight, None, width)
    if width % (2 * LANES):
        _narrow((out, out_rows, width), left, right, (len(out_rows), 0, depth))
    else:
        _wide((out, out_rows, width), left, right, (len(out_rows), 0, depth))


@helper
def add_outer_products(
    sums: ndarray, inputs: ndarray, input_rows: ndarray, gradient: ndarray, gradient_rows: ndarray
) -> None:
    """sums += inputs[input_rows].T @ gradient[gradient_rows]."""
    depth, width = sums.shape
    left, right = (inputs, None, 1, input_rows, depth), (gradient, gradient_rows, width)
    for start in range(0, len(input_rows), _CACHED_ROWS):
        span = depth, start, min(start + _CACHED_ROWS, len(input_rows))
        if width % (2 * LANES):
            _narrow((sums, None, width), left, right, span)
        else:
            _wide((sums, None, width), left, right, span)
