"""Proximal policy optimisation (Schulman et al. 2017), with or without memory."""

from typing import Literal

import torch
from torch import Tensor

from algos.a2c import A2C, A2CSettings
from algos.algorithm import Count, Fraction, Metrics
from algos.contracts import Observation, Rollout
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
        fields = [rollout.first, rollout.actions, rollout.valid]
        fields += [old_log_probability, advantages, targets]

        def minibatches(values: Tensor, order: Tensor) -> tuple[Tensor, ...]:
            by_sequence = values.reshape(length, sequences, *values.shape[2:])
            return by_sequence.index_select(1, order).chunk(settings.minibatches, dim=1)

        for epoch in range(settings.epochs):
            order = torch.randperm(sequences, device=state.device)
            states = state[order].chunk(settings.minibatches)
            seen = {key: minibatches(value, order) for key, value in rollout.observation.items()}
            batches = zip(*(minibatches(field, order) for field in fields), strict=True)
            for index, batch in enumerate(batches):
                observation = {key: parts[index] for key, parts in seen.items()}
                is_last = (epoch, index) == (settings.epochs - 1, len(states) - 1)
                metrics = self._update(observation, states[index], batch, reports=is_last)
        return metrics

    def _update(
        self, observation: Observation, state: Tensor, batch: tuple[Tensor, ...], reports: bool
    ) -> Metrics:
        first, actions, valid, old_log_probability, advantages, targets = batch
        outputs, _ = self.policy.network.unroll(observation, state, first)
        logits, values = self.policy.split(outputs)
        log_probability, entropy = log_probability_and_entropy(logits, actions)
        ratio = (log_probability - old_log_probability).exp()
        objective = clipped_surrogate(ratio, advantages, self.settings.clip)
        metrics = self.improve(objective, entropy, values, targets, valid, reports)
        if reports:
            metrics["learner/ratio_change"] = masked_mean((ratio.detach() - 1).abs(), valid)
        return metrics
