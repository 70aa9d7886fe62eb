"""The built-in encoders: each maps an observation to [envs, features]."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from algos.contracts import Observation, Shapes
from algos.fused import cnn as cnn_kernels
from algos.fused import mlp as mlp_kernels
from algos.fused.lanes import LANES
from algos.fused.sequence import Fused
from algos.parts.patches import FILTERS, Patches, float_type

Layer = TypeVar("Layer", nn.Linear, nn.Conv2d)
_WIDEST_FUSED = 256  # larger weights leave the cache, and need torch's blocked products


def orthogonal(layer: Layer, gain: float = math.sqrt(2)) -> Layer:
    nn.init.orthogonal_(layer.weight, gain)
    if layer.bias is not None:
        nn.init.zeros_(layer.bias)
    return layer


def _dense(inputs: int, outputs: int, normalised: bool = True) -> list[nn.Module]:
    norm = [nn.LayerNorm(outputs)] if normalised else []
    return [orthogonal(nn.Linear(inputs, outputs)), *norm, nn.ReLU(inplace=True)]


class _Mlp(Fused):
    kernels, input_type = mlp_kernels, torch.float32


def mlp(inputs: int, width: int = 128) -> nn.Module:
    """Two layers with layer norm."""
    layers = _Mlp(*_dense(inputs, width), *_dense(width, width))
    return layers if width % LANES or max(inputs, width) > _WIDEST_FUSED else layers.fuse((inputs,))


def one_layer(width: int, activation: type[nn.Module], inputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, width), activation())


class _ToFloat(nn.Module):
    def forward(self, frames: Tensor) -> Tensor:
        return frames.to(float_type(frames), memory_format=torch.channels_last).div_(255)


class _FlattenChannelsLast(nn.Module):
    def forward(self, features: Tensor) -> Tensor:
        return features.permute(0, 2, 3, 1).flatten(1)  # no copy


def _convolution(inputs: int, outputs: int, size: int, stride: int) -> list[nn.Module]:
    layer = orthogonal(nn.Conv2d(inputs, outputs, size, stride))
    layer.weight.data = layer.weight.data.contiguous(memory_format=torch.channels_last)
    return [layer, nn.ReLU(inplace=True)]


def _image_features(name: str, shape: tuple[int, ...], least: int, *layers: nn.Module) -> int:
    if min(shape[1:]) < least:
        raise ValueError(f"backbone {name!r} needs images of {least} pixels a side, not {shape}")
    return int(nn.Sequential(*layers)(torch.zeros(1, *shape, dtype=torch.uint8)).numel())


class _SmallCnn(Fused):
    kernels, input_type = cnn_kernels, torch.uint8


def small_cnn(shape: tuple[int, ...]) -> nn.Module:
    """16 4x4/4, 32 3x3/2, dense 128 with layer norm."""
    layers = [Patches(shape[0]), *_convolution(FILTERS, 32, 3, 2), _FlattenChannelsLast()]
    dense: list[Any] = _dense(_image_features("cnn", shape, 12, *layers), 128)
    dense[0].weight.data = dense[0].weight.data.T.contiguous().T  # too large to turn at each call
    return _SmallCnn(*layers, *dense).fuse(tuple(shape))


def nature_cnn(shape: tuple[int, ...]) -> nn.Module:
    """Mnih et al. (2015)."""
    layers = [
        _ToFloat(),
        *_convolution(shape[0], 32, 8, 4),
        *_convolution(32, 64, 4, 2),
        *_convolution(64, 64, 3, 1),
        _FlattenChannelsLast(),
    ]
    features = _image_features("nature", shape, 36, *layers)
    return nn.Sequential(*layers, *_dense(features, 512, normalised=False))


def flat_mlp(shape: tuple[int, ...]) -> nn.Module:
    return nn.Sequential(_ToFloat(), _FlattenChannelsLast(), mlp(math.prod(shape)))


class Encoder(nn.Module):
    """A network for each image and one MLP for all the vectors, side by side."""

    def __init__(
        self,
        for_image: Callable[[tuple[int, ...]], nn.Module],
        shapes: Shapes,
        for_vectors: Callable[[int], nn.Module] = mlp,
    ) -> None:
        super().__init__()
        self.image_keys = [key for key, shape in shapes.items() if len(shape) == 3]
        self.vector_keys = [key for key in shapes if key not in self.image_keys]
        self.images = nn.ModuleList(for_image(shapes[key]) for key in self.image_keys)
        values = sum(shapes[key][0] for key in self.vector_keys)
        self.vectors = for_vectors(values) if values else None

    def forward(self, observation: Observation) -> Tensor:
        pairs = zip(self.image_keys, self.images, strict=True)
        features = [network(observation[key]) for key, network in pairs]
        if self.vectors is not None:
            features.append(self.vectors(_join([observation[key] for key in self.vector_keys])))
        return _join(features)


def _join(parts: list[Tensor]) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(parts, dim=1)


def _suited_to(shape: tuple[int, ...]) -> nn.Module:
    return small_cnn(shape) if min(shape[1:]) >= 16 else flat_mlp(shape)


ENCODERS: dict[str, Callable[[Shapes], nn.Module]] = {
    "auto": partial(Encoder, _suited_to),
    "mlp": partial(Encoder, flat_mlp),
    "cnn": partial(Encoder, small_cnn),
    "nature": partial(Encoder, nature_cnn),
    "sigmoid": partial(Encoder, _suited_to, for_vectors=partial(one_layer, 80, nn.Sigmoid)),
    "tanh": partial(Encoder, _suited_to, for_vectors=partial(one_layer, 32, nn.Tanh)),
}
