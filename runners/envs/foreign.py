"""What envs share that step outside our own code, and whose insides cannot be saved."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
import torch
from torch import Tensor

from algos import EnvSpec, TimeStep

Arrays: TypeAlias = dict[str, np.ndarray]


class Outcome(NamedTuple):
    observation: Arrays  # the caller's to keep
    reward: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    tallies: np.ndarray


class ForeignEnv:
    capturable = False
    drawing_seconds = 0.0
    tally_names: tuple[str, ...] = ()
    spec: EnvSpec
    description: dict[str, str]
    pictures_a_second: float
    _device: torch.device

    def _start(self, seeds: list[int]) -> Arrays:
        raise NotImplementedError

    def _advance(self, actions: np.ndarray) -> Outcome:
        """An env whose episode has just ended ignores its action, and begins the next."""
        raise NotImplementedError

    def pictures(self) -> list[np.ndarray]:
        """The first env's latest step, as [height, width, 3], if it was opened to be `watched`."""
        raise NotImplementedError

    def close(self) -> None:
        raise NotImplementedError

    def reset(self, seed: tuple[int, ...], first_game: int = 0) -> None:
        self._seed, self._restarts = seed, 0
        self._begin(first_game)

    def _begin(self, first_game: int) -> None:
        self._abandoned, envs = False, self.spec.envs
        games = range(first_game, first_game + envs)
        seeds = [np.random.SeedSequence([*self._seed, game]).generate_state(1)[0] for game in games]
        observation, no = self._start([int(each) for each in seeds]), np.zeros(envs, bool)
        tallies = np.zeros((envs, len(self.tally_names)))
        self._publish(Outcome(observation, np.zeros(envs), no, no, tallies), first=~no)

    def current(self) -> TimeStep:
        return self._latest

    def step(self, actions: Tensor) -> TimeStep:
        if self._abandoned:
            self._begin(self._restarts * self.spec.envs)
        else:
            self._publish(self._advance(actions.cpu().numpy()), first=self._ended)
        return self._latest

    def _publish(self, outcome: Outcome, first: np.ndarray) -> None:
        def tensor(array: np.ndarray) -> Tensor:
            return torch.from_numpy(array).to(self._device)

        self._ended = outcome.terminated | outcome.truncated
        self._latest = TimeStep(
            {key: tensor(array) for key, array in outcome.observation.items()},
            reward=tensor(outcome.reward.astype(np.float32)),
            terminated=tensor(outcome.terminated.copy()),
            truncated=tensor(outcome.truncated & ~outcome.terminated),
            first=tensor(first),
            valid=tensor(~first),
            tallies=tensor(outcome.tallies.astype(np.float32)),
        )

    def scores(self, tallies: Tensor) -> dict[str, Tensor]:
        return dict(zip(self.tally_names, tallies.unbind(-1), strict=True))

    def state_dict(self) -> dict[str, Any]:
        return {"restarts": self._restarts, "latest": self._latest._asdict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """The next step begins new episodes."""
        self._restarts, self._abandoned = state["restarts"] + 1, True
        observation, *rest = state["latest"].values()
        seen = {key: value.to(self._device) for key, value in observation.items()}
        self._latest = TimeStep._make([seen, *(value.to(self._device) for value in rest)])
