"""Replay on the training device, with each frame stored once and no read by the host."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from algos.algorithm import Count, Fraction, Settings, Setup
from algos.contracts import EnvSpec, Observation, Rollout
from algos.parts.losses import n_step_returns

_FLAGS = ("first", "terminated", "valid")


class ReplaySettings(Settings):
    """What most off-policy learners have. Each is the algorithm's to read and obey."""

    cycle: Count = 4
    updates: Count = 1
    """Gradient steps in each cycle."""
    batch_size: Count = 256
    replay_size: Count = 200_000
    n_step: Count = 3
    target_rate: Fraction = 0.02
    """How far a target network moves towards the online one after each gradient step."""


class Transitions(NamedTuple):
    """Each reaches up to n steps ahead, and stops at its episode's end."""

    actions: Tensor
    returns: Tensor
    """The discounted sum of those steps' rewards."""
    discounts: Tensor
    """Of the value that follows them; 0 after a termination."""
    steps: Tensor
    """How many of the n it took; give it to `Replay.later`."""
    valid: Tensor
    """False where the first step only reset its env."""


class Replay(nn.Module):
    """A ring of rows, each holding one transition of every env.

    An *index* is a transition's place in the flattened ring, and `replay["reward"][index]` reads
    a field. `extras` names more float32 fields, with their shapes.
    """

    def __init__(self, spec: EnvSpec, rows: int, **extras: tuple[int, ...]) -> None:
        super().__init__()
        self.spec, self.rows, self.size = spec, rows, rows * spec.envs
        self.written = nn.Buffer(torch.zeros((), dtype=torch.int64))  # rows, ever
        has_images = any(len(shape) == 3 for shape in spec.shapes.values())
        self.lookback = spec.frame_stack - 1 if has_images else 0  # earlier rows in a stack
        fields = {"actions": spec.blank_actions()}
        for place, part in enumerate(spec.blank().values()):
            frames = spec.frame_stack if part.ndim == 3 else 1
            fields[f"observation_{place}"] = part[: len(part) // frames]
        fields |= {name: torch.zeros((), dtype=torch.bool) for name in _FLAGS}
        fields |= {name: torch.zeros(shape) for name, shape in {"reward": (), **extras}.items()}
        for name, example in fields.items():
            self.register_buffer(name, example.new_zeros(self.size, *example.shape))

    def __getitem__(self, name: str) -> Tensor:
        return getattr(self, name)

    def add(self, rollout: Rollout, **extras: Tensor) -> None:
        """Store a cycle, with [T, envs, ...] values for each extra field."""
        fields = {name: getattr(rollout, name) for name in ("actions", "reward", *_FLAGS)} | extras
        for place, key in enumerate(self.spec.shapes):
            seen = [step.observation[key] for step in rollout.steps[:-1]]
            newest = self[f"observation_{place}"].shape[1]
            fields[f"observation_{place}"] = torch.stack([each[:, -newest:] for each in seen])
        rows = (self.written + self._range(len(rollout.actions))) % self.rows
        for name, values in fields.items():
            self[name].unflatten(0, (self.rows, -1)).index_copy_(0, rows, values)
        self.written.add_(len(rows))

    def rescale(self, ratio: Tensor) -> None:
        self["reward"].mul_(ratio)

    def transitions(self, index: Tensor, n_step: int, gamma: float) -> Transitions:
        ahead = self.later(index, self._range(n_step).view(-1, *[1] * index.ndim))
        valid, terminated = self["valid"][ahead], self["terminated"][ahead]
        sums = n_step_returns(
            self["reward"][ahead], terminated=terminated, valid=valid, gamma=gamma
        )
        return Transitions(self["actions"][index], *sums, valid[0])

    def later(self, index: Tensor, steps: Tensor | int) -> Tensor:
        """The index of the transition that is this many steps on, in the same env."""
        return (index + steps * self.spec.envs) % self.size

    def window(self, index: Tensor, length: int) -> Tensor:
        """[length, batch]: each transition, and those that follow it in its env."""
        return self.later(index, self._range(length)[:, None])

    def observation(self, index: Tensor) -> Observation:
        """What the actions at `index` were chosen from, with frame stacks rebuilt."""
        stack = [index]
        for _ in range(self.lookback):
            stack.insert(
                0, torch.where(self["first"][stack[0]], stack[0], self.later(stack[0], -1))
            )
        observation = {}
        for place, (key, shape) in enumerate(self.spec.shapes.items()):
            wanted = torch.stack(stack, dim=-1) if len(shape) == 3 else index
            values = self[f"observation_{place}"].index_select(0, wanted.flatten())
            observation[key] = values.view(*index.shape, *shape)
        return observation

    def ages(self) -> Tensor:
        """[rows]: 0 for the newest row."""
        return (self.written - 1 - self._range(self.rows)) % self.rows

    def oldest_age(self) -> Tensor:
        """Of the rows whose stacks can still be rebuilt."""
        return torch.where(self.written > self.rows, self.rows - self.lookback, self.written) - 1

    def readable(self, length: int) -> Tensor:
        """[rows, 1]: where `length` transitions can be read."""
        ages = self.ages()[:, None]
        return (ages >= length - 1) & (ages <= self.oldest_age())

    def sample(self, batch: int, length: int) -> tuple[Tensor, Tensor]:
        """Indices at which `length` transitions can be read, and weights: 0 while none can."""
        choices = (self.oldest_age() - length + 2) * self.spec.envs
        back = torch.randint(2**62, (batch,), device=choices.device) % choices.clamp(min=1)
        index = ((self.written - length + 1) * self.spec.envs - 1 - back) % self.size
        return index, (choices > 0).float().expand(batch)

    def _range(self, length: int) -> Tensor:
        return torch.arange(length, device=self.written.device)


def replay_for(setup: Setup, size: int, span: int, **extras: tuple[int, ...]) -> Replay:
    """Of `size` transitions, from which `span` in a row are added or read."""
    spec = setup.spec
    if size // spec.envs < (least := span + spec.frame_stack):
        raise ValueError(f"with {spec.envs} envs, replay_size must be {least * spec.envs} or more")
    setup.reserve("replay_size", size, spec.stored_bytes + 4 * sum(map(math.prod, extras.values())))
    return Replay(spec, size // spec.envs, **extras)
