"""The kernel for eligibility traces, which are too large to pass over more than once a step."""

import numpy as np
from numba import prange
from numpy import ndarray

from algos.fused.compiling import helper, parts_for, share, threaded

_FLUSH = np.float32(1e-18)  # added and taken away, it clears denormals, which are slow


def extend_and_sum(
    trace: ndarray, kept: ndarray, left: ndarray, right: ndarray, shares: ndarray
) -> ndarray:
    """trace[env] = kept * trace[env] + outer(left, right); returns the sum of share * trace."""
    total = np.zeros(trace.shape[1:], np.float32)
    _extend_and_sum(trace, kept, left, right, shares, total, parts_for(len(total)))
    return total


@threaded
def _extend_and_sum(
    trace: ndarray,
    kept: ndarray,
    left: ndarray,
    right: ndarray,
    shares: ndarray,
    total: ndarray,
    parts: int,
) -> None:
    for part in prange(parts):
        first, last = share(len(total), parts, np.int64(part))
        for env in range(len(trace)):
            rows, sums = trace[env, first:last], total[first:last]
            _extend_rows(rows, kept[env], left[env, first:last], right[env], shares[env], sums)


@helper
def _extend_rows(
    trace: ndarray, kept: float, left: ndarray, right: ndarray, weight: float, total: ndarray
) -> None:
    for row in range(len(trace)):
        scale = left[row]
        for column in range(len(right)):
            value = (kept * trace[row, column] + scale * right[column] + _FLUSH) - _FLUSH
            trace[row, column] = value
            total[row, column] += weight * value
