"""Convolutions that skip the parts of a frame that are black.

Wherever a layer sees only black, it gives one and the same vector: its *background*. Every other
place is a *site*. A feature map is a table: row 0 is the background, and each other row is how one
site differs from it. A *grid* of [frames, height, width] holds each place's row. A layer is linear
before its ReLU, so it needs to multiply only those rows, and the result is exact.
"""

import numpy as np
from numpy import ndarray, uint64

from algos.fused.compiling import allocating, blank, helper
from algos.fused.lanes import LANES, from_bytes, gate, load, spread, store
from algos.fused.products import add_outer_products, add_products

# For each tap of a filter, which rows feed which: [taps, 2, pairs], and how many pairs there are.
Links = tuple[ndarray, ndarray]


@allocating
def find_patches(words: ndarray) -> tuple[ndarray, Links, ndarray]:
    """The table of 4x4 patches, links that keep its rows, and its grid.

    A *word* is four pixels of a row, as one uint32.
    """
    frames, channels, height, width = words.shape
    grid = np.empty((frames, height // 4, width), np.int64)
    corners = np.empty(grid.size + 2, np.uint64)
    rows = _find_corners(words.ravel(), channels, grid, corners)
    table = np.empty((rows, channels * LANES), np.float32)
    links = np.empty((1, 2, rows), np.int64), np.full(1, rows)
    _copy_patches(words.ravel(), height, width, corners, table, links[0])
    return table, links, grid


@helper
def _find_corners(words: ndarray, channels: int, grid: ndarray, corners: ndarray) -> int:
    frames, rows, columns = grid.shape
    plane, sites = 4 * rows * columns, 1
    for frame in range(frames):
        for y in range(rows):
            for x in range(columns):
                corner, lit = frame * channels * plane + 4 * y * columns + x, np.uint32(0)
                for channel in range(channels):
                    a, b, c, d = _patch(words, corner + channel * plane, columns)
                    lit |= a | b | c | d
                # Written either way and counted if lit, since a branch would mispredict.
                corners[uint64(sites)], grid[frame, y, x] = corner, sites * (lit > 0)
                sites += int(lit > 0)
    return sites


@helper
def _copy_patches(
    words: ndarray, height: int, width: int, corners: ndarray, table: ndarray, pairs: ndarray
) -> None:
    channels = table.shape[1] // LANES
    for row in range(len(table)):
        pairs[0, 0, row] = pairs[0, 1, row] = row
        for channel in range(channels):
            pixels = spread(0)
            if row:
                corner = np.int64(corners[row]) + channel * height * width
                pixels = from_bytes(_patch(words, corner, width)) * spread(1 / 255)
            store(table, (row * channels + channel) * LANES, pixels)


@helper
def _patch(words: ndarray, corner: int, width: int) -> tuple[int, ...]:
    at, down = uint64(corner), uint64(width)  # unsigned, which spares a test for negative indices
    return words[at], words[at + down], words[at + down + down], words[at + down + down + down]


@allocating
def link(grid: ndarray, height: int, width: int, stride: int) -> tuple[Links, ndarray, int]:
    """For a filter of this size: its links, and the grid and number of the rows that it gives.

    The filter goes on, over background, until it has covered the whole grid.
    """
    frames, rows, columns = grid.shape
    shape = frames, max(1 - (height - rows) // stride, 1), max(1 - (width - columns) // stride, 1)
    out = np.zeros(shape, np.int64)
    links = (
        np.empty((height * width, 2, out.size + 2), np.int64),
        np.empty(height * width, np.int64),
    )
    return links, out, _fill_links(grid, width, stride, links, out)


@helper
def _fill_links(grid: ndarray, width: int, stride: int, links: Links, out: ndarray) -> int:
    pairs, counts = links
    frames, rows, columns = out.shape
    height, sites = len(counts) // width, 1
    for each in range(len(counts)):  # background feeds background
        pairs[each, 0, 0], pairs[each, 1, 0], counts[each] = 0, 0, 1
    for frame in range(frames):
        for y in range(rows):
            for x in range(columns):
                lit = 0
                for down in range(min(height, grid.shape[1] - y * stride)):
                    for across in range(min(width, grid.shape[2] - x * stride)):
                        tap = uint64(down * width + across)
                        row = grid[frame, uint64(y * stride + down), uint64(x * stride + across)]
                        end = uint64(counts[tap])
                        pairs[tap, 0, end], pairs[tap, 1, end] = row, sites
                        counts[tap] += row > 0
                        lit |= row
                out[frame, y, x] = sites * (lit > 0)
                sites += lit > 0
    return sites


@allocating
def convolve(table: ndarray, links: Links, rows: int, weight: ndarray, bias: ndarray) -> ndarray:
    """The next table, before its ReLU. `weight` is [taps, inputs, outputs]."""
    out = blank(rows, len(bias))
    add_row(out, 0, bias, 0)
    pairs, counts = links
    for tap in range(len(counts)):
        end = counts[tap]
        add_products(out, pairs[tap, 1, :end], table, pairs[tap, 0, :end], weight[tap])
    return out


@allocating
def convolve_backward(gradient: ndarray, links: Links, rows: int, transposed: ndarray) -> ndarray:
    """The gradient of the table that `convolve` read."""
    out = blank(rows, transposed.shape[2])
    pairs, counts = links
    for tap in range(len(counts)):
        end = counts[tap]
        add_products(out, pairs[tap, 0, :end], gradient, pairs[tap, 1, :end], transposed[tap])
    return out


@helper
def add_weight_gradient(sums: ndarray, table: ndarray, links: Links, gradient: ndarray) -> None:
    pairs, counts = links
    for tap in range(len(counts)):
        reads, writes = pairs[tap, 0, : counts[tap]], pairs[tap, 1, : counts[tap]]
        add_outer_products(sums[tap], table, reads, gradient, writes)


@helper
def rectify(table: ndarray) -> None:
    """ReLU, in place."""
    width = table.shape[1]
    for column in range(0, width, LANES):
        before = load(table, column)
        after = gate(before, before)
        store(table, column, after)
        for offset in range(width + column, table.size, width):
            value = load(table, offset) + before
            store(table, offset, gate(value, value) - after)


@helper
def rectify_backward(table: ndarray, gradient: ndarray) -> None:
    """Take `gradient` back through the `rectify` that gave `table`, in place."""
    width = table.shape[1]
    for column in range(0, width, LANES):
        background = load(table, column)
        for_after, for_before = load(gradient, column), spread(0)
        for offset in range(width + column, table.size, width):
            passed = gate(load(gradient, offset), load(table, offset) + background)
            for_after, for_before = for_after - load(gradient, offset), for_before + passed
            store(gradient, offset, passed)
        store(gradient, column, for_before + gate(for_after, background))


@helper
def add_row(out: ndarray, out_row: int, values: ndarray, row: int) -> None:
    width = out.shape[-1]
    for column in range(0, width, LANES):
        at = out_row * width + column
        store(out, at, load(out, at) + load(values, row * width + column))
