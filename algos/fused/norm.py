"""Layer norm and the ReLU after it, on rows whose width is a multiple of 16."""

import numpy as np
from numpy import ndarray

from algos.fused.compiling import helper
from algos.fused.lanes import LANES, first_lane, gate, load, load_one, spread, store, total

_EPSILON = np.float32(1e-5)  # nn.LayerNorm's


@helper
def fill_rows(out: ndarray, values: ndarray) -> None:
    for start in range(0, out.size, len(values)):
        for column in range(0, len(values), LANES):
            store(out, start + column, load(values, column))


@helper
def normalise(values: ndarray, scales: ndarray) -> None:
    """Give each row zero mean and unit variance, in place, and keep what it was scaled by."""
    rows, width = values.shape
    share_each = spread(1 / width)
    for row in range(rows):
        offsets = range(row * width, (row + 1) * width, LANES)
        sums = squares = spread(0)
        for at in offsets:
            sums = sums + load(values, at)
        mean = total(sums) * share_each
        for at in offsets:
            squares = squares + (load(values, at) - mean) * (load(values, at) - mean)
        variance = first_lane(total(squares) * share_each)
        scales[row] = np.float32(1) / np.sqrt(variance + _EPSILON)
        scale = load_one(scales, row)
        for at in offsets:
            store(values, at, (load(values, at) - mean) * scale)


@helper
def activate(normalised: ndarray, gain: ndarray, shift: ndarray, out: ndarray) -> None:
    for start in range(0, normalised.size, len(gain)):
        for column in range(0, len(gain), LANES):
            value = load(normalised, start + column) * load(gain, column) + load(shift, column)
            store(out, start + column, gate(value, value))


@helper
def normalise_backward(
    normalised: ndarray,
    scales: ndarray,
    gain: ndarray,
    shift: ndarray,
    after: ndarray,
    before: ndarray,
    sums: ndarray,
) -> None:
    """From the gradient `after` the ReLU to that `before` the norm, adding to `sums`.

    Its rows are the gradients of the bias before the norm, of the gain and of the shift.
    """
    rows, width = normalised.shape
    for row in range(rows):
        mean = slope = spread(0)
        for column in range(0, width, LANES):
            at = row * width + column
            value = load(normalised, at)
            passed = gate(load(after, at), value * load(gain, column) + load(shift, column))
            store(sums, width + column, load(sums, width + column) + passed * value)
            store(sums, 2 * width + column, load(sums, 2 * width + column) + passed)
            passed = passed * load(gain, column)
            store(before, at, passed)
            mean, slope = mean + passed, slope + passed * value
        mean, slope = total(mean) * spread(1 / width), total(slope) * spread(1 / width)
        for column in range(0, width, LANES):
            at = row * width + column
            result = load(before, at) - mean - load(normalised, at) * slope
            result = result * load_one(scales, row)
            store(before, at, result)
            store(sums, column, load(sums, column) + result)
