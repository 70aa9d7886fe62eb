"""What the replay family shares: exploring, storing, sampling and a target network."""

import copy
from typing import NamedTuple

import torch
from torch import Tensor, nn

from algos.algorithm import Algorithm, Fraction, Metrics, NonNegative, Setup, Size
from algos.contracts import Rollout, TimeStep
from algos.parts import ranks
from algos.parts.action_values import DuelingHeadSettings, ExplorationSettings, Greedy, explore
from algos.parts.losses import masked_mean
from algos.parts.network import follow
from algos.parts.optimiser import Optimiser, linear
from algos.parts.priorities import Priorities
from algos.parts.replay import ReplaySettings, replay_for


class QSettings(ReplaySettings, ExplorationSettings, DuelingHeadSettings):
    target_every: Size = 0
    """Copy the online network after this many gradient steps, in place of `target_rate`."""
    learning_starts: Size = 0
    """Transitions to store before the weights first move."""
    prioritised: bool = False
    priority_alpha: Fraction = 0.5
    priority_beta: Fraction = 0.4
    """The first exponent of the importance weights, which rises to 1."""


class TDSettings(QSettings):
    huber: NonNegative = 0.0
    """The error past which the loss is linear, which undervalues rare large rewards; 0 for none."""


class Fit(NamedTuple):
    """How well a sample's values fit their targets. The last axis is the batch."""

    losses: Tensor
    values: Tensor
    errors: Tensor
    valid: Tensor
    priorities: Tensor  # [batch]


class QLearner(Algorithm):
    """A member gives its policy and its `fit`, which may read `length` transitions in a row."""

    family = "replay"
    capturable = True
    settings: QSettings
    policy: Greedy

    def __init__(self, settings: QSettings, setup: Setup, policy: Greedy, length: int = 1) -> None:
        super().__init__(settings, setup)
        self.policy = policy
        self.target = copy.deepcopy(policy.network).requires_grad_(False)
        self.optimiser = Optimiser(policy.parameters(), settings, setup.progress)
        self.span = length + settings.n_step
        setup.reserve("batch_size", settings.batch_size, setup.spec.working_bytes * length)
        longest = max(self.span, settings.cycle - setup.spec.frame_stack)
        self.replay = replay_for(setup, settings.replay_size, longest, state=(policy.state_size,))
        self.priorities = None
        if settings.prioritised:
            self.priorities = Priorities(self.replay.size, settings.priority_alpha, self.span)
        self.state = nn.Buffer(torch.zeros(setup.spec.envs, policy.state_size))
        self._states: list[Tensor] = []

    def fit(self, index: Tensor) -> Fit:
        raise NotImplementedError

    @torch.no_grad()
    def act(self, step: TimeStep) -> Tensor:
        self._states.append(self.state.clone())
        greedy, state = self.policy(step.observation, self.state, step.first, noise=None)
        self.state.copy_(state)
        epsilon, spec = self.settings.epsilon(self.setup.progress), self.setup.spec
        return explore(greedy, epsilon, spec.actions, spec.legal(step.observation))

    def learn(self, rollout: Rollout) -> Metrics:
        settings, progress = self.settings, self.setup.progress
        self.replay.add(rollout, state=torch.stack(self._states))
        self._states = []
        if self.priorities is not None:
            self.priorities.welcome(self.replay, settings.cycle)
        for update in range(settings.updates):
            if self.priorities is None:
                index, weights = self.replay.sample(settings.batch_size, self.span)
            else:
                beta = linear(settings.priority_beta, 1, progress)
                index, weights = self.priorities.sample(settings.batch_size, beta)
            if settings.learning_starts:
                weights = weights * (self._stored() >= settings.learning_starts)
            fit = self.fit(index)
            if self.priorities is not None:
                self.priorities.update(index, fit.priorities.detach())
            metrics = self.optimiser.minimise(masked_mean(fit.losses * weights, fit.valid))
            follow(self.target, self.policy.network, self._target_rate(update))
        return metrics | {
            "learner/mean_q": masked_mean(fit.values.detach(), fit.valid),
            "learner/td_error": masked_mean(fit.errors.detach(), fit.valid),
            "learner/epsilon": settings.epsilon(progress),
        }

    def _stored(self) -> Tensor:
        return self.replay.written * (self.setup.spec.envs * ranks.count())

    def _target_rate(self, update: int) -> Tensor | float:
        settings = self.settings
        if not settings.target_every:
            return settings.target_rate
        updates = (self.replay.written // settings.cycle - 1) * settings.updates + update + 1
        return (updates % settings.target_every == 0).float()
