"""Matrix products over chosen rows, four rows by 16 columns at a time.

Where fewer than four rows are left, the last is repeated: each copy stores the same result.
"""

from numpy import ndarray, uint64

from algos.fused.compiling import helper
from algos.fused.lanes import LANES, load, load_one, store

_CACHED_ROWS = 32


@helper
def add_products(
    out: ndarray, out_rows: ndarray, inputs: ndarray, input_rows: ndarray, weight: ndarray
) -> None:
    """out[out_rows] += inputs[input_rows] @ weight, whose width is a multiple of 16."""
    depth, width = weight.shape
    for first in range(0, len(out_rows), 4):
        pairs = _four_from(first, len(out_rows))
        reads, writes = _offsets(input_rows, pairs, depth), _offsets(out_rows, pairs, width)
        for column in range(0, width, LANES):
            tile = _load_tile(out, writes, column)
            for k in range(depth):
                tile = _add_to_tile(tile, inputs, reads, k, load(weight, k * width + column))
            _store_tile(out, writes, column, tile)


@helper
def add_outer_products(
    sums: ndarray, inputs: ndarray, input_rows: ndarray, gradient: ndarray, gradient_rows: ndarray
) -> None:
    """sums += inputs[input_rows].T @ gradient[gradient_rows]."""
    depth, width = sums.shape
    for start in range(0, len(input_rows), _CACHED_ROWS):
        pairs = range(uint64(start), uint64(min(start + _CACHED_ROWS, len(input_rows))))
        for first in range(0, depth, 4):
            reads = a, b, c, d = _four_from(first, depth)
            writes = a * width, b * width, c * width, d * width
            for column in range(0, width, LANES):
                tile = _load_tile(sums, writes, column)
                for pair in pairs:
                    lanes = load(gradient, gradient_rows[pair] * width + column)
                    tile = _add_to_tile(tile, inputs, reads, input_rows[pair] * depth, lanes)
                _store_tile(sums, writes, column, tile)


@helper
def _four_from(first: int, count: int) -> tuple[int, ...]:
    last = count - 1
    return first, min(first + 1, last), min(first + 2, last), min(first + 3, last)


@helper
def _offsets(rows: ndarray, places: tuple[int, ...], width: int) -> tuple[int, ...]:
    a, b, c, d = places
    return rows[a] * width, rows[b] * width, rows[c] * width, rows[d] * width


@helper
def _load_tile(array: ndarray, offsets: tuple[int, ...], shift: int) -> tuple:
    a, b, c, d = offsets
    return (
        load(array, a + shift),
        load(array, b + shift),
        load(array, c + shift),
        load(array, d + shift),
    )


@helper
def _add_to_tile(
    tile: tuple, scales: ndarray, offsets: tuple[int, ...], shift: int, lanes: ndarray
) -> tuple:
    return (
        tile[0] + load_one(scales, offsets[0] + shift) * lanes,
        tile[1] + load_one(scales, offsets[1] + shift) * lanes,
        tile[2] + load_one(scales, offsets[2] + shift) * lanes,
        tile[3] + load_one(scales, offsets[3] + shift) * lanes,
    )


@helper
def _store_tile(array: ndarray, offsets: tuple[int, ...], shift: int, tile: tuple) -> None:
    for row in range(4):
        store(array, offsets[row] + shift, tile[row])
