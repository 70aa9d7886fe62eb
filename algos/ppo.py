"""Proximal policy optimisation (Schulman et al. 2017), with or without memory."""

from typing import Literal

from algos.a2c import A2CSettings
from algos.algorithm import Count, Fraction, Metrics, Setup
from algos.contracts import Rollout
from algos.parts.actor_critic import PolicyGradient
from algos.parts.losses import clipped_surrogate, masked_mean
from algos.parts.minibatches import minibatches


class PPOSettings(A2CSettings):
    cycle: Count = 32
    recompute: Literal[True] = True
    epochs: Count = 2
    minibatches: Count = 4
    clip: Fraction = 0.2


class PPO(PolicyGradient):
    """Several clipped gradient steps on each cycle."""

    Settings = PPOSettings
    capturable = True
    settings: PPOSettings

    def __init__(self, settings: PPOSettings, setup: Setup) -> None:
        super().__init__(settings, setup, settings.memory)

    def learn(self, rollout: Rollout) -> Metrics:
        settings, policy = self.settings, self.policy
        log_pi_and_entropy = policy.distribution.log_probability_and_entropy
        acted = self.actor.finish(policy.network, rollout.steps[-1])
        data = [rollout.first, rollout.valid, rollout.actions]
        data += [log_pi_and_entropy(acted.logits, rollout.actions)[0]]
        data += self.advantages_and_targets(rollout, acted, settings.gae_lambda)

        for epoch in range(settings.epochs):
            batches = [*minibatches(settings.minibatches, rollout.observation, acted.state, *data)]
            for index, (observation, state, batch) in enumerate(batches):
                first, valid, actions, old_log_pi, advantages, targets = batch
                logits, values = policy.split(policy.network.unroll(observation, state, first)[0])
                log_pi, entropy = log_pi_and_entropy(logits, actions)
                ratio = (log_pi - old_log_pi).clamp(max=20).exp()
                objective = clipped_surrogate(ratio, advantages, settings.clip)
                is_last = (epoch + 1, index + 1) == (settings.epochs, len(batches))
                metrics = self.improve(objective, entropy, values, targets, valid, reports=is_last)

        change, log_ratio = (ratio - 1).detach(), (log_pi - old_log_pi).detach()
        return metrics | {
            "learner/ratio_change": masked_mean(change.abs(), valid),
            "learner/approximate_kl": masked_mean(change - log_ratio, valid),
            "learner/clip_fraction": masked_mean(change.abs() > settings.clip, valid),
        }
