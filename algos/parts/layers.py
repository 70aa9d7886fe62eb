"""Small pieces that the built-in networks share."""

import math
from typing import TypeVar

from torch import nn

Layer = TypeVar("Layer", nn.Linear, nn.Conv2d)


def orthogonal(layer: Layer, gain: float = math.sqrt(2)) -> Layer:
    nn.init.orthogonal_(layer.weight, gain)
    if layer.bias is not None:
        nn.init.zeros_(layer.bias)
    return layer


def dense(inputs: int, width: int, depth: int = 1, normalised: bool = True) -> list[nn.Module]:
    layers: list[nn.Module] = []
    for size in [inputs, *[width] * depth][:depth]:
        norm = [nn.LayerNorm(width)] if normalised else []
        layers += [orthogonal(nn.Linear(size, width)), *norm, nn.ReLU(inplace=True)]
    return layers
