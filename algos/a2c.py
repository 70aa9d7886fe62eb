"""Advantage actor-critic (Mnih et al. 2016), synchronous, with GAE."""

from torch import Tensor

from algos.algorithm import Algorithm, Fraction, Metrics, NonNegative, Settings, Setup, Size
from algos.contracts import Rollout, TimeStep
from algos.parts.actor_critic import Actor, ActorCritic
from algos.parts.losses import (
    explained_variance,
    generalised_advantages,
    log_probability_and_entropy,
    masked_mean,
    standardise,
)
from algos.parts.optimiser import Optimiser


class A2CSettings(Settings):
    gae_lambda: Fraction = 0.8
    value_weight: NonNegative = 0.5
    entropy_weight: NonNegative = 0.01
    standardise_advantages: bool = True
    memory: Size = 0
    """LSTM units; 0 for none."""


class A2C(Algorithm):
    """One gradient step for each cycle, through the very forward passes that acted."""

    Settings = A2CSettings
    capturable = True
    settings: A2CSettings
    policy: ActorCritic

    def __init__(self, settings: A2CSettings, setup: Setup) -> None:
        super().__init__(settings, setup)
        self.policy = ActorCritic(setup, settings.memory)
        self.actor = Actor(setup.spec.envs, self.policy.state_size)
        self.optimiser = Optimiser(self.policy.parameters(), settings, setup.progress)

    def act(self, step: TimeStep) -> Tensor:
        return self.actor.act(self.policy.network, step)

    def learn(self, rollout: Rollout) -> Metrics:
        settings, valid = self.settings, rollout.valid
        logits, values, last_value, _ = self.actor.finish(self.policy.network, rollout.steps[-1])
        advantages = generalised_advantages(
            rollout.reward,
            values.detach(),
            last_value,
            terminated=rollout.terminated,
            ended=rollout.ended,
            gamma=settings.gamma,
            gae_lambda=settings.gae_lambda,
        )
        targets = values.detach() + advantages
        if settings.standardise_advantages:
            advantages = standardise(advantages, valid)

        log_probability, entropy = log_probability_and_entropy(logits, rollout.actions)
        policy_loss = -masked_mean(log_probability * advantages, valid)
        value_loss = masked_mean((values - targets) ** 2, valid)
        entropy = masked_mean(entropy, valid)
        loss = policy_loss + settings.value_weight * value_loss - settings.entropy_weight * entropy
        return self.optimiser.minimise(loss) | {
            "loss/policy": policy_loss,
            "loss/value": value_loss,
            "learner/entropy": entropy,
            "learner/explained_variance": explained_variance(values.detach(), targets, valid),
        }
