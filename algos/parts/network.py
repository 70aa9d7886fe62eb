"""Backbone, optional memory, head."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from algos.contracts import Observation
from algos.parts.backbones import Backbone

ILLEGAL = -1e9  # finite, so that a weight of zero still cancels it


class Network(nn.Module):
    """With `memory` units, the head sees an LSTM's output beside the backbone's.

    A head's outputs begin with a row for each action. With a `mask`, those of illegal actions
    become `ILLEGAL`, so no softmax, maximum or target ever takes one.
    """

    def __init__(
        self, backbone: Backbone, head: Callable[[int], nn.Module], memory: int = 0, mask: str = ""
    ) -> None:
        super().__init__()
        self.backbone = backbone
        self.lstm = nn.LSTMCell(backbone.width, memory) if memory else None
        self.head = head(backbone.width + memory)
        self.state_size = 2 * memory
        self.mask = mask

    def forward(
        self, observation: Observation, state: Tensor, first: Tensor
    ) -> tuple[Tensor, Tensor]:
        """One step of [envs]: the head's outputs and the next state."""
        features, state = self._remember(self.backbone(observation), state, first)
        return self._head(features, observation), state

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
        return self._head(features, observation), state

    def outputs(self, observation: Observation) -> Tensor:
        """`forward` for a network without memory."""
        return self._head(self.backbone(observation), observation)

    def _head(self, features: Tensor, observation: Observation) -> Tensor:
        outputs = self.head(features)
        if not self.mask:
            return outputs
        legal = observation[self.mask]
        others = outputs.shape[legal.ndim - 1] - legal.shape[-1]
        illegal = nn.functional.pad(legal, (0, others), value=1) == 0
        return outputs.masked_fill(
            illegal[..., None] if outputs.ndim > legal.ndim else illegal, ILLEGAL
        )

    def _remember(self, features: Tensor, state: Tensor, first: Tensor) -> tuple[Tensor, Tensor]:
        if self.lstm is None:
            return features, state
        output, cell = self.lstm(features, (state * ~first[:, None]).chunk(2, dim=1))
        return torch.cat([features, output], dim=1), torch.cat([output, cell], dim=1)


class WithCritic(Network):
    """Its outputs and state go on with those of a second network, which shares no weight."""

    def __init__(self, critic: Network, *own: Any) -> None:
        super().__init__(*own)
        self.critic = critic
        self.state_size += critic.state_size

    def forward(
        self, observation: Observation, state: Tensor, first: Tensor
    ) -> tuple[Tensor, Tensor]:
        return self._both(Network.forward, observation, state, first)

    def unroll(
        self, observation: Observation, state: Tensor, first: Tensor
    ) -> tuple[Tensor, Tensor]:
        return self._both(Network.unroll, observation, state, first)

    def outputs(self, observation: Observation) -> Tensor:
        return torch.cat([super().outputs(observation), self.critic.outputs(observation)], dim=-1)

    def _both(self, method: Any, observation: Observation, state: Tensor, first: Tensor) -> Any:
        pairs = zip((self, self.critic), state.tensor_split(2, dim=1), strict=True)
        found = [method(network, observation, half, first) for network, half in pairs]
        return tuple(torch.cat(parts, dim=-1) for parts in zip(*found, strict=True))


@torch.no_grad()
def follow(target: nn.Module, online: nn.Module, rate: Tensor | float) -> None:
    """Move a target network's weights `rate` of the way to the online one's; copy the buffers."""
    weights: list[Tensor] = list(target.parameters())
    rates: Any = [rate] * len(weights) if torch.is_tensor(rate) else rate
    torch._foreach_lerp_(weights, list(online.parameters()), rates)
    if buffers := list(target.buffers()):
        torch._foreach_copy_(buffers, list(online.buffers()))
