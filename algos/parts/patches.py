"""The small CNN's first layer: 16 filters of 4x4 with stride 4, and a ReLU, on uint8 frames.

With so few input channels `Conv2d` is slow. The patches do not overlap, so one product does it.
"""

import torch
from torch import Tensor, nn

FILTERS = 16


class Patches(nn.Module):
    """Equal to `relu(conv2d(frames / 255))` on frames padded to `size`; channels-last."""

    def __init__(self, channels: int, size: tuple[int, ...]) -> None:
        super().__init__()
        self.size = size
        weight = nn.init.orthogonal_(torch.empty(channels * 16, FILTERS), gain=2**0.5)
        self.weight = nn.Parameter(weight)  # rows run over channel, y and x
        self.bias = nn.Parameter(torch.zeros(FILTERS))

    def forward(self, frames: Tensor) -> Tensor:
        patches = cut_up(padded(frames, self.size)).to(float_type(frames))
        features = nn.functional.linear(patches, self.weight.T / 255, self.bias)
        return features.relu_().permute(0, 3, 1, 2)


def padded(frames: Tensor, size: tuple[int, ...]) -> Tensor:
    """With black added at the bottom and right."""
    below, beside = size[0] - frames.shape[2], size[1] - frames.shape[3]
    return nn.functional.pad(frames, (0, beside, 0, below)) if below or beside else frames


def cut_up(frames: Tensor) -> Tensor:
    """[envs, rows, columns, a patch's bytes]. Four bytes move as one word, which is quicker."""
    if frames.is_floating_point() or torch.compiler.is_exporting():  # ONNX has no such view
        return (
            frames.unflatten(3, (-1, 4)).unflatten(2, (-1, 4)).permute(0, 2, 4, 1, 3, 5).flatten(3)
        )
    words = frames.contiguous().view(torch.int32).unflatten(2, (-1, 4))
    return words.permute(0, 2, 4, 1, 3).contiguous().view(torch.uint8).flatten(3)


def float_type(tensor: Tensor) -> torch.dtype:
    return (
        torch.bfloat16
        if torch.is_autocast_enabled("cpu" if tensor.is_cpu else "cuda")
        else torch.float32
    )
