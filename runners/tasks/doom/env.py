"""The engines' steps as an `algos.Env`."""

from typing import Any

import torch

from algos import EnvSpec
from runners.tasks.foreign import ForeignEnv
from runners.tasks.outcome import Outcome

_FIRST_DISCOUNT = 2 / 3


class DoomEnv(ForeignEnv):
    """Over its first `ramp` decisions, it gives back a falling part of each bullet's `cost`."""

    tally_names = ("kills",)

    def __init__(self, spec: EnvSpec, device: torch.device, cost: float, ramp: int) -> None:
        super().__init__(spec, device)
        self._cost, self._ramp, self._decisions = cost, ramp, 0

    def _publish(self, outcome: Outcome) -> None:
        kills, fired = outcome.tallies.T
        discount = _FIRST_DISCOUNT * max(self._ramp - self._decisions, 0) / max(self._ramp, 1)
        self._decisions += self.spec.envs
        reward = outcome.reward + discount * self._cost * fired
        super()._publish(outcome._replace(reward=reward, tallies=kills[:, None]))

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"decisions": self._decisions}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._decisions = state.get("decisions", 0)  # format 2 had no ramp
