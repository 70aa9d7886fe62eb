"""An `nn.Sequential` that a pair of kernels may stand in for."""

import copy
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call, vjp

Arrays = list[np.ndarray]


class Kernels(Protocol):
    """`parameters` and their gradients come in the order of `Module.parameters`."""

    def forward(self, inputs: np.ndarray, parameters: Arrays) -> Arrays:
        """The output, then what `backward` needs."""

    def backward(
        self, inputs: np.ndarray, parameters: Arrays, kept: Arrays, upstream: np.ndarray
    ) -> Arrays: ...


class Fused(nn.Sequential):
    """Runs its layers one by one unless the kernels would do just the same.

    They do on a CPU in float32, while nothing traces or hooks a layer, and each is in every
    respect what it was when `fuse` was called.
    """

    kernels: Kernels
    input_type: torch.dtype
    input_axes: int
    fused = True
    _input_shape: tuple[int, ...] = ()  # the last axes
    _verified: list[Any] | None = None

    def fuse(self, input_shape: tuple[int, ...]) -> "Fused":
        self._input_shape = input_shape
        self._verified = [copy.deepcopy(_description(layer)) for layer in self]
        return self

    def forward(self, inputs: Tensor) -> Tensor:
        if not (self._takes(inputs) and self._verified == list(map(_description, self))):
            return super().forward(inputs)
        parameters = [w for layer in self for w in layer._parameters.values() if w is not None]
        if torch.is_grad_enabled():
            return _Operation.apply(self, inputs, *parameters)
        return torch.from_numpy(self.kernels.forward(*_arrays(inputs, parameters))[0])

    def _takes(self, inputs: Tensor) -> bool:
        return (
            self.fused
            and may_use_kernels(inputs)
            and inputs.ndim == self.input_axes
            and inputs.shape[-len(self._input_shape) :] == self._input_shape
            and inputs.numel() > 0
            and inputs.dtype == self.input_type
            and not inputs.requires_grad
            and not torch.is_autocast_enabled("cpu")
            and not nn.modules.module._has_any_global_hook()
        )


def may_use_kernels(inputs: Tensor) -> bool:
    """Whether these are plain values on the host, which nothing traces."""
    return (
        inputs.is_cpu
        and not torch._C._are_functorch_transforms_active()
        and not torch.compiler.is_compiling()
        and not torch.jit.is_tracing()
    )


def _description(layer: nn.Module) -> tuple[Any, ...]:
    """All that decides what a layer does, hooks included, but the values of its weights."""
    weights = [
        (name, None if each is None else (type(each), each.shape, each.dtype))
        for name, each in layer._parameters.items()
    ]
    return type(layer), type(layer).forward, vars(layer) | {"_parameters": weights, "training": 0}


def _arrays(inputs: Tensor, parameters: Any) -> tuple[np.ndarray, Arrays]:
    return np.ascontiguousarray(inputs.numpy()), [each.numpy(force=True) for each in parameters]


class _Operation(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, module: Fused, inputs: Tensor, *parameters: Tensor) -> Tensor:
        context.save_for_backward(inputs, *parameters)
        values, weights = _arrays(inputs, parameters)
        out, *kept = module.kernels.forward(values, weights)
        context.module, context.arrays = module, (values, weights, kept)
        return torch.from_numpy(out)

    @staticmethod
    def backward(context: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        module, (inputs, *parameters) = context.module, context.saved_tensors
        if torch.is_grad_enabled():  # a second derivative is wanted, which only the layers have
            names = [name for name, _ in module.named_parameters()]

            def layers(*values: Tensor) -> Tensor:
                return functional_call(module, dict(zip(names, values, strict=True)), inputs)

            return None, None, *vjp(layers, *parameters)[1](upstream)
        gradients = module.kernels.backward(*context.arrays, upstream.contiguous().numpy())
        return None, None, *map(torch.from_numpy, gradients)
