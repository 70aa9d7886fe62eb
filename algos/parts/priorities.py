"""Proportional prioritised sampling from a `Replay` (Schaul et al. 2016)."""

from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from algos.parts.replay import Replay

_CHILDREN = 32  # of each sum; a wide tree takes few operations


class Priorities(nn.Module):
    """A sum tree over the places where a window of `length` transitions can be read."""

    def __init__(self, size: int, alpha: float, length: int = 1) -> None:
        super().__init__()
        self.alpha, self.length = alpha, length
        self.shares = nn.Buffer(torch.zeros(size))  # priority ** alpha; 0 where none can be read
        self.largest = nn.Buffer(torch.ones(()))
        self._names = ["shares"]
        while size > _CHILDREN:
            size = -(-size // _CHILDREN)
            self._names.append(f"sums_{len(self._names)}")
            self.register_buffer(self._names[-1], torch.zeros(size), persistent=False)
        self.register_load_state_dict_post_hook(_sum_anew)

    @property
    def levels(self) -> list[Tensor]:
        return [self.get_buffer(name) for name in self._names]

    def welcome(self, replay: Replay, rows: int) -> None:
        """After `rows` were added. What has become readable gets the largest priority so far."""
        device, envs = self.shares.device, replay.spec.envs
        newest = torch.arange(rows + self.length - 1, device=device)
        oldest = replay.rows - 1 - torch.arange(replay.lookback, device=device)
        ages = torch.cat([newest, oldest])[:, None] % replay.rows
        index = (replay.written - 1 - ages) % replay.rows * envs + torch.arange(envs, device=device)
        readable = (ages >= self.length - 1) & (ages <= replay.oldest_age())
        self.shares[index] = self.largest * readable
        self._add_up(index.flatten())

    def sample(self, batch: int, beta: Tensor | float) -> tuple[Tensor, Tensor]:
        """As `Replay.sample`, with importance weights of which the largest is 1."""
        index = torch.zeros(batch, dtype=torch.int64, device=self.shares.device)
        for level in reversed(self.levels):
            below = _children(level, index).cumsum(dim=1)
            draws = (1 - torch.rand_like(below[:, :1])) * below[:, -1:]
            index = index * _CHILDREN + (below < draws).sum(dim=1)
        drawn = self.shares[index]
        return index, torch.where(drawn > 0, (drawn.min() / drawn) ** beta, 0)

    def update(self, index: Tensor, priorities: Tensor) -> None:
        shares = (priorities + 1e-6) ** self.alpha * (self.shares[index] > 0)
        self.shares.scatter_reduce_(0, index, shares, "amax", include_self=False)
        self.largest.clamp_(min=shares.max())
        self._add_up(index)

    def _add_up(self, index: Tensor) -> None:
        """Sums are made afresh, so no rounding builds up, and a resumed run finds the same."""
        for level, above in pairwise(self.levels):
            index = index // _CHILDREN
            above[index] = _children(level, index).sum(dim=1)


def _children(level: Tensor, parents: Tensor) -> Tensor:
    places = parents[:, None] * _CHILDREN + torch.arange(_CHILDREN, device=level.device)
    return level.take(places.clamp(max=len(level) - 1)) * (places < len(level))


def _sum_anew(priorities: Priorities, _: Any) -> None:
    shares = priorities.shares
    priorities._add_up(torch.arange(0, len(shares), _CHILDREN, device=shares.device))
