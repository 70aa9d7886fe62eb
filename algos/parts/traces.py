"""Backward-view eligibility traces: one for each env, on any network."""

from typing import Literal

import torch
from torch import Tensor, nn

from algos.algorithm import Metrics, NonNegative, Settings, Setup
from algos.fused.traces import extend_and_sum
from algos.parts.env_gradients import Gradient
from algos.parts.losses import shares
from algos.parts.network import Network
from algos.parts.optimiser import Optimiser


class TraceSettings(Settings):
    step_rule: Literal["adam", "plain"] = "adam"
    """`plain` adds learning_rate * error * trace, averaged over envs, as the 2006 report does.
    `adam` clips that direction and gives it to Adam, which keeps deep networks stable."""
    weight_decay: NonNegative = 0.0
    """Takes this times each weight away from that direction."""


class Traces(nn.Module):
    def __init__(self, network: Network, settings: TraceSettings, setup: Setup) -> None:
        super().__init__()
        self._weights = [weight for weight in network.parameters() if weight.requires_grad]
        envs = setup.spec.envs
        setup.reserve("envs", envs, 2 * sum(weight.nbytes for weight in self._weights))
        for index, weight in enumerate(self._weights):
            trace = weight.new_zeros(envs, *weight.shape)
            if weight.ndim == 2 and not weight.is_contiguous():
                trace = trace.mT.contiguous().mT  # laid out as its weight is
            self.register_buffer(f"trace_{index}", trace)
        self.traces = list(self.buffers())
        self._decay = settings.weight_decay
        plain = settings.step_rule == "plain"
        self.optimiser = Optimiser(self._weights, settings, setup.progress, plain=plain)

    def ascend(
        self, gradients: dict[Tensor, Gradient], kept: Tensor, errors: Tensor, valid: Tensor
    ) -> Metrics:
        """trace = kept * trace + gradient. Then move along each env's trace, by its error."""
        factors = -errors * shares(valid)
        ones, directions = errors.new_ones(len(errors), 1), []
        for weight, trace in zip(self._weights, self.traces, strict=True):
            gradient = gradients[weight]
            transposed = not trace.is_contiguous()
            if isinstance(gradient, tuple):
                left, right = gradient[::-1] if transposed else gradient
            else:
                left, right = ones, (gradient.mT if transposed else gradient).flatten(1)
            stored = trace.mT if transposed else trace
            rows = stored.view(len(trace), left.shape[1], -1)
            direction = _extend_and_sum(rows, kept, left, right, factors).view(stored.shape[1:])
            direction = direction.T if transposed else direction
            if direction.stride() != weight.stride():  # fused Adam pairs by place in memory
                direction = torch.empty_like(weight).copy_(direction)
            if self._decay:
                direction.add_(weight.detach() * valid.any(), alpha=self._decay)
            directions.append(direction)
        return self.optimiser.descend(directions)


def _extend_and_sum(
    trace: Tensor, kept: Tensor, left: Tensor, right: Tensor, factors: Tensor
) -> Tensor:
    if trace.is_cpu:
        arrays = [each.contiguous().numpy(force=True) for each in (kept, left, right, factors)]
        return torch.from_numpy(extend_and_sum(trace.numpy(), *arrays))
    trace.mul_(kept[:, None, None]).addcmul_(left[:, :, None], right[:, None])
    return factors @ trace.flatten(1)
