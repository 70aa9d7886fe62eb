"""Backbone, optional memory, head."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from algos.contracts import Observation
from algos.parts.backbones import Backbone


class Network(nn.Module):
    """With `memory` units, the head sees an LSTM's output beside the backbone's."""

    def __init__(
        self, backbone: Backbone, head: Callable[[int], nn.Module], memory: int = 0
    ) -> None:
        super().__init__()
        self.backbone = backbone
        self.lstm = nn.LSTMCell(backbone.width, memory) if memory else None
        self.head = head(backbone.width + memory)
        self.state_size = 2 * memory

    def forward(
        self, observation: Observation, state: Tensor, first: Tensor
    ) -> tuple[Tensor, Tensor]:
        """One step of [envs]: the head's outputs and the next state."""
        features, state = self._remember(self.backbone(observation), state, first)
        return self.head(features), state

    def unroll(
        self, observation: Observation, state: Tensor, first: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The same for [T, envs], with one pass through the backbone."""
        features = self.backbone({key: value.flatten(0, 1) for key, value in observation.items()})
        if self.lstm is not None:
            remembered = []
            for now, begins in zip(features.unflatten(0, first.shape), first, strict=True):
                now, state = self._remember(now, state, begins)
                remembered.append(now)
            features = torch.cat(remembered)
        return self.head(features).unflatten(0, first.shape), state

    def _remember(self, features: Tensor, state: Tensor, first: Tensor) -> tuple[Tensor, Tensor]:
        if self.lstm is None:
            return features, state
        output, cell = self.lstm(features, (state * ~first[:, None]).chunk(2, dim=1))
        return torch.cat([features, output], dim=1), torch.cat([output, cell], dim=1)
