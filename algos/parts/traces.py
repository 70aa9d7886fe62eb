"""Backward-view eligibility traces: one for each env, on any network."""

from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor, nn
from torch.func import functional_call, grad_and_value, vmap

from algos.algorithm import Metrics, Settings, Setup
from algos.contracts import TimeStep
from algos.parts.network import Network
from algos.parts.optimiser import Optimiser


class TraceSettings(Settings):
    step_rule: Literal["adam", "plain"] = "adam"
    """`plain` adds learning_rate * error * trace, averaged over envs, as the 2006 report does.
    `adam` clips that direction and gives it to Adam, which keeps deep networks stable."""


class Traces(nn.Module):
    def __init__(self, network: Network, settings: TraceSettings, setup: Setup) -> None:
        super().__init__()
        self._weights = {name: w for name, w in network.named_parameters() if w.requires_grad}
        setup.reserve("envs", setup.spec.envs, 2 * sum(w.nbytes for w in self._weights.values()))
        for index, weight in enumerate(self._weights.values()):
            self.register_buffer(f"trace_{index}", weight.new_zeros(setup.spec.envs, *weight.shape))
        self.traces = list(self.buffers())
        plain = settings.step_rule == "plain"
        self.optimiser = Optimiser(self._weights.values(), settings, setup.progress, plain=plain)

    def extend(
        self,
        network: Network,
        step: TimeStep,
        actions: Tensor,
        score: Callable[[Tensor, Tensor], Tensor],
        decay: float,
    ) -> Tensor:
        """trace = decay * trace + the gradient of `score(outputs, actions)`, which is returned.

        A trace begins empty with each episode.
        """

        def of_one_env(
            weights: dict[str, Tensor], seen: dict[str, Tensor], action: Tensor
        ) -> Tensor:
            batch_of_one = {key: value[None] for key, value in seen.items()}
            outputs, _ = functional_call(network, weights, (batch_of_one, None, None))
            return score(outputs, action[None])[0]

        weights = {name: weight.detach() for name, weight in self._weights.items()}
        each_env = vmap(grad_and_value(of_one_env), in_dims=(None, 0, 0))
        gradients, scores = each_env(weights, step.observation, actions)
        kept = decay * ~step.first
        for trace, gradient in zip(self.traces, gradients.values(), strict=True):
            torch.addcmul(gradient, trace, kept.view(-1, *[1] * (trace.ndim - 1)), out=trace)
        return scores

    def ascend(self, errors: Tensor, valid: Tensor) -> Metrics:
        """Move the weights along each env's trace, by that env's error."""
        shares = -errors * valid / valid.sum().clamp(min=1)
        gradients = [
            torch.empty_like(weight).copy_((shares @ trace.flatten(1)).view(weight.shape))
            for weight, trace in zip(self._weights.values(), self.traces, strict=True)
        ]
        return self.optimiser.descend(gradients)
