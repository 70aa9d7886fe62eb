"""One seed gives several streams, no two of which share a game."""

import random
from enum import IntEnum

import numpy as np


def seed_global_generators(*words: int) -> None:
    """Those of `random` and NumPy, which envs and plug-ins may draw from."""
    random.seed(repr(words))
    np.random.seed(words)


class Stream(IntEnum):
    TRAINING = 1
    PERIODIC_EVALUATION = 2
    FINAL_EVALUATION = 3
    EVALUATION = 4  # `spacewar eval`: games that no run has seen, whatever its seed
    LEARNER = 5
    WATCHING = 6
    LEAGUE = 7

    def of(self, seed: int, rank: int = 0) -> tuple[int, ...]:
        # Fixed-width words: NumPy would read (2**32 + 1,) and (1, 1) as the same seed.
        return (int(self), seed % 2**32, seed >> 32, *([rank] if rank else []))

    def integer(self, seed: int, rank: int = 0) -> int:
        return int(np.random.SeedSequence(self.of(seed, rank)).generate_state(1, np.uint64)[0])
