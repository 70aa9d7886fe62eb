"""Recurrent DQN (Hausknecht and Stone 2015) with stored state and burn-in (Kapturowski 2019)."""

import torch
from pydantic import Field
from torch import Tensor

from algos.algorithm import Count, Fraction, Setup, Size, Units
from algos.parts.action_values import Greedy, of_action
from algos.parts.losses import td_loss
from algos.parts.network import Network
from algos.parts.q_learner import Fit, QLearner, TDSettings


class DRQNSettings(TDSettings):
    batch_size: Count = 32
    """Sequences."""
    memory: Units = Field(64, ge=1)
    """LSTM units."""
    length: Count = 12
    """Transitions learned from in each sequence."""
    burn_in: Size = 2
    """Transitions before those, which only refresh the stored state."""
    priority_eta: Fraction = 0.9
    """A sequence's priority is this share of its largest error, and the rest of its mean."""


class DRQN(QLearner):
    """Double DQN with an LSTM, trained on sequences."""

    Settings = DRQNSettings
    settings: DRQNSettings

    def __init__(self, settings: DRQNSettings, setup: Setup) -> None:
        policy = Greedy(
            setup, settings.dueling, settings.memory, stream_width=settings.stream_width
        )
        super().__init__(settings, setup, policy, settings.burn_in + settings.length)

    def fit(self, index: Tensor) -> Fit:
        settings, replay, online = self.settings, self.replay, self.policy.network
        start, stop = settings.burn_in, settings.burn_in + settings.length
        window, state = replay.window(index, self.span), replay["state"][index]
        observation, first = replay.observation(window), replay["first"][window]
        batch = replay.transitions(window[start:stop], settings.n_step, settings.gamma)

        def unroll(network: Network, part: slice, state: Tensor) -> tuple[Tensor, Tensor]:
            seen = {key: value[part] for key, value in observation.items()}
            return network.unroll(seen, state, first[part])

        with torch.no_grad():
            by_target = unroll(self.target, slice(None), state)[0][start:]
            if start:
                _, state = unroll(online, slice(start), state)
        learned, state = unroll(online, slice(start, stop), state)
        with torch.no_grad():
            by_online = torch.cat([learned, unroll(online, slice(stop, None), state)[0]])
            best_values = of_action(by_target, by_online[..., 0].argmax(dim=-1))[..., 0]
            later = torch.arange(settings.length, device=index.device)[:, None] + batch.steps
            targets = batch.returns + batch.discounts * best_values.gather(0, later)
        values = of_action(learned, batch.actions)[..., 0]

        errors = (targets - values.detach()).abs() * batch.valid
        mean = errors.sum(dim=0) / batch.valid.sum(dim=0).clamp(min=1)
        priorities = mean.lerp(errors.amax(dim=0), settings.priority_eta)
        return Fit(
            td_loss(values, targets, settings.huber), values, errors, batch.valid, priorities
        )
