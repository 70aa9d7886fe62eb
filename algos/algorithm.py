"""What an algorithm is: its settings, how it acts and how it learns."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal, TypeAlias

from pydantic import BaseModel, ConfigDict, Field
from torch import Tensor, nn

from algos.contracts import UNSEEN_MASK, ActionKind, EnvSpec, Observation, Rollout, Shapes, TimeStep
from algos.parts.backbones import Backbone
from algos.parts.saving import unregistered

Metrics: TypeAlias = dict[str, Tensor]  # scalars by TensorBoard tag
_MOST_OF_MEMORY = 0.7  # for any one thing

Fraction = Annotated[float, Field(ge=0, le=1)]
Decay = Annotated[float, Field(ge=0, lt=1)]
# The upper bounds keep products of a few settings inside float32 and int64.
Positive = Annotated[float, Field(gt=0, le=1e12)]
NonNegative = Annotated[float, Field(ge=0, le=1e12)]
Count = Annotated[int, Field(ge=1, le=10**12)]
Size = Annotated[int, Field(ge=0, le=10**12)]
Units = Annotated[int, Field(ge=0, le=4096)]  # of a layer


class Settings(BaseModel):
    """Subclass with typed fields and defaults. A string under a field is its help text."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )

    cycle: Count = 8
    """Decisions in each env between calls of `learn`."""
    gamma: Fraction = 0.97
    """Discount for each decision."""
    reward_scale: NonNegative = 1.0
    """The learner's rewards are multiplied by this. With 0, the scale follows the env's, so that
    the largest discounted return is 10. Reported returns are the env's own."""
    reward_clip: NonNegative = 0.0
    """The learner's rewards are first clipped to plus or minus this; 0 for no clipping."""
    learning_rate: Positive = 1e-3
    final_learning_rate: Fraction = 0.05
    """The share of `learning_rate` left after a linear decay. An extended run goes on with it."""
    warm_up: Fraction = 0.01
    """The share of training over which the learning rate rises from zero."""
    max_gradient_norm: Positive = 1.0
    optimiser: Literal["adam", "muon"] = "adam"
    """Muon takes the hidden matrices, and leaves the other weights to Adam."""
    adam_beta1: Decay = 0.9
    adam_beta2: Decay = 0.99
    adam_epsilon: Positive = 1e-8
    muon_rate: Positive = 10.0
    """Muon's learning rate, as a multiple of `learning_rate`."""
    muon_momentum: Decay = 0.9


@dataclass(frozen=True)
class Setup:
    """What the run gives an algorithm."""

    spec: EnvSpec
    progress: Tensor
    """A scalar that the loop raises from 0 to 1, in place; build schedules on it."""
    encoder: Callable[[Shapes], nn.Module]
    bfloat16: bool = False
    normalise: bool = False
    memory: float = math.inf
    """Bytes that the device has."""
    fused: bool = True
    """Whether CPU kernels may stand in for torch's operations."""

    def reserve(self, name: str, count: int, bytes_each: float) -> None:
        """Refuse a setting whose `count` things would not fit, before they are allocated."""
        if count > (most := self.memory * _MOST_OF_MEMORY / bytes_each):
            raise ValueError(
                f"{name} = {count:,} needs {count * bytes_each / 1e9:,.1f} GB of the "
                f"{self.memory / 1e9:,.1f} GB here; at most {int(most):,} would fit"
            )

    def shapes(self, *keys: str) -> Shapes:
        """Of these parts of the observation, which must be there, or of all."""
        if missing := [key for key in keys if key not in self.spec.shapes]:
            raise ValueError(
                f"this algorithm needs the observation {missing[0]!r}, "
                f"and the env gives {', '.join(self.spec.shapes)}"
            )
        seen = keys or [key for key in self.spec.shapes if key != UNSEEN_MASK]
        return {key: self.spec.shapes[key] for key in seen}

    def backbone(self, *keys: str) -> Backbone:
        """A new copy of the run's backbone, on these parts of the observation or on all."""
        shapes = self.shapes(*keys)
        options = self.bfloat16, self.normalise, self.fused, self.spec.types
        return Backbone(self.encoder(shapes), shapes, *options)


class Policy(nn.Module):
    """A pure function from what is seen to what is done; evaluation uses nothing else."""

    state_size: int = 0
    """Values of memory for each env."""
    noise_shape: tuple[int, ...] = ()
    """Of each env's noise; by default, one number."""

    def forward(
        self, observation: Observation, state: Tensor, first: Tensor, noise: Any
    ) -> tuple[Tensor, Tensor]:
        """Return actions and the next state.

        `state` is [envs, state_size], to be forgotten where `first`. `noise` is
        [envs, *noise_shape], uniform on [0, 1), and the only source of chance. It is None
        when the likeliest actions are wanted.
        """
        raise NotImplementedError

    def outputs(self, observation: Observation, state: Tensor, first: Tensor) -> dict[str, Tensor]:
        """Optional: what it makes of an observation, by name, for people to look at."""
        raise NotImplementedError(f"{type(self).__name__} defines no `outputs`")


class Algorithm(nn.Module):
    """The loop calls `act` and `observe` for `settings.cycle` steps, then `learn`.

    Keep all that outlasts a cycle in buffers or in things with a `state_dict`, such as modules,
    optimisers and schedulers, and update it in place. Resuming and CUDA graphs then need no code.
    """

    Settings: type[Settings] = Settings
    family: ClassVar[str] = ""
    """Its members share the presets of this name."""
    capturable: ClassVar[bool] = False
    """A cycle has fixed shapes and never reads a tensor's value."""
    action_kinds: ClassVar[tuple[ActionKind, ...]] = ("discrete",)
    policy: Policy

    def __init__(self, settings: Any, setup: Setup) -> None:
        super().__init__()
        self.settings = settings
        self.setup = setup

    def act(self, step: TimeStep) -> Tensor:
        """Choose actions like `spec.blank_actions`. Gradients are on unless this turns them off."""
        raise NotImplementedError

    def observe(self, step: TimeStep, actions: Tensor, following: TimeStep) -> None:
        """See one transition as it happens."""

    def learn(self, rollout: Rollout) -> Metrics:
        raise NotImplementedError

    def rescale(self, ratio: Tensor) -> None:
        """With `reward_scale=0`, multiply any rewards or returns that are kept by this, in place.

        The loop calls it before `learn`, on this and on each part that has it, as `Replay` does.
        """

    def get_extra_state(self) -> dict[str, Any]:
        return {name: part.state_dict() for name, part in unregistered(self)}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        for name, part in unregistered(self):
            if name in state:  # format 2 saved only optimisers that were attributes
                part.load_state_dict(state[name])
