"""An `nn.Sequential` that a pair of kernels may stand in for."""

from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call, vjp

Arrays = list[np.ndarray]


class Kernels(Protocol):
    """`parameters` and their gradients come in the order of `Module.parameters`."""

    def forward(self, inputs: np.ndarray, parameters: Arrays, keep: bool) -> Arrays:
        """The output, then what `backward` needs if `keep`."""

    def backward(
        self, inputs: np.ndarray, parameters: Arrays, kept: Arrays, upstream: np.ndarray
    ) -> Arrays: ...


class Fused(nn.Sequential):
    """Runs its layers one by one unless the kernels would do just the same.

    They do on a CPU in float32, while nothing traces, hooks or replaces a layer.
    """

    kernels: Kernels
    input_type: torch.dtype
    input_shape: tuple[int, ...] | None = None  # of one env; `fuse` sets it

    def fuse(self, input_shape: tuple[int, ...]) -> "Fused":
        self.input_shape, self._layers = input_shape, list(self)
        return self

    def forward(self, inputs: Tensor) -> Tensor:
        if not (self._takes(inputs) and self._is_untouched()):
            return super().forward(inputs)
        parameters = [each for layer in self._layers for each in layer._parameters.values()]
        if torch.is_grad_enabled():
            return _Operation.apply(self, inputs, *parameters)
        values, weights = _arrays(inputs, parameters)
        return torch.from_numpy(self.kernels.forward(values, weights, keep=False)[0])

    def _takes(self, inputs: Tensor) -> bool:
        return (
            inputs.is_cpu
            and inputs.shape[1:] == self.input_shape
            and inputs.dtype == self.input_type
            and not inputs.requires_grad
            and not torch.is_autocast_enabled("cpu")
            and not torch._C._are_functorch_transforms_active()
            and not torch.compiler.is_compiling()
            and not torch.jit.is_tracing()
        )

    def _is_untouched(self) -> bool:
        return (
            list(self._modules.values()) == self._layers
            and self._layers[0].weight.dtype == torch.float32
            and not any(
                layer._forward_hooks
                or layer._forward_pre_hooks
                or layer._backward_hooks
                or layer._modules  # a parametrisation
                for layer in self._layers
            )
        )


def _arrays(inputs: Tensor, parameters: Any) -> tuple[np.ndarray, Arrays]:
    return np.ascontiguousarray(inputs.numpy()), [each.numpy(force=True) for each in parameters]


class _Operation(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, module: Fused, inputs: Tensor, *parameters: Tensor) -> Tensor:
        context.save_for_backward(inputs, *parameters)
        values, weights = _arrays(inputs, parameters)
        out, *kept = module.kernels.forward(values, weights, keep=True)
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
