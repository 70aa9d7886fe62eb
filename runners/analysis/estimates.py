"""Estimates over seeds, with percentile bootstrap intervals."""

import numpy as np
from scipy import stats

FEWEST_FOR_AN_INTERVAL, FEWEST_FOR_A_WINNER = 3, 5
_RESAMPLES = 2000
Bounds = tuple[np.ndarray, np.ndarray] | None


def interquartile_mean(samples: np.ndarray, axis: int = 0) -> np.ndarray:
    return stats.trim_mean(samples, 0.25, axis=axis)


def chance_of_beating(a: np.ndarray, b: np.ndarray, axis: int = -1) -> np.ndarray:
    """That a run of `a` scores above a run of `b`; a tie counts half. Seeds are the last axis."""
    return (1 + np.sign(a[..., :, None] - b[..., None, :]).mean(axis=(-2, -1))) / 2


def bounds(estimate: object, *samples: np.ndarray) -> Bounds:
    """At 95%, resampling the first axis of each."""
    if min(map(len, samples)) < FEWEST_FOR_AN_INTERVAL:
        return None
    draws = np.random.default_rng(0)
    result = stats.bootstrap(
        samples, estimate, n_resamples=_RESAMPLES, batch=200, method="percentile", rng=draws
    )
    return result.confidence_interval.low, result.confidence_interval.high


def on_one_grid(
    series: list[tuple[np.ndarray, np.ndarray]], smoothing: float, points: int = 100
) -> tuple[np.ndarray, np.ndarray]:
    """The grid and [runs, points], over the range that all the runs cover.

    Each run's value is the mean of those that it logged in the last `smoothing` of that range.
    """
    start, end = max(x[0] for x, _ in series), min(x[-1] for x, _ in series)
    grid, curves = np.linspace(min(start, end), end, points), []
    for x, y in series:
        since, sums = np.searchsorted(x, x - smoothing * end), np.cumsum([0, *y])
        means = (sums[1:] - sums[since]) / (np.arange(1, len(x) + 1) - since)
        curves.append(np.interp(grid, x, means))
    return grid, np.array(curves)
