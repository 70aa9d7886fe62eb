"""A trained policy, for use from other code."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from algos import EnvSpec, Policy
from runners.errors import UsageError
from runners.runs.policies import config_of, read_policy
from runners.runs.trust import accepts_trust
from runners.tasks import player_names
from runners.tasks.registry import task_for
from runners.tasks.task import Translators


@accepts_trust
def load(player: str | Path, seed: int | None = None, **settings: Any) -> "Pilot":
    """A run folder, its best.pt or a shipped policy, on the CPU. `seed` is for its sampling.

    Settings name the game that it will play, as in `obstacles=9`.
    """
    config, weights = config_of(player_names.player(str(player)), settings)
    if weights is None:
        raise UsageError(f"{player} is a heuristic, which has no policy to load")
    policy, spec = read_policy(config, weights, torch.device("cpu"))
    return Pilot(policy, spec, task_for(config).translators(spec), seed)


class Pilot:
    """Call it on the env's own observation for the env's own action; or on a batch of them."""

    def __init__(
        self, policy: Policy, spec: EnvSpec, translators: Translators, seed: int | None
    ) -> None:
        self.policy, self.spec, self._translators = policy, spec, translators
        self._draws = np.random.default_rng(seed)
        self._state = torch.zeros(0, policy.state_size)

    @torch.no_grad()
    def __call__(self, observation: Any, first: Any = False, action_mask: Any = None) -> Any:
        """`first` marks where an episode has just begun, for a policy with memory.

        `action_mask` is for an env that gives one apart from its observation.
        """
        arrays, is_batch = self._translators.observation(observation, action_mask)
        seen = {key: torch.from_numpy(array) for key, array in arrays.items()}
        envs = len(next(iter(seen.values())))
        if len(self._state) != envs:
            self._state = torch.zeros(envs, self.policy.state_size)
        begins = torch.tensor(np.broadcast_to(first, envs), dtype=torch.bool)
        noise = torch.from_numpy(self._draws.random((envs, *self.policy.noise_shape), np.float32))
        chosen, self._state = self.policy(seen, self._state, begins, noise)
        actions = self._translators.actions(chosen.numpy())
        if is_batch:
            return actions
        return int(actions[0]) if self.spec.action_kind == "discrete" else actions[0]
