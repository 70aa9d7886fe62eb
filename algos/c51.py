"""Categorical DQN (Bellemare et al. 2017), with double Q-learning's choice of the next action."""

from typing import Self

import torch
from pydantic import Field, model_validator
from torch import Tensor, nn

from algos.algorithm import Setup
from algos.ddqn import DDQN, DDQNSettings
from algos.parts.action_values import Greedy
from algos.parts.losses import project


class C51Settings(DDQNSettings):
    atoms: int = Field(51, ge=2)
    lowest_return: float = -10.0
    highest_return: float = 10.0

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.lowest_return >= self.highest_return:
            raise ValueError("lowest_return must be below highest_return")
        return self


class Categorical(Greedy):
    """For each action, logits over evenly spaced returns."""

    def __init__(self, setup: Setup, settings: C51Settings) -> None:
        super().__init__(
            setup, settings.dueling, atoms=settings.atoms, stream_width=settings.stream_width
        )
        low, high = settings.lowest_return, settings.highest_return
        self.support = nn.Buffer(torch.linspace(low, high, settings.atoms))

    def values(self, outputs: Tensor) -> Tensor:
        return outputs.softmax(dim=-1) @ self.support


class C51(DDQN):
    """Learns the distribution of the return, and acts on its mean."""

    Settings = C51Settings
    settings: C51Settings
    policy: Categorical

    def make_policy(self) -> Categorical:
        return Categorical(self.setup, self.settings)

    def losses(
        self, chosen: Tensor, best_next: Tensor, returns: Tensor, discounts: Tensor
    ) -> Tensor:
        atoms = returns[..., None] + discounts[..., None] * self.policy.support
        low, high = self.settings.lowest_return, self.settings.highest_return
        target = project(best_next.softmax(dim=-1), atoms, low, high)
        return -(target * chosen.log_softmax(dim=-1)).sum(dim=-1)
