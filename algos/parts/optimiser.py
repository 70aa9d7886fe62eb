"""From a loss to new weights: the schedule, the mean over ranks, the checks and the step."""

import math
from collections.abc import Iterable

import torch
from torch import Tensor, nn

from algos.algorithm import Metrics, Settings
from algos.parts import muon, ranks


def linear(start: float, end: float, progress: Tensor, until: float = 1.0) -> Tensor:
    """From `start` to `end` over the first `until` of training, and then held."""
    share = progress if until == 1 else progress / max(until, 1e-12)
    return torch.full_like(progress, start).add_(share.clamp(max=1), alpha=end - start)


def scheduled_learning_rate(settings: Settings, progress: Tensor) -> Tensor:
    rate = settings.learning_rate
    decayed = linear(rate, rate * settings.final_learning_rate, progress)
    return decayed * (progress / settings.warm_up).clamp(max=1) if settings.warm_up else decayed


class Optimiser(nn.Module):
    """Clipped Adam or Muon, or `plain` gradient descent. Its state is buffers; it reads no tensor.

    Muon takes the hidden matrices and leaves the rest to Adam. Both skip a gradient that is not
    finite, which then stops the run. With several optimisers, `prefix` keeps their scalars apart,
    and `learning_rate` takes the place of the settings'.
    """

    def __init__(
        self,
        weights: Iterable[Tensor],
        settings: Settings,
        progress: Tensor,
        plain: bool = False,
        *,
        prefix: str = "",
        learning_rate: float | None = None,
    ) -> None:
        super().__init__()
        self._plain, self._prefix = plain, prefix
        if learning_rate is not None:
            settings = settings.model_copy(update={"learning_rate": learning_rate})
        self._weights = [weight for weight in weights if weight.requires_grad]
        self._settings, self._progress = settings, progress
        places = range(0 if plain else len(self._weights))
        uses_muon = settings.optimiser == "muon"
        self._for_muon = [n for n in places if uses_muon and muon.suits(self._weights[n])]
        self._for_adam = [n for n in places if n not in self._for_muon]
        self._steps = progress.new_zeros(len(places))  # one tensor, so that one addition counts
        for place in self._for_adam:
            self.register_buffer(f"mean_{place}", torch.zeros_like(self._weights[place]))
            self.register_buffer(f"square_{place}", torch.zeros_like(self._weights[place]))
            self.register_buffer(f"steps_{place}", self._steps[place])
        self._adam_state = list(self.buffers())
        for place in self._for_muon:
            self.register_buffer(f"momentum_{place}", torch.zeros_like(self._weights[place]))
        self.soundness = nn.Buffer(progress.new_zeros(()), persistent=False)  # 0, or NaN ever after

    def minimise(self, loss: Tensor) -> Metrics:
        """One gradient step. Returns scalars to log."""
        loss.backward()
        # Fused Adam pairs numbers by their place in memory; `backward` lays gradients out to suit.
        gradients = [torch.zeros_like(w) if w.grad is None else w.grad for w in self._weights]
        for weight in self._weights:
            weight.grad = None
        return {f"loss/{self._prefix}total": loss.detach()} | self.descend(gradients)

    @torch.no_grad()
    def descend(self, gradients: list[Tensor]) -> Metrics:
        ranks.average(*gradients)
        norm = torch.linalg.vector_norm(torch.stack(torch._foreach_norm(gradients)))
        rate = scheduled_learning_rate(self._settings, self._progress)
        if self._plain:
            torch._foreach_sub_(self._weights, torch._foreach_mul(gradients, rate))
        else:
            finite = (norm < math.inf).float()
            excess = (norm / self._settings.max_gradient_norm).clamp_min_(1)
            if self._for_muon:
                self._muon(gradients, excess, finite, rate)
            if self._for_adam:
                self._adam(gradients, excess, finite, rate)
        self.soundness.add_(norm, alpha=0)
        tag = f"learner/{self._prefix}"
        return {f"{tag}gradient_norm": norm, f"{tag}learning_rate": rate}

    def _muon(self, gradients: list[Tensor], excess: Tensor, finite: Tensor, rate: Tensor) -> None:
        settings = self._settings
        fresh = finite * (1 - settings.muon_momentum)
        step = finite * rate * -settings.muon_rate
        momenta = [self.get_buffer(f"momentum_{place}") for place in self._for_muon]
        nesterov = torch._foreach_div([gradients[place] for place in self._for_muon], excess)
        for momentum, gradient in zip(momenta, nesterov, strict=True):
            momentum.lerp_(gradient.nan_to_num_(), fresh)
        torch._foreach_lerp_(nesterov, momenta, settings.muon_momentum)
        for place, direction in zip(self._for_muon, nesterov, strict=True):
            self._weights[place].addcmul_(muon.orthogonalised(direction), step)

    def _adam(self, gradients: list[Tensor], excess: Tensor, finite: Tensor, rate: Tensor) -> None:
        self._steps.add_(finite)
        torch._fused_adam_(  # `torch.optim`'s way to this costs more than the step itself
            [self._weights[place] for place in self._for_adam],
            [gradients[place] for place in self._for_adam],
            self._adam_state[0::3],
            self._adam_state[1::3],
            [],
            self._adam_state[2::3],
            lr=rate,
            beta1=self._settings.adam_beta1,
            beta2=self._settings.adam_beta2,
            weight_decay=0.0,
            eps=self._settings.adam_epsilon,
            amsgrad=False,
            maximize=False,
            grad_scale=excess,
            found_inf=1 - finite,
        )
