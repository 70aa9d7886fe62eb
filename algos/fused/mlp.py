"""The kernels for layers of `Linear`, `LayerNorm` and ReLU, all of one width."""

import numpy as np
from numba import prange
from numpy import ndarray

from algos.fused import norm
from algos.fused.compiling import allocating, parts_for, share, summed, threaded, zeros
from algos.fused.products import add_outer_products, add_products

_ROWS_AT_ONCE = 64  # they stay in cache through every layer
Each = tuple[ndarray, ...]  # one for each layer


def forward(inputs: ndarray, parameters: list[ndarray], keep: bool) -> list[ndarray]:
    weights = tuple([np.ascontiguousarray(weight.T) for weight in parameters[::4]])
    rest = tuple(parameters[1::4]), tuple(parameters[2::4]), tuple(parameters[3::4])
    rows, width = len(inputs), len(parameters[1])
    out = np.empty((rows, width), np.float32)
    normalised = np.empty((len(weights), rows * keep, width), np.float32)
    scales = np.empty((len(weights), rows * keep), np.float32)
    _forward(inputs, weights, *rest, out, normalised, scales, parts_for(rows))
    return [out, normalised, scales]


def backward(
    inputs: ndarray, parameters: list[ndarray], kept: list[ndarray], upstream: ndarray
) -> list[ndarray]:
    weights, parts = parameters[::4], parts_for(len(inputs))
    transposed = tuple(np.ascontiguousarray(weight) for weight in weights[1:])
    # Below each weight's gradient are three rows: the bias's, the gain's and the shift's.
    sums = tuple(zeros(parts, weight.shape[1] + 3, len(weight)) for weight in weights)
    gains, shifts = tuple(parameters[2::4]), tuple(parameters[3::4])
    _backward(inputs, transposed, gains, shifts, *kept, upstream, sums)
    return [part for each in map(summed, sums) for part in (each[:-3].T, *each[-3:])]


@threaded
def _forward(
    inputs: ndarray,
    weights: Each,
    biases: Each,
    gains: Each,
    shifts: Each,
    out: ndarray,
    normalised: ndarray,
    scales: ndarray,
    parts: int,
) -> None:
    for part in prange(parts):
        layers, kept = (weights, biases, gains, shifts), (normalised, scales)
        _forward_rows(inputs, layers, out, kept, share(len(inputs), parts, np.int64(part)))


@allocating
def _forward_rows(
    inputs: ndarray, layers: tuple[Each, ...], out: ndarray, kept: Each, span: tuple[int, int]
) -> None:
    (weights, biases, gains, shifts), (normalised, scales) = layers, kept
    places = np.arange(_ROWS_AT_ONCE)
    spare = np.empty((_ROWS_AT_ONCE, out.shape[1]), np.float32)
    spare_scales = np.empty(_ROWS_AT_ONCE, np.float32)
    for start in range(span[0], span[1], _ROWS_AT_ONCE):
        stop = min(start + _ROWS_AT_ONCE, span[1])
        rows, values = places[: stop - start], inputs[start:stop]
        for layer in range(len(weights)):
            sums = normalised[layer, start:stop] if scales.size else spare[: len(rows)]
            norm.fill_rows(sums, biases[layer])
            add_products(sums, rows, values, rows, weights[layer])
            norm.normalise(sums, scales[layer, start:stop] if scales.size else spare_scales)
            values = out[start:stop]
            norm.activate(sums, gains[layer], shifts[layer], values)


@threaded
def _backward(
    inputs: ndarray,
    transposed: Each,
    gains: Each,
    shifts: Each,
    normalised: ndarray,
    scales: ndarray,
    upstream: ndarray,
    sums: Each,
) -> None:
    for part in prange(len(sums[0])):
        layers, kept = (transposed, gains, shifts), (normalised, scales)
        _backward_rows(inputs, layers, kept, upstream, sums, np.int64(part))


@allocating
def _backward_rows(
    inputs: ndarray, layers: tuple[Each, ...], kept: Each, upstream: ndarray, sums: Each, part: int
) -> None:
    (transposed, gains, shifts), (normalised, scales) = layers, kept
    places, nothing = np.arange(_ROWS_AT_ONCE), np.zeros(upstream.shape[1], np.float32)
    spare = np.empty((2, _ROWS_AT_ONCE, upstream.shape[1]), np.float32)
    first, last = share(len(inputs), len(sums[0]), part)
    for start in range(first, last, _ROWS_AT_ONCE):
        stop = min(start + _ROWS_AT_ONCE, last)
        rows, after = places[: stop - start], upstream[start:stop]
        before, other = spare[0, : len(rows)], spare[1, : len(rows)]
        for layer in range(len(sums) - 1, -1, -1):
            own, below = sums[layer][part], layer - 1
            seen = normalised[layer, start:stop], scales[layer, start:stop]
            norm.normalise_backward(*seen, gains[layer], shifts[layer], after, before, own[-3:])
            if layer == 0:
                add_outer_products(own[:-3], inputs[start:stop], rows, before, rows)
            else:
                norm.activate(normalised[below, start:stop], gains[below], shifts[below], other)
                add_outer_products(own[:-3], other, rows, before, rows)
                norm.fill_rows(other, nothing)
                add_products(other, rows, before, rows, transposed[below])
                after = other
