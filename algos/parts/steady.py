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

    The arithmetic is in integers, so the kernel gives exactly what the tensor code does.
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

        nearest = sources.imag.round().int() * width + sources.real.round().int()
        self.probes = nn.Buffer(
            nearest[:, :: len(disc) // _PROBES + 1].contiguous(), persistent=False
        )

    def forward(self, stack: Tensor) -> Tensor:
        frames = stack.reshape(-1, self._frames, self._channels, stack.shape[2] * stack.shape[3])
        if self.fused and may_use_kernels(stack):
            tables = (each.numpy() for each in (self.probes, self.disc, self.corners, self.weights))
            steadied = kernels.steadied(frames.contiguous().numpy(), stack.shape[3], tuple(tables))
            return torch.from_numpy(steadied).view(stack.shape)
        earlier = frames[:, :0]
        for age in range(self._frames - 1):
            earlier = torch.cat([earlier, frames[:, age : age + 1]], dim=1)
            turns = self._best_turns(frames[:, age], frames[:, age + 1])
            earlier = self._turned(earlier, turns, stack.shape[3])
        return torch.cat([earlier, frames[:, -1:]], dim=1).view(stack.shape)

    def _best_turns(self, before: Tensor, after: Tensor) -> Tensor:
        probes = self.probes.long()  # as ONNX needs
        gaps = before[:, :, probes].int() - after[:, :, probes[:1]].int()
        return gaps.abs().sum(dim=(1, 3)).argmin(dim=1)

    def _turned(self, frames: Tensor, turns: Tensor, width: int) -> Tensor:
        corners = self.corners[turns].long()[:, None, None].expand(*frames.shape[:3], -1)
        weights = self.weights[turns][:, None, None].unbind(-1)
        parts = zip((0, 1, width, width + 1), weights, strict=True)
        total = torch.stack([frames.gather(3, corners + shift) * each for shift, each in parts])
        blended = ((total.sum(dim=0) + WHOLE // 2) // WHOLE).clamp(max=255).to(torch.uint8)
        turned = torch.zeros_like(frames).scatter(3, self.disc.long().expand_as(blended), blended)
        return turned.where(turns[:, None, None, None] > 0, frames)
