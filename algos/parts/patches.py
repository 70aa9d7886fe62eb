"""The small CNN's first layer: 16 filters of 4x4 with stride 4, and a ReLU, on uint8 frames.

With so few input channels `Conv2d` is slow. The patches do not overlap, so one product does it.
"""

import torch
from torch import Tensor, nn

FILTERS = 16


class Patches(nn.Module):
    """Equal to `relu(conv2d(frames / 255))`, laid out channels-last."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        weight = nn.init.orthogonal_(torch.empty(channels * 16, FILTERS), gain=2**0.5)
        self.weight = nn.Parameter(weight)  # rows run over channel, y and x
        self.bias = nn.Parameter(torch.zeros(FILTERS))

    def forward(self, frames: Tensor) -> Tensor:
        patches = cut_up(frames).to(float_type(frames))
        features = nn.functional.linear(patches, self.weight.T / 255, self.bias)
        return features.relu_().permute(0, 3, 1, 2)


def cut_up(frames: Tensor) -> Tensor:
    """[envs, rows, columns, a patch's bytes]. Four bytes move as one word, which is quicker."""
    if frames.shape[2] % 4 or frames.shape[3] % 4:
        frames = frames[:, :, : frames.shape[2] // 4 * 4, : frames.shape[3] // 4 * 4]
    if torch.compiler.is_exporting():  # ONNX cannot read bytes as words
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
