"""Catch, as a batch of tensors: a ball falls down a board, and a paddle moves along the bottom.

It stays on the run's device, so on a GPU the whole cycle is one CUDA graph.

    spacewar check --env examples/catch.py
    spacewar-train --algo ppo --env examples/catch.py --envs 256 --set options.size=10
"""

import torch
from torch import Tensor, nn

from algos import EnvSpec, Observation, TensorEnv


class Catch(TensorEnv):
    def __init__(self, envs: int, size: int) -> None:
        super().__init__(EnvSpec(envs, {"board": (2, size, size)}, actions=3, longest_episode=size))
        self.size = size
        self.row, self.column, self.paddle = (
            nn.Buffer(torch.zeros(envs, dtype=torch.int64)) for _ in range(3)
        )

    def begin(self, where: Tensor) -> None:
        column = (self.uniform(1)[:, 0] * self.size).long()
        self.column.copy_(column.where(where, self.column))
        self.row.masked_fill_(where, 0)
        self.paddle.masked_fill_(where, self.size // 2)

    def advance(self, actions: Tensor) -> tuple[Tensor, Tensor]:
        self.paddle.add_(actions - 1).clamp_(0, self.size - 1)
        landed = self.row.add_(1) >= self.size - 1
        return (landed & (self.paddle == self.column)).float(), landed

    def observe(self) -> Observation:
        cells = torch.arange(self.size**2, device=self.row.device).view(self.size, self.size)
        ball, paddle = self.row * self.size + self.column, self.paddle + cells[-1, 0]
        planes = cells == torch.stack([ball, paddle], dim=1)[..., None, None]
        return {"board": planes.byte() * 255}


def make_batch(envs: int, device: torch.device, size: int = 10) -> Catch:
    return Catch(envs, size).to(device)
