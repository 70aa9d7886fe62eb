"""Kernels for a network of one hidden layer, with eligibility traces.

Inputs and hidden units each end in a 1 and then zeros, so that biases are weights like the rest.
The hidden weights are [inputs, units], and the output weights [actions, units + LANES].
"""

from typing import Any

from numpy import ndarray

from algos.fused.compiling import helper
from algos.fused.lanes import LANES, clamp, first_lane, load, load_one, spread, store, total
from render.kernel import F

ROWS_AT_ONCE = 4  # sums kept apart, so that no addition waits for the one before
_FLUSH = F(1e-18)  # added and taken away, it clears denormals, which are slow


@helper
def _tanh(value: Any) -> Any:
    """To float32's precision: Lambert's fraction at a quarter of the value, doubled twice."""
    x = clamp(value * spread(0.25), spread(-2.3), spread(2.3))
    square = x * x
    above = x * (spread(135135) + square * (spread(17325) + square * (spread(378) + square)))
    below = spread(135135) + square * (
        spread(62370) + square * (spread(3150) + square * spread(28))
    )
    for _ in range(2):
        above, below = spread(2) * above * below, above * above + below * below
    return above / below


@helper
def multiply(inputs: ndarray, weights: ndarray, sums: ndarray) -> None:
    rows, units = weights.shape
    for unit in range(0, units, LANES):
        a = b = c = d = spread(0)
        for row in range(0, rows, ROWS_AT_ONCE):
            at = row * units + unit
            a += load_one(inputs, row) * load(weights, at)
            b += load_one(inputs, row + 1) * load(weights, at + units)
            c += load_one(inputs, row + 2) * load(weights, at + 2 * units)
            d += load_one(inputs, row + 3) * load(weights, at + 3 * units)
        store(sums, unit, (a + b) + (c + d))


@helper
def finish(before: ndarray, second: ndarray, sigmoid: bool, hidden: ndarray, out: ndarray) -> None:
    """From the hidden units' inputs to the network's outputs."""
    half = spread(0.5)
    for unit in range(0, second.shape[1] - LANES, LANES):
        value = load(before, unit)
        store(hidden, unit, half + half * _tanh(half * value) if sigmoid else _tanh(value))
    width = second.shape[1]
    for action in range(len(second)):
        sums = spread(0)
        for unit in range(0, width, LANES):
            sums += load(hidden, unit) * load(second, action * width + unit)
        out[action] = first_lane(total(sums))


@helper
def backward(
    second: ndarray, sigmoid: bool, hidden: ndarray, upstream: ndarray, gradient: ndarray
) -> None:
    """From the gradient at the outputs to that at the hidden units' inputs."""
    width, one = second.shape[1], spread(1)
    for unit in range(0, width - LANES, LANES):
        sums, value = spread(0), load(hidden, unit)
        for action in range(len(second)):
            sums += load_one(upstream, action) * load(second, action * width + unit)
        store(gradient, unit, sums * (value * (one - value) if sigmoid else one - value * value))


@helper
def ascend(
    weights: ndarray,
    traces: ndarray,
    left: ndarray,
    right: ndarray,
    factors: tuple[float, ...],
    following: ndarray,
    sums: ndarray,
) -> None:
    """traces = kept * traces + outer(left, right); weights += step * traces - decay * weights.

    Memory is the limit, so while the new weights are at hand it does `multiply(following)` too.
    """
    kept, step, decay = spread(factors[0]), spread(factors[1]), spread(factors[2])
    width, flush, decays = weights.shape[1], spread(_FLUSH), factors[2] > 0
    for column in range(0, width, LANES):
        lanes, product = load(right, column), spread(0)
        for row in range(len(weights)):
            at = row * width + column
            trace = kept * load(traces, at) + (load_one(left, row) * lanes + flush) - flush
            weight = load(weights, at)
            weight = weight + (step * trace - decay * weight) if decays else weight + step * trace
            store(traces, at, trace)
            store(weights, at, weight)
            product += load_one(following, row) * weight
        store(sums, column, product)
