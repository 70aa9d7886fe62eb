"""Advantage actor-critic (Mnih et al. 2016), synchronous, with GAE."""

from algos.algorithm import Fraction, Metrics, Setup, Units
from algos.contracts import Rollout
from algos.parts.actor_critic import PolicyGradient, PolicyGradientSettings


class A2CSettings(PolicyGradientSettings):
    gae_lambda: Fraction = 0.9
    memory: Units = 0
    """LSTM units; 0 for none."""
    recompute: bool = False
    """Learn from one batched forward pass, not those that acted: quicker for small networks."""


class A2C(PolicyGradient):
    """Advantage actor-critic: one gradient step for each cycle."""

    Settings: type[A2CSettings] = A2CSettings
    capturable = True
    settings: A2CSettings

    def __init__(self, settings: A2CSettings, setup: Setup) -> None:
        super().__init__(settings, setup, settings.memory, keeps_graph=not settings.recompute)

    def learn(self, rollout: Rollout) -> Metrics:
        settings, policy = self.settings, self.policy
        acted = self.actor.finish(policy.network, rollout.steps[-1])
        advantages, targets = self.advantages_and_targets(rollout, acted, settings.gae_lambda)
        logits, values = acted.logits, acted.values
        if settings.recompute:
            outputs, _ = policy.network.unroll(rollout.observation, acted.state, rollout.first)
            logits, values = policy.split(outputs)
        log_pi, entropy = policy.distribution.log_probability_and_entropy(logits, rollout.actions)
        return self.improve(log_pi * advantages, entropy, values, targets, rollout.valid)
