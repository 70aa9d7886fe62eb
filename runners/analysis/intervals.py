"""95% intervals of a mean over games."""

import math

import numpy as np
from scipy.special import betaincinv, fdtrc, stdtrit
from torch import Tensor

_BATCHES_DIFFER = 0.01  # the level of the test


def interval(values: Tensor) -> dict[str, float | None]:
    """The mean with Student's 95% interval, which one game cannot give."""
    mean = float(values.mean())
    if len(values) < 2:
        return {"mean": mean, "low": None, "high": None}
    half = float(margin(values.numpy()))
    return {"mean": mean, "low": mean - half, "high": mean + half}


def margin(samples: np.ndarray) -> np.ndarray:
    """Half of that interval, over the first axis."""
    count = len(samples)
    return stdtrit(count - 1, 0.975) * samples.std(axis=0, ddof=1) / math.sqrt(count)


def share_interval(outcomes: Tensor) -> dict[str, float]:
    """The share of ones with Clopper and Pearson's 95% interval, which stays within 0 and 1."""
    ones, games = int(outcomes.sum()), len(outcomes)
    low = float(betaincinv(ones, games - ones + 1, 0.025)) if ones else 0.0
    high = float(betaincinv(ones + 1, games - ones, 0.975)) if ones < games else 1.0
    return {"mean": ones / games, "low": low, "high": high}


def batches_if_alike(values: Tensor, envs: int) -> Tensor | None:
    """Each batch's mean, if games in one batch are more alike than chance allows (an F-test).

    That happens when copies of an env ignore their seeds. Only the batches are then independent.
    """
    batches = values.double().split(envs)
    if not 1 < len(batches) < len(values):
        return None
    means = values.new_tensor([batch.mean() for batch in batches])
    within = sum(float((batch - batch.mean()).square().sum()) for batch in batches)
    between = sum(len(batch) * float(batch.mean() - values.mean()) ** 2 for batch in batches)
    freedoms = len(batches) - 1, len(values) - len(batches)
    ratio = (between / freedoms[0]) / (
        within / freedoms[1] + 1e-20 * float(values.square().mean()) + 1e-300
    )
    return means if fdtrc(*freedoms, ratio) < _BATCHES_DIFFER else None
