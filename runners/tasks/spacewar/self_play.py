"""The learner's past selves, who fly the seats named `self`."""

import copy
from collections.abc import Callable
from typing import Any

import torch

from algos import Policy
from runners.tasks.spacewar.env import SpacewarEnv
from runners.tasks.spacewar.settings import SpacewarConfig


class Pool:
    """At each renewal the first such seat takes the newest version, and the others any."""

    def __init__(self, env: SpacewarEnv, learner: Policy, config: SpacewarConfig) -> None:
        self._learner, self._size = learner, config.pool_size
        self._every = max(config.schedule_steps // config.pool_versions, 1)
        self._seated = [copy.deepcopy(learner).eval() for _ in env.selves]
        for place, policy in zip(env.selves, self._seated, strict=True):
            env.match.hand_over(place, policy)
        self._versions: list[dict[str, Any]] = []
        self.renew()

    def advance(self, passed: Callable[[int], bool]) -> None:
        if passed(self._every):
            self.renew()

    def renew(self) -> None:
        self._versions = [*self._versions, copy.deepcopy(self._learner.state_dict())][-self._size :]
        others = torch.randint(len(self._versions), (len(self._seated) - 1,))
        self._seat([-1, *others.tolist()])

    def _seat(self, chosen: list[int]) -> None:
        self._chosen = chosen
        for policy, version in zip(self._seated, chosen, strict=True):
            policy.load_state_dict(self._versions[version])

    def state_dict(self) -> dict[str, Any]:
        return {"versions": self._versions, "chosen": self._chosen}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._versions = state["versions"]
        self._seat(state["chosen"])
