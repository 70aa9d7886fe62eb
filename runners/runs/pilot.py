"""A trained policy, for use from other code."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from algos import EnvSpec, Observation, Policy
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
        seen, begins, is_batch = self._read(observation, first, action_mask)
        shape = len(begins), *self.policy.noise_shape
        noise = torch.from_numpy(self._draws.random(shape, np.float32))
        chosen, self._state = self.policy(seen, self._state, begins, noise)
        actions = self._translators.actions(chosen.numpy())
        if is_batch:
            return actions
        return int(actions[0]) if self.spec.action_kind == "discrete" else actions[0]

    @torch.no_grad()
    def outputs(
        self, observation: Any, first: Any = False, action_mask: Any = None
    ) -> dict[str, np.ndarray]:
        """`logits` and `values`, or `q_values`; for continuous actions, `means` and `deviations`.

        This leaves a policy's memory as it is, so call it before the call that acts.
        """
        seen, begins, is_batch = self._read(observation, first, action_mask)
        named = self.policy.outputs(seen, self._state, begins)
        return {name: (each if is_batch else each[0]).numpy() for name, each in named.items()}

    def _read(self, observation: Any, first: Any, mask: Any) -> tuple[Observation, Tensor, bool]:
        arrays, is_batch = self._translators.observation(observation, mask)
        seen = {key: torch.from_numpy(array) for key, array in arrays.items()}
        envs = len(next(iter(seen.values())))
        if len(self._state) != envs:
            self._state = torch.zeros(envs, self.policy.state_size)
        return seen, torch.tensor(np.broadcast_to(first, envs), dtype=torch.bool), is_batch
