"""One learner over several tasks, as in Agarwal et al. (2021). A task is an array of its runs."""

import numpy as np
from scipy import stats

from runners.analysis.estimates import Estimate

_RESAMPLES = 2000


def normalised(scores: np.ndarray, low: float, high: float) -> np.ndarray:
    return (
        (scores - low) / (high - low)
        if not np.isclose(low, high, 1e-6, 0)
        else np.full_like(scores, 0.5)
    )


def interquartile_mean(tasks: list[np.ndarray]) -> Estimate:
    """Its error is from a bootstrap of each task's runs, widened for how few they are."""
    seeds, draws = len(tasks[0]), np.random.default_rng(0)
    resampled = np.hstack([draws.choice(runs, (_RESAMPLES, seeds)) for runs in tasks])
    spread = stats.trim_mean(resampled, 0.25, axis=1).std()
    error = spread * (seeds / max(seeds - 1, 1)) ** 0.5
    # The middle half of the runs may all be one task's, so only one task's freedom is counted.
    value = stats.trim_mean(np.hstack(tasks), 0.25)
    return Estimate(float(value), float(error), max(seeds - 1, 1), seeds)


def profile(tasks: list[np.ndarray], thresholds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The share of runs above each threshold, and [2, thresholds] of a 95% bootstrap band."""
    draws, seeds = np.random.default_rng(0), len(tasks[0])
    shares = np.array([(runs[:, None] > thresholds).mean(axis=0) for runs in tasks])
    resampled = draws.binomial(seeds, shares, (_RESAMPLES, *shares.shape)).mean(axis=1) / seeds
    return shares.mean(axis=0), np.quantile(resampled, [0.025, 0.975], axis=0)
