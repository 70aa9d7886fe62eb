"""Categorical DQN (Bellemare et al. 2017), with double Q-learning's choice of the next action."""

from typing import Self

import torch
from pydantic import Field, model_validator
from torch import Tensor, nn

from algos.algorithm import Metrics, Setup
from algos.contracts import Rollout
from algos.parts.action_values import Greedy, of_action
from algos.parts.losses import project
from algos.parts.network import ILLEGAL
from algos.parts.q_learner import Fit, QLearner, QSettings
from algos.parts.return_range import ReturnRange

_MARGIN = 0.05  # of the range of returns, at each end: a better policy may yet pass them


class C51Settings(QSettings):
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
        if (low, high) != (None, None) and not self.reward_scale:
            raise ValueError("fixed bounds on returns need a fixed reward_scale, such as 1")
        return self


class Categorical(Greedy):
    """For each action, logits over evenly spaced returns."""

    def __init__(self, setup: Setup, settings: C51Settings) -> None:
        super().__init__(
            setup, settings.dueling, atoms=settings.atoms, stream_width=settings.stream_width
        )
        self.support = nn.Buffer(torch.linspace(-1, 1, settings.atoms))

    def values(self, outputs: Tensor) -> Tensor:
        means = outputs.softmax(dim=-1) @ self.support
        return means.where(outputs[..., 0] != ILLEGAL, ILLEGAL) if self.network.mask else means


class C51(QLearner):
    """Learns the distribution of the return, and acts on its mean."""

    Settings = C51Settings
    settings: C51Settings
    policy: Categorical

    def __init__(self, settings: C51Settings, setup: Setup) -> None:
        super().__init__(settings, setup, Categorical(setup, settings))
        self.seen = None
        if settings.lowest_return is None or settings.highest_return is None:
            self.seen = ReturnRange(setup.spec, settings.gamma)
        else:
            self._place_atoms(settings.lowest_return, settings.highest_return)

    def fit(self, index: Tensor) -> Fit:
        settings, replay, support = self.settings, self.replay, self.policy.support
        online, target = self.policy.network.outputs, self.target.outputs
        batch = replay.transitions(index, settings.n_step, settings.gamma)
        with torch.no_grad():
            later = replay.observation(replay.later(index, batch.steps))
            best = self.policy.values(online(later)).argmax(dim=-1)
            masses = of_action(target(later), best).softmax(dim=-1)
            atoms = batch.returns[:, None] + batch.discounts[:, None] * support
            projected = project(masses, atoms, support[0], support[-1])
        logits = of_action(online(replay.observation(index)), batch.actions)
        losses = -(projected * logits.log_softmax(dim=-1)).sum(dim=-1)

        values = logits.detach().softmax(dim=-1) @ support
        errors = (projected @ support - values).abs()
        # The loss is the priority, as in Rainbow (Hessel et al. 2018).
        return Fit(losses, values, errors, batch.valid, priorities=losses * batch.valid)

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
