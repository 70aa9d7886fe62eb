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
        flat = {key: value.flatten(0, 1) for key, value in observation.items()}
        features = self.backbone(flat).unflatten(0, first.shape)
        if self.lstm is not None:
            remembered = []
            for now, begins in zip(features, first, strict=True):
                now, state = self._remember(now, state, begins)
                remembered.append(now)
            features = torch.stack(remembered)
        return self.head(features), state

    def outputs(self, observation: Observation) -> Tensor:
        """`forward` for a network without memory."""
        return self.head(self.backbone(observation))

    def _remember(self, features: Tensor, state: Tensor, first: Tensor) -> tuple[Tensor, Tensor]:
        if self.lstm is None:
            return features, state
        output, cell = self.lstm(features, (state * ~first[:, None]).chunk(2, dim=1))
        return torch.cat([features, output], dim=1), torch.cat([output, cell], dim=1)


@torch.no_grad()
def follow(target: nn.Module, online: nn.Module, rate: float) -> None:
    """Move a target network's weights `rate` of the way to the online one's; copy the buffers."""
    torch._foreach_lerp_(list(target.parameters()), list(online.parameters()), rate)
    for stale, fresh in zip(target.buffers(), online.buffers(), strict=True):
        stale.copy_(fresh)
