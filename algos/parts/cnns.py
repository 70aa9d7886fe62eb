"""Networks for images from 0 to 255, of any size.

Strides would drop what is left over at the bottom and right, so black is added there until
nothing is.
"""

import math
from typing import Any

import torch
from torch import Tensor, nn

from algos.fused import cnn as kernels
from algos.fused.lanes import LANES
from algos.fused.sequence import Fused
from algos.parts.layers import dense, orthogonal
from algos.parts.patches import FILTERS, Patches, float_type, padded

Shape = tuple[int, ...]


class ToFloat(nn.Module):
    def __init__(self, size: Shape) -> None:
        super().__init__()
        self.size = size

    def forward(self, frames: Tensor) -> Tensor:
        frames = padded(frames, self.size)
        return frames.to(float_type(frames), memory_format=torch.channels_last, copy=True).div_(255)


class Flatten(nn.Module):
    """Rows, then columns, then channels, of places that see `field` pixels at this `stride`."""

    def __init__(self, sides: Shape, channels: int, field: int = 1, stride: int = 1) -> None:
        super().__init__()
        steps = [(side - field) / stride for side in sides]
        self.shape = (*(max(math.ceil(each), 0) + 1 for each in steps), channels)
        self.whole_places = (*(math.floor(each) + 1 for each in steps), channels)  # see no padding
        self.padded_size = tuple(field + (count - 1) * stride for count in self.shape[:2])
        self.features = math.prod(self.shape)

    def forward(self, features: Tensor) -> Tensor:
        return features.permute(0, 2, 3, 1).flatten(1)  # no copy


def _convolution(inputs: int, outputs: int, size: int, stride: int, padding: int = 0) -> nn.Module:
    layer = orthogonal(nn.Conv2d(inputs, outputs, size, stride, padding))
    layer.weight.data = layer.weight.data.contiguous(memory_format=torch.channels_last)
    return layer


class _SmallCnn(Fused):
    kernels, input_type, input_axes = kernels, torch.uint8, 4


def small_cnn(shape: Shape, width: int = 128, depth: int = 1) -> nn.Module:
    """16 4x4/4, 32 3x3/2, dense with layer norm."""
    flatten = Flatten(shape[1:], 32, field=12, stride=8)
    layers: list[Any] = [
        Patches(shape[0], flatten.padded_size),
        *(_convolution(FILTERS, 32, 3, 2), nn.ReLU(inplace=True)),
        flatten,
        *dense(flatten.features, width),
    ]
    layers[4].weight.data = layers[4].weight.data.T.contiguous().T  # too large to turn each call
    network = _SmallCnn(*layers)
    if width % LANES == 0:
        network.fuse(tuple(shape))
    return nn.Sequential(network, *dense(width, width, depth - 1)) if depth > 1 else network


def grid_cnn(shape: Shape, width: int = 128, depth: int = 1) -> nn.Module:
    """16 3x3/1, dense with layer norm: every cell of a board counts (Young and Tian 2019)."""
    padding = int(min(shape[1:]) < 7)
    flatten = Flatten(shape[1:], 16, field=3 - 2 * padding)
    return nn.Sequential(
        ToFloat(shape[1:]),
        *(_convolution(shape[0], 16, 3, 1, padding), nn.ReLU(inplace=True)),
        flatten,
        *dense(flatten.features, width, depth),
    )


def nature_cnn(shape: Shape, width: int = 512, depth: int = 1) -> nn.Module:
    """Mnih et al. (2015)."""
    flatten = Flatten(shape[1:], 64, field=36, stride=8)
    return nn.Sequential(
        ToFloat(flatten.padded_size),
        *(_convolution(shape[0], 32, 8, 4), nn.ReLU(inplace=True)),
        *(_convolution(32, 64, 4, 2), nn.ReLU(inplace=True)),
        *(_convolution(64, 64, 3, 1), nn.ReLU(inplace=True)),
        flatten,
        *dense(flatten.features, width, depth, normalised=False),
    )


class _Residual(nn.Sequential):
    def __init__(self, channels: int) -> None:
        first, second = (_convolution(channels, channels, 3, 1, 1) for _ in range(2))
        super().__init__(nn.ReLU(), first, nn.ReLU(inplace=True), second)

    def forward(self, features: Tensor) -> Tensor:
        return features + super().forward(features)


def impala_cnn(shape: Shape, width: int = 256, depth: int = 1) -> nn.Module:
    """The deep network of Espeholt et al. (2018), with layer norm in its dense layers."""
    layers: list[nn.Module] = [ToFloat(shape[1:])]
    for inputs, outputs in [(shape[0], 16), (16, 32), (32, 32)]:
        layers += [_convolution(inputs, outputs, 3, 1, 1), nn.MaxPool2d(3, 2, padding=1)]
        layers += [_Residual(outputs), _Residual(outputs)]
    flatten = Flatten(shape[1:], 32, field=8, stride=8)
    return nn.Sequential(*layers, nn.ReLU(), flatten, *dense(flatten.features, width, depth))
