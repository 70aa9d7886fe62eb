"""Proximal policy optimisation (Schulman et al. 2017), with or without memory."""

from typing import Literal

import torch
from torch import Tensor

from algos.a2c import A2C, A2CSettings
from algos.algorithm import Count, Fraction, Metrics
from algos.contracts import Rollout
from algos.parts.losses import clipped_surrogate, log_probability_and_entropy, masked_mean


class PPOSettings(A2CSettings):
    cycle: Count = 32
    recompute: Literal[True] = True
    epochs: Count = 2
    minibatches: Count = 4
    clip: Fraction = 0.2


class PPO(A2C):
    """Several clipped gradient steps on each cycle."""

    Settings = PPOSettings
    settings: PPOSettings

    def learn(self, rollout: Rollout) -> Metrics:
        settings, network = self.settings, self.policy.network
        acted = self.actor.finish(network, rollout.steps[-1])
        advantages, targets = self.advantages_and_targets(rollout, acted)
        old_log_probability, _ = log_probability_and_entropy(acted.logits, rollout.actions)

        # Minibatches are made of whole sequences. Without memory, each step is a sequence.
        length = settings.cycle if settings.memory else 1
        sequences = rollout.actions.numel() // length
        state = acted.state if settings.memory else acted.state.new_zeros(sequences, 0)

        def update(chosen: Tensor) -> Metrics:
            def take(values: Tensor) -> Tensor:
                return values.reshape(length, sequences, *values.shape[2:]).index_select(1, chosen)

            observation = {key: take(value) for key, value in rollout.observation.items()}
            outputs, _ = network.unroll(observation, state[chosen], take(rollout.first))
            logits, values = self.policy.split(outputs)
            log_probability, entropy = log_probability_and_entropy(logits, take(rollout.actions))
            ratio = (log_probability - take(old_log_probability)).exp()
            objective = clipped_surrogate(ratio, take(advantages), settings.clip)
            valid = take(rollout.valid)
            metrics = self.improve(objective, entropy, values, take(targets), valid)
            metrics["learner/ratio_change"] = masked_mean((ratio.detach() - 1).abs(), valid)
            return metrics

        for _ in range(settings.epochs):
            order = torch.randperm(sequences, device=state.device)
            for chosen in order.chunk(settings.minibatches):
                metrics = update(chosen)
        return metrics
