"""From a loss to new weights: the schedule, the clipping, the finite check and the step."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from algos.algorithm import Metrics, Settings


def linear(start: float, end: float, progress: Tensor, until: float = 1.0) -> Tensor:
    """From `start` to `end` over the first `until` of training, and then held."""
    return start + (end - start) * (progress / max(until, 1e-12)).clamp(max=1)


def scheduled_learning_rate(settings: Settings, progress: Tensor) -> Tensor:
    rate = settings.learning_rate
    decayed = linear(rate, rate * settings.final_learning_rate, progress)
    return decayed * (progress / settings.warm_up).clamp(max=1) if settings.warm_up else decayed


class Optimiser(nn.Module):
    """Clipped, fused Adam, or `plain` gradient descent. Its state is buffers; it reads no tensor.

    Adam skips a gradient that is not finite. Either way, the norm that is reported stops the run.
    """

    def __init__(
        self, weights: Iterable[Tensor], settings: Settings, progress: Tensor, plain: bool = False
    ) -> None:
        super().__init__()
        self._plain = plain
        self._weights = [weight for weight in weights if weight.requires_grad]
        self._settings, self._progress = settings, progress
        for index, weight in enumerate([] if plain else self._weights):
            self.register_buffer(f"mean_{index}", torch.zeros_like(weight))
            self.register_buffer(f"square_{index}", torch.zeros_like(weight))
            self.register_buffer(f"steps_{index}", weight.new_zeros(()))
        self._state = list(self.buffers())

    def minimise(self, loss: Tensor) -> Metrics:
        loss.backward()
        # Fused Adam pairs numbers by their place in memory; `backward` lays gradients out to suit.
        gradients = [torch.zeros_like(w) if w.grad is None else w.grad for w in self._weights]
        for weight in self._weights:
            weight.grad = None
        return {"loss/total": loss.detach()} | self.descend(gradients)

    @torch.no_grad()
    def descend(self, gradients: list[Tensor]) -> Metrics:
        norm = torch.linalg.vector_norm(torch.stack(torch._foreach_norm(gradients)))
        rate = scheduled_learning_rate(self._settings, self._progress)
        if self._plain:
            torch._foreach_sub_(self._weights, torch._foreach_mul(gradients, rate))
        else:
            self._adam(gradients, norm, rate)
        return {"learner/gradient_norm": norm, "learner/learning_rate": rate}

    def _adam(self, gradients: list[Tensor], norm: Tensor, rate: Tensor) -> None:
        adam(
            self._weights,
            gradients,
            exp_avgs=self._state[0::3],
            exp_avg_sqs=self._state[1::3],
            max_exp_avg_sqs=[],
            state_steps=self._state[2::3],
            fused=True,
            grad_scale=(norm / self._settings.max_gradient_norm).clamp(min=1),
            found_inf=(~norm.isfinite()).float(),
            lr=rate,
            beta1=0.9,
            beta2=0.99,
            eps=1e-8,
            weight_decay=0.0,
            amsgrad=False,
            maximize=False,
        )
