"""The kernels for the small CNN, on uint8 frames. Here a weight is [taps, inputs, outputs]."""

import numpy as np
from numba import prange
from numpy import ndarray

from algos.fused import norm, sites
from algos.fused.compiling import (
    allocating,
    blank,
    laid_out,
    parts_for,
    share,
    summed,
    threaded,
    zeros,
)

_FRAMES_AT_ONCE = 64  # their tables stay in cache
Each = tuple[ndarray, ...]


def forward(frames: ndarray, parameters: list[ndarray]) -> list[ndarray]:
    out, normalised = np.zeros((2, len(frames), len(parameters[-1])), np.float32)
    scales = np.empty(len(frames), np.float32)
    _forward(_words(frames), *_layers(parameters), (out, normalised), scales, parts_for(len(out)))
    return [out, normalised, scales]


def backward(
    frames: ndarray, parameters: list[ndarray], kept: list[ndarray], upstream: ndarray
) -> list[ndarray]:
    (weights, vectors), parts = _layers(parameters), parts_for(len(frames))
    transposed = tuple(laid_out(weight.swapaxes(1, 2)) for weight in weights[1:])
    sums = tuple(zeros(parts, *weight.shape) for weight in weights)
    # Three rows each, of which only the dense layer's norm fills the second and third.
    vector_sums = tuple(zeros(parts, 3, weight.shape[2]) for weight in weights)
    layers = weights, transposed, vectors
    _backward(_words(frames), *layers, *kept, upstream, sums, vector_sums)
    first, second, dense = map(summed, sums)
    first_rows, second_rows, dense_rows = map(summed, vector_sums)
    second = second.reshape(3, 3, *second.shape[1:]).transpose(3, 2, 0, 1)
    dense = dense.reshape(-1, dense.shape[2]).T
    return [first[0], first_rows[0], second, second_rows[0], dense, *dense_rows]


def _words(frames: ndarray) -> ndarray:
    below, beside = -frames.shape[2] % 4, -frames.shape[3] % 4
    if below or beside:
        frames = np.pad(frames, [(0, 0), (0, 0), (0, below), (0, beside)])
    return frames.view(np.uint32)


def _layers(parameters: list[ndarray]) -> tuple[Each, Each]:
    """The three weights; and the three biases, the gain and the shift."""
    first, first_bias, second, second_bias, dense, *rest = parameters
    outputs, inputs = second.shape[:2]
    second = second.transpose(2, 3, 1, 0).reshape(-1, inputs, outputs)
    weights = first[None], second, dense.T.reshape(-1, outputs, len(dense))
    return tuple(map(laid_out, weights)), (first_bias, second_bias, *rest)


@allocating
def _hidden_layers(words: ndarray, weights: Each, biases: Each) -> tuple:
    """The table that each layer reads, its links, and the dense layer's grid and row count."""
    pixels, first_links, grid = sites.find_patches(words)
    first = sites.convolve(pixels, first_links, len(pixels), weights[0], biases[0])
    sites.rectify(first)
    # NumPy's integers, since Numba would compile `link` again for each literal.
    second_links, grid, rows = sites.link(grid, np.int64(3), np.int64(3), np.int64(2))
    second = sites.convolve(first, second_links, rows, weights[1], biases[1])
    sites.rectify(second)
    dense_links, grid, rows = sites.link(grid, grid.shape[1], grid.shape[2], np.int64(1))
    return (pixels, first, second), (first_links, second_links, dense_links), grid, rows


@threaded
def _forward(
    words: ndarray, weights: Each, vectors: Each, outs: Each, scales: ndarray, parts: int
) -> None:
    for part in prange(parts):
        span = share(len(words), parts, np.int64(part))
        _forward_frames(words, weights, vectors, outs, scales, span)


@allocating
def _forward_frames(
    words: ndarray, weights: Each, vectors: Each, outs: Each, scales: ndarray, span: tuple[int, int]
) -> None:
    for start in range(span[0], span[1], _FRAMES_AT_ONCE):
        stop = min(start + _FRAMES_AT_ONCE, span[1])
        out, normalised = outs[0][start:stop], outs[1][start:stop]
        tables, links, grid, rows = _hidden_layers(words[start:stop], weights, vectors)
        dense = sites.convolve(tables[2], links[2], rows, weights[2], vectors[2])
        norm.fill_rows(normalised, dense[0])
        for frame in range(len(grid)):
            if grid[frame, 0, 0]:
                sites.add_row(normalised, frame, dense, grid[frame, 0, 0])
        norm.normalise(normalised, scales[start:stop])
        norm.activate(normalised, vectors[3], vectors[4], out)


@threaded
def _backward(
    words: ndarray,
    weights: Each,
    transposed: Each,
    vectors: Each,
    normalised: ndarray,
    scales: ndarray,
    upstream: ndarray,
    sums: Each,
    vector_sums: Each,
) -> None:
    for part in prange(len(sums[0])):
        layers, kept = (weights, transposed, vectors), (normalised, scales)
        _backward_frames(words, layers, kept, upstream, sums, vector_sums, np.int64(part))


@allocating
def _backward_frames(
    words: ndarray,
    layers: tuple[Each, ...],
    kept: Each,
    upstream: ndarray,
    sums: Each,
    vector_sums: Each,
    part: int,
) -> None:
    (weights, transposed, vectors), (normalised, scales) = layers, kept
    first, last = share(len(words), len(sums[0]), part)
    for start in range(first, last, _FRAMES_AT_ONCE):
        stop = min(start + _FRAMES_AT_ONCE, last)
        after, before = upstream[start:stop], np.empty((stop - start, len(vectors[2])), np.float32)
        seen = normalised[start:stop], scales[start:stop]
        norm.normalise_backward(*seen, vectors[3], vectors[4], after, before, vector_sums[2][part])
        # Computed again, so that a forward pass keeps little but its frames.
        tables, links, grid, rows = _hidden_layers(words[start:stop], weights, vectors)
        gradient = blank(rows, before.shape[1])
        for frame in range(len(grid)):
            sites.add_row(gradient, 0, before, frame)
            if grid[frame, 0, 0]:
                sites.add_row(gradient, grid[frame, 0, 0], before, frame)
        for layer in range(2, -1, -1):
            table, below = tables[layer], layer - 1
            sites.add_weight_gradient(sums[layer][part], table, links[layer], gradient)
            if layer:
                back = transposed[below]
                gradient = sites.convolve_backward(gradient, links[layer], len(table), back)
                sites.rectify_backward(table, gradient)
                sites.add_row(vector_sums[below][part], 0, gradient, 0)
