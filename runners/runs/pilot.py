"""A trained policy, for use from other code."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from algos import EnvSpec, Policy
from runners.errors import UsageError
from runners.players import read_policy, task_of
from runners.runs.trust import accepts_trust


@accepts_trust
def load(player: str | Path, seed: int | None = None, **settings: Any) -> "Pilot":
    """A run folder, its best.pt or a shipped policy, on the CPU. `seed` is for its sampling.

    Settings name the game that it will play, as in `obstacles=9`.
    """
    task, weights = task_of(player, settings)
    if isinstance(weights, str):
        raise UsageError(f"{weights} is a heuristic, which has no policy to load")
    return Pilot(*read_policy(task, weights, torch.device("cpu")), seed)


class Pilot:
    """Call it on one observation for an action, or on a batch for an array of them."""

    def __init__(self, policy: Policy, spec: EnvSpec, seed: int | None) -> None:
        self.policy, self.spec = policy, spec
        self._draws = np.random.default_rng(seed)
        self._state = torch.zeros(0, policy.state_size)

    @torch.no_grad()
    def __call__(self, observation: Any, first: Any = False) -> Any:
        """`first` marks where an episode has just begun, for a policy with memory."""
        shapes = self.spec.shapes
        parts = (
            observation if isinstance(observation, Mapping) else {next(iter(shapes)): observation}
        )
        given = {key: np.shape(value) for key, value in parts.items()}
        batch = next(iter(given.values()))[:1] if given != shapes else ()
        if given != {key: (*batch, *shape) for key, shape in shapes.items()}:
            raise UsageError(f"this policy takes {shapes} or a batch of that, not {given}")
        seen = {key: _as_batch(parts[key], shape) for key, shape in shapes.items()}
        envs = batch[0] if batch else 1
        if len(self._state) != envs:
            self._state = torch.zeros(envs, self.policy.state_size)
        begins = torch.tensor(np.broadcast_to(first, envs), dtype=torch.bool)
        noise = torch.from_numpy(self._draws.random(envs, np.float32))
        actions, self._state = self.policy(seen, self._state, begins, noise)
        return actions.numpy() if batch else int(actions)


def _as_batch(values: Any, shape: tuple[int, ...]) -> torch.Tensor:
    array = np.asarray(values)
    if len(shape) == 3 and array.dtype != np.uint8:
        raise UsageError(f"frames must be uint8, not {array.dtype}")
    return torch.from_numpy(array.astype(np.uint8 if len(shape) == 3 else np.float32)).reshape(
        -1, *shape
    )
