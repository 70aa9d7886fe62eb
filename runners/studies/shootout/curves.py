"""The finished trials, as arrays."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from runners.analysis.intervals import margin
from runners.studies.shootout.trial import EPOCHS

LAST_EPOCHS = 5  # whose mean is where a curve ends


@dataclass(frozen=True)
class Curves:
    """Asking for an experiment that has no trial raises `KeyError`."""

    trials: dict[str, list[dict[str, Any]]]  # by experiment
    games: int

    @property
    def epoch_ends(self) -> np.ndarray:
        return np.arange(1, EPOCHS + 1) * (self.games // EPOCHS)

    def players(self, experiment: str) -> list[str]:
        return list(self.trials[experiment][0]["lifetimes"])

    def of(self, experiment: str, player: str = "") -> np.ndarray:
        """[trials, epochs] of mean lifetimes; by default, of the first learner."""
        player = player or self.players(experiment)[0]
        return np.array([trial["lifetimes"][player] for trial in self.trials[experiment]])

    def ends(self, experiment: str, player: str = "") -> np.ndarray:
        return self.of(experiment, player)[:, -LAST_EPOCHS:].mean(axis=1)


def bounds(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """The 95% interval of the mean over trials, which with two is too wide to draw."""
    if len(samples) < 3:
        return None
    return samples.mean(axis=0) - margin(samples), samples.mean(axis=0) + margin(samples)
