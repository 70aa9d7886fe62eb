"""The bookkeeping of an `Env` that is written in torch."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from algos.contracts import EnvSpec, Observation, TimeStep

_WORD = 2**32 - 1


class TensorEnv(nn.Module):
    """Write `begin`, `advance` and `observe`. Keep all state in buffers, and update it in place.

    Resets, the time limit, seeds, saving and CUDA graphs then need no code.
    """

    drawing_seconds = 0.0

    def __init__(self, spec: EnvSpec) -> None:
        super().__init__()
        self.spec = spec
        self.description: dict[str, str] = {}
        self.keys, self.draws, self.decisions = (
            nn.Buffer(torch.zeros(spec.envs, dtype=torch.int64)) for _ in range(3)
        )
        self.reward = nn.Buffer(torch.zeros(spec.envs))
        self.flags = nn.Buffer(torch.zeros(3, spec.envs, dtype=torch.bool))

    def begin(self, where: Tensor) -> None:
        """Start a new episode in each env where this is true."""
        raise NotImplementedError

    def advance(self, actions: Tensor) -> tuple[Tensor, Tensor]:
        """Step every env. Return the rewards, and where an episode has terminated."""
        raise NotImplementedError

    def observe(self) -> Observation:
        raise NotImplementedError

    def uniform(self, values: int) -> Tensor:
        """[envs, values] on [0, 1), from each env's own stream."""
        counts = self.draws[:, None] + torch.arange(values, device=self.draws.device)
        self.draws.add_(values)
        bits = _scrambled(_scrambled(counts + self.keys[:, None]) ^ (self.keys[:, None] >> 32))
        return (bits >> 8) * 2.0**-24

    @property
    def capturable(self) -> bool:
        return self.keys.is_cuda

    def reset(self, seed: tuple[int, ...], first_game: int = 0) -> None:
        keys = np.random.SeedSequence(seed).generate_state(first_game + self.spec.envs, np.uint64)
        self.keys.copy_(torch.from_numpy(keys[first_game:].view(np.int64)))
        self.draws.zero_()
        everywhere = torch.ones_like(self.flags[0])
        self._conclude(self.reward, ~everywhere, first=everywhere)

    @torch.no_grad()
    def step(self, actions: Tensor) -> TimeStep:
        first = self.flags[0] | self.flags[1]
        self._conclude(*self.advance(actions), first)
        return self.current()

    def _conclude(self, reward: Tensor, terminated: Tensor, first: Tensor) -> None:
        self.reward.copy_(reward).masked_fill_(first, 0)
        terminated = terminated & ~first
        self.begin(first)
        self.decisions.add_(1).masked_fill_(first, 0)
        truncated = (self.decisions >= self.spec.longest_episode) & ~terminated
        self.flags.copy_(torch.stack([terminated, truncated, first]))

    def current(self) -> TimeStep:
        seen = {key: value.clone() for key, value in self.observe().items()}
        terminated, truncated, first = self.flags.clone()
        reward = self.reward.clone()
        return TimeStep(seen, reward, terminated, truncated, first, ~first, reward[:, None][:, :0])

    def scores(self, tallies: Tensor) -> dict[str, Any]:
        return {}

    def close(self) -> None:
        pass


def _scrambled(bits: Tensor) -> Tensor:
    """A hash of the low 32 bits, by rounds of shift and multiply that stay within int64."""
    for _ in range(2):
        bits = bits & _WORD
        bits = (bits ^ (bits >> 16)) * 0x45D9F3B
    bits = bits & _WORD
    return bits ^ (bits >> 16)
