"""What a policy's outputs mean, for each kind of action."""

import math
from typing import Protocol

import torch
from torch import Tensor

from algos.contracts import EnvSpec
from algos.parts.losses import log_probability_and_entropy

_LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)


class Distribution(Protocol):
    size: int  # of the outputs that it reads
    noise_shape: tuple[int, ...]

    def choose(self, outputs: Tensor, noise: Tensor | None) -> Tensor:
        """The actions of evaluation, from uniform noise; or without any, the likeliest."""

    def named(self, outputs: Tensor) -> dict[str, Tensor]:
        return {"logits": outputs}

    def sample(self, outputs: Tensor) -> Tensor:
        """The actions of training."""
        return self.choose(
            outputs, torch.rand(len(outputs), *self.noise_shape, device=outputs.device)
        )

    def log_probability_and_entropy(
        self, outputs: Tensor, actions: Tensor
    ) -> tuple[Tensor, Tensor]: ...


class Categorical(Distribution):
    """One choice, from logits."""

    def __init__(self, choices: int) -> None:
        self.size, self.noise_shape = choices, ()

    def choose(self, outputs: Tensor, noise: Tensor | None) -> Tensor:
        return sample(outputs, noise)

    def log_probability_and_entropy(
        self, outputs: Tensor, actions: Tensor
    ) -> tuple[Tensor, Tensor]:
        return log_probability_and_entropy(outputs, actions)


class Categoricals(Distribution):
    """Several independent choices, whose logits stand side by side."""

    def __init__(self, choices: tuple[int, ...]) -> None:
        self.size, self.noise_shape, self._choices = sum(choices), (len(choices),), list(choices)

    def choose(self, outputs: Tensor, noise: Tensor | None) -> Tensor:
        draws = [None] * len(self._choices) if noise is None else noise.unbind(-1)
        parts = map(sample, outputs.split(self._choices, dim=-1), draws)
        return torch.stack(list(parts), dim=-1)

    def log_probability_and_entropy(
        self, outputs: Tensor, actions: Tensor
    ) -> tuple[Tensor, Tensor]:
        logits = outputs.split(self._choices, dim=-1)
        parts = zip(*map(log_probability_and_entropy, logits, actions.unbind(-1)), strict=True)
        log_probability, entropy = (torch.stack(each).sum(dim=0) for each in parts)
        return log_probability, entropy


class Gaussian(Distribution):
    """Independent values, from their means and log deviations. Evaluation takes the means."""

    def __init__(self, values: int) -> None:
        self.size, self.noise_shape = 2 * values, ()

    @staticmethod
    def split(outputs: Tensor) -> tuple[Tensor, Tensor]:
        mean, log_deviation = outputs.chunk(2, dim=-1)
        return mean, log_deviation.clamp(-5, 2)

    def choose(self, outputs: Tensor, noise: Tensor | None) -> Tensor:
        return self.split(outputs)[0]

    def named(self, outputs: Tensor) -> dict[str, Tensor]:
        mean, log_deviation = self.split(outputs)
        return {"means": mean, "deviations": log_deviation.exp()}

    def sample(self, outputs: Tensor) -> Tensor:
        mean, log_deviation = self.split(outputs)
        return mean + log_deviation.exp() * torch.randn_like(mean)

    def log_probability_and_entropy(
        self, outputs: Tensor, actions: Tensor
    ) -> tuple[Tensor, Tensor]:
        mean, log_deviation = self.split(outputs)
        distance = ((actions - mean) / log_deviation.exp()).square().sum(dim=-1)
        spread = (log_deviation + _LOG_ROOT_TWO_PI).sum(dim=-1)
        return -distance / 2 - spread, spread + mean.shape[-1] / 2


def distribution_for(spec: EnvSpec) -> Distribution:
    if spec.action_kind == "discrete":
        return Categorical(spec.actions)
    return Categoricals(spec.choices) if spec.choices else Gaussian(spec.actions)


def sample(logits: Tensor, noise: Tensor | None) -> Tensor:
    """Draw from softmax(logits) by inverting its distribution function at uniform `noise`."""
    if noise is None:
        return logits.argmax(dim=-1)
    # With the actions outermost, each operation runs along the envs, and vectorises.
    below = logits.T.softmax(dim=0).cumsum(dim=0)
    return (below <= noise * below[-1]).sum(dim=0)  # a total short of 1 must not reach illegal ones
