"""The lowest and highest discounted return that training has met."""

import math

import torch
from torch import Tensor, nn

from algos.contracts import EnvSpec, Rollout
from algos.parts import ranks
from algos.parts.losses import discounted_sums

_HORIZONS = 5  # after this many times 1 / (1 - gamma), under 1% of a return is still to come
_LONGEST = 10_000


class ReturnRange(nn.Module):
    """Sums real rewards onwards from every decision, so no learned value can inflate it.

    Values bootstrap at a time limit, so there the sums go on into the next episode.
    """

    def __init__(self, spec: EnvSpec, gamma: float) -> None:
        super().__init__()
        self._gamma = gamma
        length = min(_HORIZONS / (1 - gamma) if gamma < 1 else spec.longest_episode, _LONGEST)
        self.sums = nn.Buffer(torch.zeros(math.ceil(length), spec.envs))  # oldest first
        self.discounts = nn.Buffer(torch.zeros_like(self.sums))  # of each sum's next reward
        self.extents = nn.Buffer(torch.zeros(2))  # below 0 and above it

    def rescale(self, ratio: Tensor) -> None:
        self.sums.mul_(ratio)
        self.extents.mul_(ratio)

    def add(self, rollout: Rollout) -> tuple[Tensor, Tensor]:
        """Returns the bounds so far, which include 0."""
        discounts = torch.where(rollout.valid, self._gamma * ~rollout.terminated, 1)
        fresh = discounted_sums(rollout.reward * rollout.valid, discounts)
        onwards = discounts.flip(0).cumprod(0).flip(0)
        sums = torch.cat([torch.addcmul(self.sums, self.discounts, fresh[0]), fresh])
        self.discounts.copy_(torch.cat([self.discounts * onwards[0], onwards])[len(fresh) :])
        self.sums.copy_(sums[len(fresh) :])
        self.extents.clamp_(min=ranks.largest(torch.stack([-sums.min(), sums.max()])))
        return -self.extents[0], self.extents[1]
