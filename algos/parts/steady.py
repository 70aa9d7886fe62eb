"""Takes a camera's turning out of a stack of frames, from the pixels alone.

A CNN sees motion by comparing nearby pixels. When the camera turns, everything jumps further than
its filters reach, and two frames tell it no more than one.
"""

import torch
from torch import Tensor, nn

from algos.fused import steady as kernels
from algos.fused.sequence import may_use_kernels
from algos.fused.steady import WHOLE

_PROBES = 300  # pixels on which a match is judged
_BORDER = 2


class Steady(nn.Module):
    """Turns each earlier frame about its centre, by 0 or ±`turn` radians, to best match the next.

    Blends are in 1024ths, which float32 sums exactly, so the kernel gives just the same.
    """

    fused = True

    def __init__(self, shape: tuple[int, ...], frames: int, turn: float) -> None:
        super().__init__()
        channels, height, width = shape
        self._frames, self._channels = frames, channels // frames
        centre = complex(width - 1, height - 1) / 2
        places = (torch.arange(width) + 1j * torch.arange(height)[:, None]).flatten() - centre
        rotations = (1j * torch.tensor([0, turn, -turn])).exp()
        # Only a disc stays in view through every turn. What is drawn at the edges stays out of it.
        radius = min(height, width) / 2 - _BORDER
        disc = [
            at
            for at in range(height * width)
            if abs(complex(*divmod(at, width)[::-1]) - centre) < radius
        ]
        self.disc = nn.Buffer(torch.tensor(disc, dtype=torch.int32), persistent=False)
        sources = places[disc] * rotations[:, None] + centre  # [turns, pixels]

        # Each pixel is a blend of four, of which `corners` has the top left.
        across, down = sources.real.frac(), sources.imag.frac()
        blend = torch.stack([y * x for y in (1 - down, down) for x in (1 - across, across)], dim=-1)
        self.corners = nn.Buffer(sources.imag.int() * width + sources.real.int(), persistent=False)
        self.weights = nn.Buffer((blend * WHOLE).round().int(), persistent=False)

        # The same for every pixel of a frame, as tensors need it. Without a turn, each is itself.
        every = torch.arange(height * width).repeat(3, 4, 1)
        every[1:, :, disc] = self.corners[1:, None] + torch.tensor([[0, 1, width, width + 1]]).T
        blends = torch.zeros(every.shape)
        blends[0, 0], blends[1:, :, disc] = 1, self.weights[1:].mT / WHOLE
        self.sources = nn.Buffer(every.flatten(1), persistent=False)
        self.blends = nn.Buffer(blends, persistent=False)

        nearest = sources.imag.round().long() * width + sources.real.round().long()
        self.probes = nn.Buffer(
            nearest[:, :: len(disc) // _PROBES + 1].contiguous(), persistent=False
        )

    def forward(self, stack: Tensor) -> Tensor:
        frames = stack.reshape(-1, self._frames, self._channels, stack.shape[2] * stack.shape[3])
        if self.fused and may_use_kernels(stack):
            tables = (each.numpy() for each in (self.probes, self.disc, self.corners, self.weights))
            steadied = kernels.steadied(frames.contiguous().numpy(), stack.shape[3], tuple(tables))
            return torch.from_numpy(steadied).view(stack.shape)
        earlier = frames[:, :1]
        for age in range(1, self._frames):
            turns = self._best_turns(frames[:, age - 1], frames[:, age])
            earlier = torch.cat([self._turned(earlier, turns), frames[:, age : age + 1]], dim=1)
        return earlier.view(stack.shape)

    def _best_turns(self, before: Tensor, after: Tensor) -> Tensor:
        gaps = before[:, :, self.probes].int() - after[:, :, self.probes[:1]]
        return gaps.abs().sum(dim=(1, 3)).argmin(dim=1)

    def _turned(self, frames: Tensor, turns: Tensor) -> Tensor:
        sources = self.sources[turns][:, None, None].expand(*frames.shape[:3], -1)
        parts = frames.gather(3, sources).unflatten(3, (4, -1)) * self.blends[turns][:, None, None]
        return (parts.sum(dim=3) + 0.5).clamp(max=255).to(torch.uint8)
