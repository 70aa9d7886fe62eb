"""Takes a fixed camera's background out of its frames."""

import torch
from torch import Tensor, nn

from algos.parts import ranks

_SETTLED_AFTER = 10_000  # decisions, by when a game has left its opening screen
_SAMPLES = 8


class Background(nn.Module):
    """Gives each pixel's distance from its usual shade, so that whatever stays still is black.

    On a plain grey screen, a third of a first layer's filters would never fire. The fused CNN
    also skips black. As with a `Normaliser`, only the loop calls `update`.
    """

    def __init__(self, key: str, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.key = key
        self.count = nn.Buffer(torch.zeros((), dtype=torch.int64))
        self.usual = nn.Buffer(torch.zeros(shape, dtype=torch.uint8))

    def forward(self, frames: Tensor) -> Tensor:
        return torch.maximum(frames, self.usual).sub_(torch.minimum(frames, self.usual))

    def update(self, frames: Tensor) -> None:
        """Follows the median of the latest frames at first, and then stays as it is."""
        median = frames[:: max(len(frames) // _SAMPLES, 1)].median(0).values.float()
        ranks.average(median)
        self.usual.copy_(self.usual.where(self.count >= _SETTLED_AFTER, median.round()))
        self.count.add_(len(frames) * ranks.count())
