"""The kernels for two layers on each member of a set, and the largest of each output."""

import numpy as np
from numba import prange
from numpy import ndarray

from algos.fused.compiling import (
    allocating,
    blank,
    helper,
    laid_out,
    parts_for,
    share,
    summed,
    threaded,
    zeros,
)
from algos.fused.lanes import LANES, gate, larger, load, spread, store, where_equal
from algos.fused.products import add_outer_products, add_products

_SETS_AT_ONCE = 16  # they stay in cache through both layers
Each = tuple[ndarray, ...]  # one for each layer


def forward(members: ndarray, parameters: list[ndarray]) -> list[ndarray]:
    weights = tuple(laid_out(weight.T) for weight in parameters)
    out = np.zeros((len(members), len(parameters[1])), np.float32)
    _forward(members, weights, out, parts_for(len(out)))
    return [out, *weights]


def backward(
    members: ndarray, parameters: list[ndarray], kept: list[ndarray], upstream: ndarray
) -> list[ndarray]:
    sums = tuple(zeros(parts_for(len(members)), *weight.shape) for weight in kept)
    _backward(members, (*kept, laid_out(parameters[1])), upstream, sums)
    return [summed(each).T for each in sums]


@allocating
def _layers(members: ndarray, first: ndarray, second: ndarray, out: ndarray) -> Each:
    """Raise `out` to the largest outputs. Returns the inputs, their rows, and both layers."""
    sets, count, values = members.shape
    inputs, rows = members.reshape(sets * count, values), np.arange(sets * count)
    hidden = blank(len(rows), len(second))
    last = blank(len(rows), len(second))
    add_products(hidden, rows, inputs, rows, first)
    _let_through(hidden, hidden)
    add_products(last, rows, hidden, rows, second)
    width = len(second)
    for row in range(len(rows)):
        for column in range(0, width, LANES):
            at = row // count * width + column
            store(out, at, larger(load(out, at), load(last, row * width + column)))
    return inputs, rows, hidden, last


@helper
def _let_through(values: ndarray, gates: ndarray) -> None:
    for at in range(0, values.size, LANES):
        store(values, at, gate(load(values, at), load(gates, at)))


@threaded
def _forward(members: ndarray, weights: Each, out: ndarray, parts: int) -> None:
    for part in prange(parts):
        first, last = share(len(members), parts, np.int64(part))
        for start in range(first, last, _SETS_AT_ONCE):
            stop = min(start + _SETS_AT_ONCE, last)
            _layers(members[start:stop], weights[0], weights[1], out[start:stop])


@threaded
def _backward(members: ndarray, weights: Each, upstream: ndarray, sums: Each) -> None:
    for part in prange(len(sums[0])):
        first, last = share(len(members), len(sums[0]), np.int64(part))
        for start in range(first, last, _SETS_AT_ONCE):
            stop = min(start + _SETS_AT_ONCE, last)
            own = sums[0][part], sums[1][part]
            _backward_sets(members[start:stop], weights, upstream[start:stop], own)


@allocating
def _backward_sets(members: ndarray, weights: Each, upstream: ndarray, sums: Each) -> None:
    largest = blank(len(upstream), upstream.shape[1])
    inputs, rows, hidden, last = _layers(members, weights[0], weights[1], largest)
    count, width = members.shape[1], upstream.shape[1]
    for index in range(len(members)):
        for column in range(0, width, LANES):
            top = load(largest, index * width + column)
            left = gate(load(upstream, index * width + column), top)
            for at in range(index * count * width + column, (index + 1) * count * width, width):
                taken = where_equal(load(last, at), top, left, spread(0))  # by the first of equals
                store(last, at, taken)
                left = left - taken
    add_outer_products(sums[1], hidden, rows, last, rows)
    gradient = blank(len(rows), width)
    add_products(gradient, rows, last, rows, weights[2])
    _let_through(gradient, hidden)
    add_outer_products(sums[0], inputs, rows, gradient, rows)
