"""A batch's step, on arrays. Workers import this, so it imports no torch."""

from typing import NamedTuple, TypeAlias

import numpy as np

Arrays: TypeAlias = dict[str, np.ndarray]


class Outcome(NamedTuple):
    """All of it is the caller's to keep."""

    observation: Arrays
    reward: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    first: np.ndarray
    tallies: np.ndarray


def joined(shares: list[Outcome]) -> Outcome:
    if len(shares) == 1:
        return shares[0]
    seen, *rest = zip(*shares, strict=True)
    observation = {key: np.concatenate([each[key] for each in seen]) for key in seen[0]}
    return Outcome._make([observation, *map(np.concatenate, rest)])
