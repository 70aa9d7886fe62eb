"""Advantage-weighted regression (Peng et al. 2019), here on fresh data alone.

The policy imitates its own actions, and most of all those that turned out well.

    spacewar-train --algo examples/awr.py --obs vector
"""

import torch
from torch import Tensor

from algos import Algorithm, Metrics, Rollout, Settings, Setup, TimeStep
from algos.algorithm import Count, Fraction, Positive
from algos.parts.actor_critic import Actor, ActorCritic
from algos.parts.losses import generalised_advantages, masked_mean, standardise
from algos.parts.minibatches import minibatches
from algos.parts.optimiser import Optimiser


class AWRSettings(Settings):
    cycle: Count = 16
    td_lambda: Fraction = 0.9
    temperature: Positive = 1.0
    """A lower one imitates only the very best actions."""
    largest_weight: Positive = 20.0
    minibatches: Count = 8


class AWR(Algorithm):
    """Advantage-weighted regression."""

    Settings = AWRSettings
    capturable = True
    settings: AWRSettings
    policy: ActorCritic

    def __init__(self, settings: AWRSettings, setup: Setup) -> None:
        super().__init__(settings, setup)
        self.policy = ActorCritic(setup)
        self.actor = Actor(setup.spec.envs, self.policy.state_size)
        self.optimiser = Optimiser(self.policy.parameters(), settings, setup.progress)

    @torch.no_grad()
    def act(self, step: TimeStep) -> Tensor:
        return self.actor.act(self.policy, step)

    def learn(self, rollout: Rollout) -> Metrics:
        settings, policy = self.settings, self.policy
        acted = self.actor.finish(policy.network, rollout.steps[-1])
        advantages = generalised_advantages(
            rollout.reward,
            acted.values,
            acted.last_value,
            terminated=rollout.terminated,
            ended=rollout.ended,
            gamma=settings.gamma,
            gae_lambda=settings.td_lambda,
        )
        weights = (standardise(advantages, rollout.valid) / settings.temperature).exp()
        data = [rollout.first, rollout.valid, rollout.actions, acted.values + advantages]
        data += [weights.clamp(max=settings.largest_weight)]
        batches = minibatches(settings.minibatches, rollout.observation, acted.state, *data)
        for observation, state, (first, valid, actions, returns, weight) in batches:
            logits, values = policy.split(policy.network.unroll(observation, state, first)[0])
            log_pi, entropy = policy.distribution.log_probability_and_entropy(logits, actions)
            loss = masked_mean((values - returns) ** 2 - weight * log_pi, valid)
            metrics = self.optimiser.minimise(loss)
        return metrics | {"learner/entropy": masked_mean(entropy.detach(), valid)}
