"""The head, policy and exploration of the value learners."""

import torch
from torch import Tensor, nn

from algos.algorithm import Fraction, Policy, Settings, Setup, Units
from algos.contracts import Observation
from algos.parts.layers import orthogonal
from algos.parts.network import Network
from algos.parts.optimiser import linear

STREAM_WIDTH = 64


class ValueHead(nn.Module):
    """Features to [..., actions, atoms]; with `dueling`, through two streams (Wang et al. 2016)."""

    def __init__(
        self, width: int, actions: int, atoms: int, dueling: bool, stream_width: int = STREAM_WIDTH
    ) -> None:
        super().__init__()

        def stream(outputs: int) -> nn.Module:
            if not (dueling and stream_width):
                return orthogonal(nn.Linear(width, outputs), gain=0.01)
            hidden = orthogonal(nn.Linear(width, stream_width))
            last = orthogonal(nn.Linear(stream_width, outputs), gain=0.01)
            return nn.Sequential(hidden, nn.ReLU(inplace=True), last)

        self.atoms = atoms
        self.advantages = stream(actions * atoms)
        self.value = stream(atoms) if dueling else None

    def forward(self, features: Tensor) -> Tensor:
        outputs = self.advantages(features).unflatten(-1, (-1, self.atoms))
        if self.value is None:
            return outputs
        return self.value(features).unsqueeze(-2) + outputs - outputs.mean(dim=-2, keepdim=True)


class Greedy(Policy):
    """Takes the action of the highest value."""

    def __init__(
        self,
        setup: Setup,
        dueling: bool = False,
        memory: int = 0,
        atoms: int = 1,
        stream_width: int = STREAM_WIDTH,
    ) -> None:
        super().__init__()
        self.network = Network(
            setup.backbone(),
            lambda width: ValueHead(width, setup.spec.actions, atoms, dueling, stream_width),
            memory,
            setup.spec.mask,
        )
        self.state_size = self.network.state_size

    def values(self, outputs: Tensor) -> Tensor:
        """Expected returns from [..., atoms]."""
        return outputs[..., 0]

    def forward(
        self, observation: Observation, state: Tensor, first: Tensor, noise: Tensor
    ) -> tuple[Tensor, Tensor]:
        outputs, state = self.network(observation, state, first)
        return self.values(outputs).argmax(dim=-1), state

    def outputs(self, observation: Observation, state: Tensor, first: Tensor) -> dict[str, Tensor]:
        return {"q_values": self.values(self.network(observation, state, first)[0])}


def of_action(outputs: Tensor, actions: Tensor) -> Tensor:
    """[..., actions, atoms] to [..., atoms]."""
    index = actions[..., None, None].expand(*actions.shape, 1, outputs.shape[-1])
    return outputs.gather(-2, index).squeeze(-2)


class ExplorationSettings(Settings):
    first_epsilon: Fraction = 1.0
    last_epsilon: Fraction = 0.02
    exploration: Fraction = 0.3
    """The share of training over which epsilon falls."""

    def epsilon(self, progress: Tensor) -> Tensor:
        return linear(self.first_epsilon, self.last_epsilon, progress, until=self.exploration)


class DuelingHeadSettings(Settings):
    dueling: bool = False
    stream_width: Units = STREAM_WIDTH
    """Hidden units in each stream of a dueling head; 0 makes both linear."""


def explore(greedy: Tensor, epsilon: Tensor, actions: int, legal: Tensor | None = None) -> Tensor:
    explores = torch.rand(greedy.shape, device=greedy.device) < epsilon
    random = torch.randint_like(greedy, actions) if legal is None else any_legal(legal)
    return torch.where(explores, random, greedy)


def any_legal(legal: Tensor) -> Tensor:
    return (torch.rand(legal.shape, device=legal.device) - 1.0 * ~legal).argmax(dim=-1)
