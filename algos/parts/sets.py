"""A set encoder (Qi et al. 2017): one small network for every member, and then the maximum.

No weight depends on how many members there are, or on their order.
"""

import math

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
        self._places = {
            role: [place for place, each in enumerate(roles) if each == role]
            for role in ("angle", "distance", "speed", "level")
        }

    def forward(self, members: Tensor) -> Tensor:
        values = members.permute(2, 0, 1).contiguous()  # so that each operation vectorises
        angles, distances, speeds, levels = (
            [values[place] for place in places] for places in self._places.values()
        )
        present = values.abs().amax(dim=0).sign()
        turned = torch.stack(angles) * math.pi
        sines, cosines = turned.sin(), turned.cos() * present
        nearness = [(distance * -_NEARNESS).exp() for distance in distances]
        sizes = torch.stack([present, *distances, *nearness, *(v * _SPEED_GAIN for v in speeds)])
        resolved = torch.stack([present, sines[0], cosines[0]])[:, None] * sizes
        rest = [sines[1:], cosines[1:], *(level[None] for level in levels)]
        return torch.cat([resolved.flatten(0, 1), *rest]).permute(1, 2, 0)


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
