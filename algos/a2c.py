"""Advantage actor-critic (Mnih et al. 2016), synchronous, with GAE."""

from torch import Tensor

from algos.algorithm import Fraction, Metrics, Setup, Units
from algos.contracts import Rollout
from algos.parts.actor_critic import Acted, PolicyGradient, PolicyGradientSettings
from algos.parts.losses import generalised_advantages, log_probability_and_entropy, standardise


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
        network = self.policy.network
        acted = self.actor.finish(network, rollout.steps[-1])
        advantages, targets = self.advantages_and_targets(rollout, acted)
        logits, values = acted.logits, acted.values
        if self.settings.recompute:
            outputs, _ = network.unroll(rollout.observation, acted.state, rollout.first)
            logits, values = self.policy.split(outputs)
        log_probability, entropy = log_probability_and_entropy(logits, rollout.actions)
        return self.improve(log_probability * advantages, entropy, values, targets, rollout.valid)

    def advantages_and_targets(self, rollout: Rollout, acted: Acted) -> tuple[Tensor, Tensor]:
        values = acted.values.detach()
        advantages = generalised_advantages(
            rollout.reward,
            values,
            acted.last_value,
            terminated=rollout.terminated,
            ended=rollout.ended,
            gamma=self.settings.gamma,
            gae_lambda=self.settings.gae_lambda,
        )
        targets = values + advantages
        if self.settings.standardise_advantages:
            advantages = standardise(advantages, rollout.valid)
        return advantages, targets
