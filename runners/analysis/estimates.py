"""Estimates over seeds: their intervals, and whether one is above another."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

FEWEST_FOR_A_VERDICT = 3
_LEVEL = 0.04  # Welch's test is approximate, and this keeps its false verdicts under 5%
_ROUNDING = 1e-6  # scores that agree to this share are equal; most were summed in float32
_POWER, _MOST_SEEDS = 0.8, 1000


class Estimate(NamedTuple):
    value: float
    error: float = 0.0  # the standard error
    freedom: float = math.inf
    seeds: float = math.inf

    def bounds(self) -> tuple[float, float] | tuple[None, None]:
        """Student's 95% interval, which one seed cannot give."""
        if self.seeds < 2:
            return None, None
        half = float(stats.t.ppf(0.975, self.freedom)) * self.error
        return self.value - half, self.value + half

    def minus(self, other: "Estimate") -> "Estimate":
        """Of independent estimates, with Welch's degrees of freedom."""
        gap, variance = self.value - other.value, self.error**2 + other.error**2
        is_noise = abs(gap) <= _ROUNDING * max(abs(self.value), abs(other.value))
        shares = sum(
            (each.error**2 / variance) ** 2 / each.freedom for each in (self, other) if each.error
        )
        seeds = min(self.seeds, other.seeds)
        return Estimate(0.0 if is_noise else gap, variance**0.5, 1 / (shares or 1e-9), seeds)


def mean(scores: Sequence[float] | np.ndarray) -> Estimate:
    count = len(scores)
    error = float(np.std(scores, ddof=1)) / count**0.5 if count > 1 else 0.0
    return Estimate(float(np.mean(scores)), error, max(count - 1, 1), count)


def is_above(one: Estimate, other: Estimate) -> bool | None:
    """None if the seeds cannot decide."""
    gap = one.minus(other)
    critical = stats.t.isf(_LEVEL / 2, gap.freedom)
    if gap.seeds < FEWEST_FOR_A_VERDICT or abs(gap.value) <= critical * gap.error:
        return None
    return gap.value > 0


def winner(estimates: dict[str, Estimate]) -> str | None:
    """The leader, if it is above every other.

    Choosing it from many needs no correction, since each test is two-sided and all must pass
    (Hung and Fithian 2019).
    """
    leader = max(estimates, key=lambda name: estimates[name].value)
    rivals = [each for name, each in estimates.items() if name != leader]
    return leader if rivals and all(is_above(estimates[leader], each) for each in rivals) else None


def seeds_needed(one: Estimate, other: Estimate) -> int | None:
    """In each group, to decide four times in five, were the gap and the spreads as they seem."""
    gap, counts = one.minus(other), np.arange(FEWEST_FOR_A_VERDICT, _MOST_SEEDS + 1)
    spread = math.sqrt(one.error**2 * one.seeds + other.error**2 * other.seeds)
    freedom = gap.freedom * (counts - 1) / max(gap.seeds - 1, 1)
    needed = (stats.t.isf(_LEVEL / 2, freedom) + stats.t.ppf(_POWER, freedom)) * spread
    enough = counts[(abs(gap.value) * counts**0.5 > needed) & (counts > gap.seeds)]
    return int(enough[0]) if enough.size else None


def chance_of_beating(a: np.ndarray, b: np.ndarray) -> float:
    """That a run of `a` scores above a run of `b`; a tie counts half."""
    ties = np.isclose(a[:, None], b, rtol=_ROUNDING, atol=0)
    return float(np.where(ties, 0.5, a[:, None] > b).mean())
