"""The policy and the bookkeeping of the policy-gradient learners."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from algos.algorithm import Policy, Setup
from algos.contracts import Observation, TimeStep
from algos.parts.encoders import orthogonal
from algos.parts.network import Network


def sample(logits: Tensor, noise: Tensor) -> Tensor:
    """Draw from softmax(logits) by inverting its distribution function at uniform `noise`."""
    # With the actions outermost, each operation runs along the envs, and vectorises.
    below = logits.T.softmax(dim=0).cumsum(dim=0)[:-1]
    return (below <= noise).sum(dim=0)


def split(outputs: Tensor) -> tuple[Tensor, Tensor]:
    """Logits and values."""
    return outputs[..., :-1], outputs[..., -1]


class ActorCritic(Policy):
    """Samples its actions, in evaluation too. One head gives the logits and then the value."""

    def __init__(self, setup: Setup, memory: int = 0) -> None:
        super().__init__()

        def head(width: int) -> nn.Module:
            return orthogonal(nn.Linear(width, setup.spec.actions + 1), gain=0.01)

        self.network = Network(setup.backbone(), head, memory)
        self.state_size = self.network.state_size

    def forward(
        self, observation: Observation, state: Tensor, first: Tensor, noise: Tensor
    ) -> tuple[Tensor, Tensor]:
        outputs, state = self.network(observation, state, first)
        return sample(split(outputs)[0], noise), state


class Acted(NamedTuple):
    logits: Tensor  # [T, envs, actions]
    values: Tensor  # [T, envs]
    last_value: Tensor  # [envs], of the observation that ends the cycle
    state: Tensor  # what the cycle began with


class Actor(nn.Module):
    """Acts through a cycle and keeps its outputs, so that learning need not compute them again."""

    def __init__(self, envs: int, state_size: int) -> None:
        super().__init__()
        self.state = nn.Buffer(torch.zeros(envs, state_size))
        self._outputs: list[Tensor] = []

    def act(self, network: Network, step: TimeStep) -> Tensor:
        if not self._outputs:
            self._states = [self.state.clone()]
        outputs, state = network(step.observation, self._states[-1], step.first)
        self._outputs.append(outputs)
        self._states.append(state)
        logits, values = split(outputs.detach())
        return sample(logits, torch.rand_like(values))

    def finish(self, network: Network, last: TimeStep) -> Acted:
        with torch.no_grad():
            self.state.copy_(self._states[-1])
            _, last_value = split(network(last.observation, self.state, last.first)[0])
        acted = Acted(*split(torch.stack(self._outputs)), last_value, self._states[0])
        self._outputs, self._states = [], []
        return acted
