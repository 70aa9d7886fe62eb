"""Soft actor-critic (Haarnoja et al. 2018), with a learned temperature."""

import copy
import math

import torch
from torch import Tensor, nn

from algos.algorithm import Algorithm, Count, Metrics, Policy, Positive, Setup
from algos.contracts import Observation, Rollout, TimeStep
from algos.parts.distributions import Gaussian
from algos.parts.layers import dense, orthogonal
from algos.parts.losses import masked_mean
from algos.parts.network import Network, follow
from algos.parts.optimiser import Optimiser
from algos.parts.replay import ReplaySettings, replay_for


class SACSettings(ReplaySettings):
    cycle: Count = 2
    temperature: Positive = 0.01
    """The first weight of the entropy. It then moves to hold that at -1 for each action value."""


class Squashed(Policy):
    """A Gaussian, through tanh. Evaluation takes its middle."""

    def __init__(self, setup: Setup) -> None:
        super().__init__()
        self.gaussian = gaussian = Gaussian(setup.spec.actions)
        self.network = Network(
            setup.backbone(), lambda width: orthogonal(nn.Linear(width, gaussian.size), gain=0.01)
        )

    def forward(
        self, observation: Observation, state: Tensor, first: Tensor, noise: Tensor
    ) -> tuple[Tensor, Tensor]:
        return self.gaussian.choose(self.network.outputs(observation), noise).tanh(), state

    def outputs(self, observation: Observation, state: Tensor, first: Tensor) -> dict[str, Tensor]:
        return self.gaussian.named(self.network.outputs(observation))

    def draw(self, observation: Observation) -> tuple[Tensor, Tensor]:
        """Actions and their log probabilities, both with gradients."""
        outputs = self.network.outputs(observation)
        drawn = self.gaussian.sample(outputs)
        log_pi, _ = self.gaussian.log_probability_and_entropy(outputs, drawn)
        log_slope = 2 * (math.log(2) - drawn - nn.functional.softplus(-2 * drawn))  # of tanh
        return drawn.tanh(), log_pi - log_slope.sum(dim=-1)


class Critics(nn.Module):
    """Two Q-functions, on one backbone."""

    def __init__(self, setup: Setup) -> None:
        super().__init__()
        self.backbone = setup.backbone()
        width = self.backbone.width
        self.heads = nn.ModuleList(
            nn.Sequential(*dense(width + setup.spec.actions, width, 2), nn.Linear(width, 1))
            for _ in range(2)
        )

    def forward(self, features: Tensor, actions: Tensor) -> Tensor:
        """[2, batch]"""
        inputs = torch.cat([features, actions], dim=1)
        return torch.stack([head(inputs)[:, 0] for head in self.heads])


class SAC(Algorithm):
    """Soft actor-critic, for continuous actions: it seeks return and entropy, from replay."""

    Settings = SACSettings
    capturable = True
    action_kinds = ("continuous",)
    settings: SACSettings
    policy: Squashed

    def __init__(self, settings: SACSettings, setup: Setup) -> None:
        super().__init__(settings, setup)
        self.policy, self.critics = Squashed(setup), Critics(setup)
        self.targets = copy.deepcopy(self.critics).requires_grad_(False)
        self.log_alpha = nn.Parameter(torch.tensor([math.log(settings.temperature)]))
        actor_weights = [*self.policy.parameters(), self.log_alpha]
        self.actor_optimiser = Optimiser(actor_weights, settings, setup.progress, prefix="actor_")
        self.critic_optimiser = Optimiser(self.critics.parameters(), settings, setup.progress)
        setup.reserve("batch_size", settings.batch_size, 2 * setup.spec.working_bytes)
        self.replay = replay_for(setup, settings.replay_size, settings.cycle + settings.n_step)

    @torch.no_grad()
    def act(self, step: TimeStep) -> Tensor:
        return self.policy.draw(step.observation)[0]

    def learn(self, rollout: Rollout) -> Metrics:
        self.replay.add(rollout)
        for _ in range(self.settings.updates):
            metrics = self._update()
            follow(self.targets, self.critics, self.settings.target_rate)
        return metrics

    def _update(self) -> Metrics:
        settings, replay, alpha = self.settings, self.replay, self.log_alpha.detach().exp()[0]
        index, is_ready = replay.sample(settings.batch_size, settings.n_step + 1)
        batch = replay.transitions(index, settings.n_step, settings.gamma)
        observation, valid = replay.observation(index), batch.valid * is_ready

        with torch.no_grad():
            later = replay.observation(replay.later(index, batch.steps))
            actions, log_pi = self.policy.draw(later)
            least = self.targets(self.targets.backbone(later), actions).amin(dim=0)
            targets = batch.returns + batch.discounts * (least - alpha * log_pi)
        features = self.critics.backbone(observation)
        errors = self.critics(features, batch.actions) - targets
        metrics = self.critic_optimiser.minimise(masked_mean(errors.square().mean(dim=0), valid))

        actions, log_pi = self.policy.draw(observation)
        self.critics.heads.requires_grad_(False)
        least = self.critics(features.detach(), actions).amin(dim=0)
        self.critics.heads.requires_grad_(True)
        surplus = self.setup.spec.actions - log_pi.detach()  # of entropy, over its target
        loss = alpha * log_pi - least + self.log_alpha * alpha * surplus
        metrics |= self.actor_optimiser.minimise(masked_mean(loss, valid))
        return metrics | {
            "learner/mean_q": masked_mean(least.detach(), valid),
            "learner/entropy": -masked_mean(log_pi.detach(), valid),
            "learner/temperature": alpha,
        }
