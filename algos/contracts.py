"""What passes between a batched env and an algorithm."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias, TypedDict

import torch
from torch import Tensor

# Images are [envs, channels, height, width], from 0 to 255; all else is [envs, values].
# They are uint8 and float32, unless `EnvSpec.types` says otherwise.
Observation: TypeAlias = dict[str, Tensor]
Shapes: TypeAlias = dict[str, tuple[int, ...]]
ActionKind: TypeAlias = Literal["discrete", "multi-discrete", "continuous", "unbounded"]
UNSEEN_MASK = "info/action_mask"  # a part that limits the actions, and that no network reads


class TimeStep(NamedTuple):
    """An observation, and the outcome of the action that led to it, for each env.

    The step that ends an episode holds its true last observation. The next one ignores its
    action and begins a new episode: it is `first`, and not `valid`. An env that cannot be saved
    takes such a step, with no ending before it, when a run resumes.
    """

    observation: Observation
    reward: Tensor
    """Zero where not valid."""
    terminated: Tensor
    """Nothing follows: do not bootstrap."""
    truncated: Tensor
    """Cut off: bootstrap from this observation."""
    first: Tensor
    valid: Tensor
    """The action that led here counted, so the transition is training data."""
    tallies: Tensor
    """[envs, any]; summed over an episode, they give `Env.scores`."""


class Members(TypedDict):
    """Like things, side by side in a vector. One whose values are all zero is absent.

    A role is `angle` (in half turns; the first is the bearing), `distance` (up to about 1),
    `speed` or `level`.
    """

    count: int
    roles: tuple[str, ...]
    """Of one thing's values."""


@dataclass(frozen=True)
class EnvSpec:
    envs: int
    shapes: Shapes
    """Of one env's observation."""
    actions: int
    """Choices, summed over a multi-discrete action's parts; or continuous values."""
    frame_stack: int = 1
    """Images are this many frames along the channels, oldest first."""
    longest_episode: int = 10_000
    """In decisions."""
    opponents: int = 0
    """Other players in each game."""
    sets: dict[str, tuple[Members, ...]] = field(default_factory=dict)
    """That begin a vector."""
    turn: float = 0.0
    """Radians by which the camera may turn, either way, between two frames."""
    action_kind: ActionKind = "discrete"
    """Continuous values are clipped to -1 and 1."""
    choices: tuple[int, ...] = ()
    """Of each part of a multi-discrete action."""
    mask: str = ""
    """The part, of `actions` values, that is 0 where an action is illegal."""
    types: dict[str, str] = field(default_factory=dict)
    """float32 images, and float64 vectors."""
    origin: dict[str, Any] = field(default_factory=dict)
    """The task's notes on the env's own spaces."""

    def blank(self, *batch: int) -> Observation:
        return blank(self.shapes, self.types, *batch)

    def blank_actions(self, *batch: int) -> Tensor:
        """int64 [envs], or if multi-discrete [envs, parts]; or else float32 [envs, values]."""
        if self.action_kind in ("continuous", "unbounded"):
            return torch.zeros((*batch, self.actions))
        parts = [len(self.choices)] if self.choices else []
        return torch.zeros((*batch, *parts), dtype=torch.int64)

    def legal(self, observation: Observation) -> Tensor | None:
        """[envs, actions] of those that the env allows, if it has a mask."""
        return observation[self.mask] != 0 if self.mask else None

    @property
    def stored_bytes(self) -> int:
        """Roughly what replay needs for one transition."""
        parts = self.blank().values()
        return 32 + sum(
            part.nbytes // (self.frame_stack if part.ndim == 3 else 1) for part in parts
        )

    @property
    def working_bytes(self) -> int:
        """Roughly what one observation needs on its way through a built-in backbone and back."""
        return 4096 + 16 * sum(math.prod(shape) for shape in self.shapes.values())


def blank(shapes: Shapes, types: dict[str, str], *batch: int) -> Observation:
    usual = {key: "uint8" if len(shape) == 3 else "float32" for key, shape in shapes.items()}
    return {
        key: torch.zeros(*batch, *shape, dtype=getattr(torch, types.get(key, usual[key])))
        for key, shape in shapes.items()
    }


class Env(Protocol):
    """A batch of episodes. It owns time limits and resets; the caller owns each `TimeStep`.

    `TensorEnv` does all that for an env that is written in torch.
    """

    spec: EnvSpec
    description: dict[str, str]
    """Choices that were resolved on this machine."""
    capturable: bool
    """Steps on the GPU without the host."""

    @property
    def drawing_seconds(self) -> float: ...

    def reset(self, seed: tuple[int, ...], first_game: int = 0) -> None:
        """Env `i` plays game `first_game + i` of this seed."""

    def current(self) -> TimeStep: ...

    def step(self, actions: Tensor) -> TimeStep: ...

    def scores(self, tallies: Tensor) -> dict[str, Tensor]:
        """Named figures from [..., tallies], each linear in them."""

    def state_dict(self) -> dict[str, Any]: ...

    def load_state_dict(self, state: dict[str, Any]) -> None: ...

    def close(self) -> None: ...


class Rollout:
    """One cycle. Row `t` of each [T, envs] tensor is the transition `steps[t] -> steps[t + 1]`."""

    def __init__(self, steps: list[TimeStep], actions: list[Tensor]) -> None:
        self.steps = steps
        self.actions = torch.stack(actions)
        self.first = torch.stack([step.first for step in steps[:-1]])
        self.reward = torch.stack([step.reward for step in steps[1:]])
        self.terminated = torch.stack([step.terminated for step in steps[1:]])
        self.truncated = torch.stack([step.truncated for step in steps[1:]])
        self.valid = torch.stack([step.valid for step in steps[1:]])
        self.ended = self.terminated | self.truncated

    @cached_property
    def ends_ahead(self) -> Tensor:
        """How many episodes end at this transition or later in the cycle."""
        return self.ended.flip(0).cumsum(0).flip(0)

    @cached_property
    def observation(self) -> Observation:
        """What each action was chosen from."""
        seen = [step.observation for step in self.steps[:-1]]
        return {key: torch.stack([each[key] for each in seen]) for key in seen[0]}
