"""The built-in encoders: each maps an observation to [envs, features]."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from pydantic import BaseModel, ConfigDict, Field
from torch import Tensor, nn

from algos.contracts import EnvSpec, Observation, Shapes
from algos.parts.background import Background
from algos.parts.cnns import Flatten, Shape, ToFloat, grid_cnn, impala_cnn, nature_cnn, small_cnn
from algos.parts.layers import dense
from algos.parts.sets import SetEncoder
from algos.parts.steady import Steady

_LARGEST_BOARD = 21  # cells a side


class NetworkSettings(BaseModel):
    """The shape of a built-in backbone."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)

    width: int = Field(default=0, ge=0, le=8192)
    """Units in each dense layer; 0 for the backbone's own number."""
    depth: int = Field(default=0, ge=0, le=32)
    """Dense layers; 0 for the backbone's own number."""
    sets: bool = True
    """Read a set of like things with the set encoder, not the MLP."""
    steady: bool = True
    """Take a camera's turning out of stacked frames before a CNN reads them."""
    background: bool = False
    """Take what stays still out of images of bytes before a CNN reads them."""
    grids: bool = True
    """Let `auto` read boards with the grid CNN; if not, those under 16 a side get the MLP."""


def mlp(inputs: int, width: int = 128, depth: int = 2) -> nn.Module:
    layers: list[Any] = dense(inputs, width, depth)
    nn.init.normal_(layers[0].bias, std=0.1)  # or an input of zeros would leave every unit dead
    return nn.Sequential(*layers)


def _plain(activation: type[nn.Module], inputs: int, width: int, depth: int = 1) -> nn.Module:
    sizes = [inputs, *[width] * (depth - 1)]
    return nn.Sequential(*(each for n in sizes for each in (nn.Linear(n, width), activation())))


def _flat_mlp(shape: Shape, **sizes: int) -> nn.Module:
    return nn.Sequential(
        ToFloat(shape[1:]), Flatten(shape[1:], shape[0]), mlp(math.prod(shape), **sizes)
    )


def _suited_to(shape: Shape, settings: NetworkSettings, spec: EnvSpec | None) -> Any:
    is_tiny = min(shape[1:]) < 16
    if not settings.grids:
        return _flat_mlp if is_tiny else small_cnn
    is_board = max(shape[1:]) <= _LARGEST_BOARD and not (spec and spec.frame_stack > 1)
    return grid_cnn if is_tiny or is_board else small_cnn


class Encoder(nn.Module):
    """A network for each image, one for each set, and one for all other vectors, side by side.

    Without a `spec` it knows of no set, and of no camera that turns.
    """

    def __init__(
        self,
        for_image: Callable[..., nn.Module] | None,
        for_vectors: Callable[..., nn.Module] | None,
        shapes: Shapes,
        settings: NetworkSettings = NetworkSettings(),  # noqa: B008 (frozen)
        spec: EnvSpec | None = None,
    ) -> None:
        super().__init__()
        sizes = {key: value for key, value in settings if key in ("width", "depth") and value}
        sets = spec.sets if spec and settings.sets and for_vectors is None else {}
        self.image_keys = [key for key, shape in shapes.items() if len(shape) == 3]
        self.set_keys = [key for key in shapes if key in sets]
        self.vector_keys = [key for key in shapes if key not in self.image_keys + self.set_keys]
        makers = {k: for_image or _suited_to(shapes[k], settings, spec) for k in self.image_keys}
        self.images = nn.ModuleList(make(shapes[key], **sizes) for key, make in makers.items())
        self.readers = {key: make.__name__.strip("_") for key, make in makers.items()}
        self.readers |= dict.fromkeys(self.set_keys, "set_encoder")
        self.readers |= dict.fromkeys(self.vector_keys, "mlp")
        self.steadiers = nn.ModuleList(
            Steady(shapes[key], spec.frame_stack, spec.turn)
            if spec and settings.steady and spec.turn and spec.frame_stack > 1
            else nn.Identity()
            for key in self.image_keys
        )
        floats = spec.types if spec else {}
        self.backgrounds = nn.ModuleList(
            Background(key, shapes[key])
            if settings.background and key not in floats
            else nn.Identity()
            for key in self.image_keys
        )
        self.sets = nn.ModuleList(
            SetEncoder(sets[key], shapes[key][0], **sizes) for key in self.set_keys
        )
        values = sum(shapes[key][0] for key in self.vector_keys)
        self.vectors = (for_vectors or mlp)(values, **sizes) if values else None

    def forward(self, observation: Observation) -> Tensor:
        images = zip(self.image_keys, self.backgrounds, self.steadiers, self.images, strict=True)
        features = [read(steady(clear(observation[key]))) for key, clear, steady, read in images]
        sets = zip(self.set_keys, self.sets, strict=True)
        features += [network(observation[key]) for key, network in sets]
        if self.vectors is not None:
            features.append(self.vectors(_join([observation[key] for key in self.vector_keys])))
        return _join(features)


def _join(parts: list[Tensor]) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(parts, dim=1)


FOR_IMAGES = ("cnn", "grid", "nature", "impala")
ENCODERS: dict[str, Callable[..., nn.Module]] = {
    "auto": partial(Encoder, None, None),
    "mlp": partial(Encoder, _flat_mlp, mlp),
    "cnn": partial(Encoder, small_cnn, None),
    "grid": partial(Encoder, grid_cnn, None),
    "nature": partial(Encoder, nature_cnn, None),
    "impala": partial(Encoder, impala_cnn, None),
    "sigmoid": partial(Encoder, None, partial(_plain, nn.Sigmoid, width=80)),
    "tanh": partial(Encoder, None, partial(_plain, nn.Tanh, width=32)),
}
