"""Eligibility traces, one for each env, on any network; and their forward view."""

from typing import Any, Literal

import torch
from torch import Tensor, nn

from algos.algorithm import Metrics, NonNegative, Settings, Setup
from algos.contracts import Observation
from algos.fused.traces import extend_and_sum
from algos.parts.env_gradients import Gradient, Score, env_gradients
from algos.parts.losses import discounted_sums, shares
from algos.parts.network import Network
from algos.parts.optimiser import Optimiser


class TraceSettings(Settings):
    step_rule: Literal["adam", "plain"] = "adam"
    """`plain` adds learning_rate * error * trace, averaged over envs, as the 2006 report does.
    `adam` clips that direction and gives it to Adam, which keeps deep networks stable."""
    weight_decay: NonNegative = 0.0
    """Takes this times each weight away from that direction."""
    online: bool = True
    """Keep traces, and update after every step. If not, make one update of each cycle's steps
    from the forward view, which is several times as quick on a CNN."""


def traces_for(network: Network, settings: TraceSettings, setup: Setup) -> "Traces | ForwardView":
    return (Traces if settings.online else ForwardView)(network, settings, setup)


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
        self._extend_and_sum = _by_kernel if setup.fused and setup.progress.is_cpu else _by_torch
        plain = settings.step_rule == "plain"
        self.optimiser = Optimiser(self._weights, settings, setup.progress, plain=plain)

    def gradients(
        self, network: Network, observation: Observation, actions: Tensor, score: Score
    ) -> tuple[Tensor, Any]:
        """Each env's score, and what `ascend` needs of it."""
        return env_gradients(network, observation, actions, score)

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
            direction = self._extend_and_sum(rows, kept, left, right, factors)
            direction = direction.view(stored.shape[1:])
            direction = direction.T if transposed else direction
            if direction.stride() != weight.stride():  # fused Adam pairs by place in memory
                direction = torch.empty_like(weight).copy_(direction)
            if self._decay:
                direction.add_(weight.detach() * valid.any(), alpha=self._decay)
            directions.append(direction)
        return self.optimiser.descend(directions)


class ForwardView(nn.Module):
    """The mean of the updates that traces would make in a cycle, were the weights held.

    Each score is weighted by the errors that follow it, as far as the cycle's end.
    """

    def __init__(self, network: Network, settings: TraceSettings, setup: Setup) -> None:
        super().__init__()
        self._weights = [weight for weight in network.parameters() if weight.requires_grad]
        self._settings = settings
        plain = settings.step_rule == "plain"
        self.optimiser = Optimiser(self._weights, settings, setup.progress, plain=plain)
        self._steps: list[tuple[Tensor, ...]] = []

    @torch.enable_grad()
    def gradients(
        self, network: Network, observation: Observation, actions: Tensor, score: Score
    ) -> tuple[Tensor, Any]:
        scores = score(network.outputs(observation), actions)
        return scores.detach(), scores

    @torch.enable_grad()
    def ascend(self, scores: Any, kept: Tensor, errors: Tensor, valid: Tensor) -> Metrics:
        self._steps.append((scores, kept, errors, valid))
        if len(self._steps) < self._settings.cycle:
            return {}
        scores, kept, errors, valid = map(torch.stack, zip(*self._steps, strict=True))
        self._steps = []
        loss = -(scores * discounted_sums(errors * shares(valid), kept.roll(-1, 0))).sum()
        if decay := self._settings.weight_decay:
            loss += decay / 2 * valid.any() * sum(each.square().sum() for each in self._weights)
        return self.optimiser.minimise(loss)


def _by_kernel(trace: Tensor, *factors: Tensor) -> Tensor:
    arrays = [each.contiguous().numpy(force=True) for each in factors]
    return torch.from_numpy(extend_and_sum(trace.numpy(), *arrays))


def _by_torch(trace: Tensor, kept: Tensor, left: Tensor, right: Tensor, factors: Tensor) -> Tensor:
    trace.mul_(kept[:, None, None]).addcmul_(left[:, :, None], right[:, None])
    return factors @ trace.flatten(1)
