"""The small CNN's first layer: 16 filters of 4x4 with stride 4, and a ReLU, on uint8 frames.

With so few input channels `Conv2d` is slow, and turning the frames into floats is slower still.
A GPU does it as one matrix product. A CPU reads the bytes directly and skips the black ones.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from algos.parts import patch_kernels
from algos.parts.patch_kernels import FILTERS, FRAMES_PER_SUM


class Patches(nn.Module):
    """Equal to `relu(conv2d(frames / 255))`, laid out channels-last."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        weight = nn.init.orthogonal_(torch.empty(channels * 16, FILTERS), gain=2**0.5)
        self.weight = nn.Parameter(weight)  # rows run over channel, y and x
        self.bias = nn.Parameter(torch.zeros(FILTERS))

    def forward(self, frames: Tensor) -> Tensor:
        if frames.shape[2] % 4 or frames.shape[3] % 4:
            frames = frames[:, :, : frames.shape[2] // 4 * 4, : frames.shape[3] // 4 * 4]
        traced = torch._C._are_functorch_transforms_active() or torch.compiler.is_compiling()
        compute = _as_product if traced or not frames.is_cpu else _Sparse.apply
        return compute(frames.contiguous(), self.weight, self.bias).permute(0, 3, 1, 2)


def _as_product(frames: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    envs, channels, height, width = frames.shape
    words = frames.view(torch.int32).view(envs, channels, height // 4, 4, width // 4)
    patches = words.permute(0, 2, 4, 1, 3).contiguous().view(torch.uint8).flatten(3)
    return nn.functional.linear(patches.to(float_type(frames)), weight.T / 255, bias).relu_()


def float_type(tensor: Tensor) -> torch.dtype:
    return (
        torch.bfloat16
        if torch.is_autocast_enabled("cpu" if tensor.is_cpu else "cuda")
        else torch.float32
    )


class _Sparse(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, frames: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        features = torch.empty(len(frames), frames.shape[2] // 4, frames.shape[3] // 4, FILTERS)
        patch_kernels.forward(
            _words(frames), weight.numpy(force=True), bias.numpy(force=True), features.numpy()
        )
        context.save_for_backward(frames, features)
        return features

    @staticmethod
    @once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[None, Tensor, Tensor]:
        frames, features = context.saved_tensors
        sums = torch.zeros(-(-len(frames) // FRAMES_PER_SUM), frames.shape[1] * 16 + 1, FILTERS)
        patch_kernels.backward(
            _words(frames), features.numpy(), gradient.contiguous().numpy(), sums.numpy()
        )
        total = sums.sum(dim=0)
        return None, total[:-1], total[-1]


def _words(frames: Tensor) -> np.ndarray:
    return frames.numpy().view(np.uint32)
