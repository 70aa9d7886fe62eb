"""From a loss to new weights: the schedule, the mean over ranks, the checks and the step."""

import math
from collections.abc import Iterable

import torch
from torch import Tensor, nn

from algos.algorithm import Metrics, Settings
from algos.parts import ranks


def linear(start: float, end: float, progress: Tensor, until: float = 1.0) -> Tensor:
    """From `start` to `end` over the first `until` of training, and then held."""
    share = progress if until == 1 else progress / max(until, 1e-12)
    return torch.full_like(progress, start).add_(share.clamp(max=1), alpha=end - start)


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
        adapted = [] if plain else self._weights
        self._steps = progress.new_zeros(len(adapted))  # one tensor, so that one addition counts
        for index, weight in enumerate(adapted):
            self.register_buffer(f"mean_{index}", torch.zeros_like(weight))
            self.register_buffer(f"square_{index}", torch.zeros_like(weight))
            self.register_buffer(f"steps_{index}", self._steps[index])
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
        ranks.average(*gradients)
        norm = torch.linalg.vector_norm(torch.stack(torch._foreach_norm(gradients)))
        rate = scheduled_learning_rate(self._settings, self._progress)
        if self._plain:
            torch._foreach_sub_(self._weights, torch._foreach_mul(gradients, rate))
        else:
            self._adam(gradients, norm, rate)
        return {"learner/gradient_norm": norm, "learner/learning_rate": rate}

    def _adam(self, gradients: list[Tensor], norm: Tensor, rate: Tensor) -> None:
        finite = (norm < math.inf).float()
        self._steps.add_(finite)
        torch._fused_adam_(  # `torch.optim`'s way to this costs more than the step itself
            self._weights,
            gradients,
            self._state[0::3],
            self._state[1::3],
            [],
            self._state[2::3],
            lr=rate,
            beta1=0.9,
            beta2=0.99,
            weight_decay=0.0,
            eps=1e-8,
            amsgrad=False,
            maximize=False,
            grad_scale=(norm / self._settings.max_gradient_norm).clamp_min_(1),
            found_inf=1 - finite,
        )
