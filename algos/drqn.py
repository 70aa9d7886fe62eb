"""Recurrent DQN (Hausknecht and Stone 2015) with stored state and burn-in (Kapturowski 2019)."""

import torch
from pydantic import Field
from torch import Tensor

from algos.algorithm import Count, Fraction, Setup, Size, Units
from algos.ddqn import DDQN, DDQNSettings
from algos.parts.action_values import Greedy
from algos.parts.network import Network


class DRQNSettings(DDQNSettings):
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


class DRQN(DDQN):
    """Double DQN with an LSTM, trained on sequences."""

    Settings = DRQNSettings
    settings: DRQNSettings

    def __init__(self, settings: DRQNSettings, setup: Setup) -> None:
        self.burn_in, self.length = settings.burn_in, settings.length
        super().__init__(settings, setup)

    def make_policy(self) -> Greedy:
        settings = self.settings
        return Greedy(
            self.setup, settings.dueling, settings.memory, stream_width=settings.stream_width
        )

    def forward_passes(self, window: Tensor, steps: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        observation, first = self.replay.observation(window), self.replay["first"][window]

        def unroll(network: Network, part: slice, state: Tensor) -> tuple[Tensor, Tensor]:
            seen = {key: value[part] for key, value in observation.items()}
            return network.unroll(seen, state, first[part])

        network, state = self.policy.network, self.replay["state"][window[0]]
        start, stop = self.burn_in, self.burn_in + self.length
        with torch.no_grad():
            target = unroll(self.target, slice(None), state)[0][start:]
            if start:
                _, state = unroll(network, slice(start), state)
        learned, state = unroll(network, slice(start, stop), state)
        with torch.no_grad():
            online = torch.cat([learned, unroll(network, slice(stop, None), state)[0]])

        later = torch.arange(self.length, device=steps.device)[:, None] + steps
        later = later[..., None, None].expand(-1, -1, *online.shape[2:])
        return learned, online.gather(0, later), target.gather(0, later)

    def priority(self, errors: Tensor, losses: Tensor, valid: Tensor) -> Tensor:
        errors = errors * valid
        mean = errors.sum(dim=0) / valid.sum(dim=0).clamp(min=1)
        return mean.lerp(errors.amax(dim=0), self.settings.priority_eta)
