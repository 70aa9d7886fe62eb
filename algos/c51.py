"""Categorical DQN (Bellemare et al. 2017), with double Q-learning's choice of the next action."""

from typing import Self

import torch
from pydantic import Field, model_validator
from torch import Tensor, nn

from algos.algorithm import Metrics, Setup
from algos.contracts import Rollout
from algos.ddqn import DDQN, DDQNSettings
from algos.parts.action_values import Greedy
from algos.parts.losses import project
from algos.parts.return_range import ReturnRange

_MARGIN = 0.05  # of the range of returns, at each end: a better policy may yet pass them


class C51Settings(DDQNSettings):
    atoms: int = Field(51, ge=2, le=1024)
    lowest_return: float | None = Field(None, ge=-1e12, le=1e12)
    """Returns are clipped to this. Unless it is set, it follows the lowest that training meets."""
    highest_return: float | None = Field(None, ge=-1e12, le=1e12)
    """Likewise the highest."""

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        low, high = self.lowest_return, self.highest_return
        if low is not None and high is not None and low >= high:
            raise ValueError("lowest_return must be below highest_return")
        return self


class Categorical(Greedy):
    """For each action, logits over evenly spaced returns."""

    def __init__(self, setup: Setup, settings: C51Settings) -> None:
        super().__init__(
            setup, settings.dueling, atoms=settings.atoms, stream_width=settings.stream_width
        )
        self.support = nn.Buffer(torch.linspace(-1, 1, settings.atoms))

    def values(self, outputs: Tensor) -> Tensor:
        return outputs.softmax(dim=-1) @ self.support


class C51(DDQN):
    """Learns the distribution of the return, and acts on its mean."""

    Settings = C51Settings
    settings: C51Settings
    policy: Categorical

    def __init__(self, settings: C51Settings, setup: Setup) -> None:
        super().__init__(settings, setup)
        self.seen = None
        if settings.lowest_return is None or settings.highest_return is None:
            self.seen = ReturnRange(setup.spec, settings.gamma)
        else:
            self._place_atoms(settings.lowest_return, settings.highest_return)

    def make_policy(self) -> Categorical:
        return Categorical(self.setup, self.settings)

    def learn(self, rollout: Rollout) -> Metrics:
        if self.seen is not None:
            fixed_low, fixed_high = self.settings.lowest_return, self.settings.highest_return
            low, high = self.seen.add(rollout)
            if fixed_low is not None:
                high = high.clamp(min=fixed_low + 1e-3 * abs(fixed_low))
            if fixed_high is not None:
                low = low.clamp(max=fixed_high - 1e-3 * abs(fixed_high))
            margin = _MARGIN * (high - low) + 1e-9
            self._place_atoms(
                low - margin if fixed_low is None else fixed_low,
                high + margin if fixed_high is None else fixed_high,
            )
        return super().learn(rollout)

    def _place_atoms(self, low: Tensor | float, high: Tensor | float) -> None:
        support = self.policy.support
        shares = torch.linspace(0, 1, len(support), device=support.device)
        support.copy_(low + shares * (high - low))

    def losses(
        self, chosen: Tensor, best_next: Tensor, returns: Tensor, discounts: Tensor
    ) -> Tensor:
        support = self.policy.support
        atoms = returns[..., None] + discounts[..., None] * support
        target = project(best_next.softmax(dim=-1), atoms, support[0], support[-1])
        return -(target * chosen.log_softmax(dim=-1)).sum(dim=-1)

    def priority(self, errors: Tensor, losses: Tensor, valid: Tensor) -> Tensor:
        return (losses * valid)[0]  # as in Rainbow (Hessel et al. 2018)
