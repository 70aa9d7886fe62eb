"""A set encoder (Qi et al. 2017): one small network for every member, and then the maximum.

No weight depends on how many members there are, or on their order.
"""

import math
from typing import Any

import torch
from torch import Tensor, nn

from algos.contracts import Members
from algos.fused import sets as kernels
from algos.fused.sequence import Fused
from algos.parts.layers import dense, orthogonal

_UNITS = 32
_NEARNESS = 6.0  # it falls by a factor of e over a sixth of the greatest distance
_SPEED_GAIN = 3.0  # most speeds are small, and they matter most


class Features(nn.Module):
    """[envs, count, values] to [envs, count, features], with zeros for a member that is absent.

    Angles become sines and cosines. Distances and speeds also come multiplied by those of the
    first angle, which resolves them into ahead and aside.
    """

    def __init__(self, roles: tuple[str, ...]) -> None:
        super().__init__()
        (bearing, *angles), distances, speeds, levels = (
            [place for place, each in enumerate(roles) if each == role]
            for role in ("angle", "distance", "speed", "level")
        )
        # Each row is a place, a gain and a shift, so that one operation scales them all.
        pi, right_angle = math.pi, math.pi / 2
        waves = [(0, 0, right_angle), (bearing, pi, 0), (bearing, pi, right_angle)]
        waves += [(place, pi, shift) for shift in (0, right_angle) for place in angles]
        groups: list[Any] = [
            waves,
            [(0, 0, 1), *((place, 1, 0) for place in distances)],
            [(place, -_NEARNESS, 0) for place in distances],
            [(place, _SPEED_GAIN, 0) for place in speeds],
            [(place, 1, 0) for place in levels],
        ]
        self._counts = list(map(len, groups))
        places, *scaling = torch.tensor([row for rows in groups for row in rows]).T.contiguous()
        self.places = nn.Buffer(places.long(), persistent=False)
        self.scaling = nn.Buffer(torch.stack(scaling)[..., None, None], persistent=False)

    def forward(self, members: Tensor) -> Tensor:
        values = members.permute(2, 0, 1).contiguous()  # so that each operation vectorises
        gains, shifts = self.scaling
        rows = torch.addcmul(shifts, gains, values.index_select(0, self.places))
        angles, distances, exponents, speeds, levels = rows.split_with_sizes(self._counts)
        waves = angles.sin() * values.any(dim=0)
        resolved = waves[:3, None] * torch.cat([distances, exponents.exp(), speeds])
        return torch.cat([resolved.flatten(0, 1), waves[3:], levels]).permute(1, 2, 0)


class _Largest(nn.Module):
    def forward(self, members: Tensor) -> Tensor:
        return members.amax(dim=1)


class _Pooled(Fused):
    kernels, input_type, input_axes = kernels, torch.float32, 3


def pooled(features: int) -> nn.Module:
    """With no biases, an absent member gives zeros, which never raise the maximum."""
    first, second = (orthogonal(nn.Linear(n, _UNITS, bias=False)) for n in (features, _UNITS))
    return _Pooled(first, nn.ReLU(), second, nn.ReLU(), _Largest()).fuse((features,))


class SetEncoder(nn.Module):
    """Reads a vector that holds each kind's members in turn, and then values of its own."""

    def __init__(
        self, kinds: tuple[Members, ...], size: int, width: int = 128, depth: int = 1
    ) -> None:
        super().__init__()
        self._shapes = [(kind["count"], len(kind["roles"])) for kind in kinds]
        self._sizes = [count * values for count, values in self._shapes]
        own = size - sum(self._sizes)
        self._sizes.append(own)
        self.features = nn.ModuleList(Features(kind["roles"]) for kind in kinds)
        blanks = [torch.zeros(1, 1, values) for _, values in self._shapes]
        counts = [each(blank).shape[-1] for each, blank in zip(self.features, blanks, strict=True)]
        self.kinds = nn.ModuleList(map(pooled, counts))
        self.joined = nn.Sequential(*dense(len(kinds) * _UNITS + own, width, depth))

    def forward(self, vector: Tensor) -> Tensor:
        *sets, own = vector.split_with_sizes(self._sizes, dim=1)
        found = []
        for values, (count, size), features, network in zip(
            sets, self._shapes, self.features, self.kinds, strict=True
        ):
            members = values if count else nn.functional.pad(own[:, :0], (0, size))
            found.append(network(features(members.unflatten(1, (-1, size)))))
        return self.joined(torch.cat([*found, own], dim=1))
