"""What every encoder is wrapped in: input normalisation, precision and a known width."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from algos.contracts import Observation, Shapes, blank
from algos.fused.sequence import Fused
from algos.parts import ranks
from algos.parts.steady import Steady

OUT_OF_RANGE = 1e30  # a reading this large is a marker, as for a range finder with no echo


class Normaliser(nn.Module):
    """Standardises one part of the observation by all that training has seen of it.

    An image is standardised by channel, and then put on the scale of 255 that CNNs divide by.
    Only the loop calls `update`, between cycles and on every copy. So acting and learning agree,
    target networks keep up, and evaluation changes nothing.
    """

    def __init__(self, key: str, example: Tensor) -> None:
        super().__init__()
        self.key = key
        self.count = nn.Buffer(torch.zeros((), dtype=torch.float64))
        shape = (len(example), *[1] * (example.ndim - 1))
        self.mean = nn.Buffer(example.new_zeros(shape))
        self.variance = nn.Buffer(example.new_ones(shape))

    def forward(self, values: Tensor) -> Tensor:
        standard = ((values - self.mean) * (self.variance + 1e-8).rsqrt()).clamp(-10, 10)
        return standard * 255 if values.ndim == 4 else standard

    def update(self, values: Tensor) -> None:
        values = values.where(values.abs() < OUT_OF_RANGE, self.mean)
        axes = (0, *range(2, values.ndim))
        variance, mean = (x[0] for x in torch.var_mean(values, axes, correction=0, keepdim=True))
        if ranks.count() > 1:
            own_mean = mean.clone()
            ranks.average(mean)
            ranks.average(variance.add_((own_mean - mean) ** 2))
        seen = len(values) * ranks.count()
        self.count.add_(seen)
        share = (seen / self.count).to(mean.dtype)
        shift = mean - self.mean
        self.mean.add_(share * shift)
        self.variance.add_(share * (variance - self.variance + (1 - share) * shift**2))


class Backbone(nn.Module):
    """Maps an observation to float32 [envs, width]."""

    def __init__(
        self,
        encoder: nn.Module,
        shapes: Shapes,
        bfloat16: bool,
        normalise: bool,
        fused: bool = True,
        types: dict[str, str] | None = None,
    ) -> None:
        super().__init__()
        for module in encoder.modules():
            if isinstance(module, Fused | Steady):
                module.fused = fused
        self.encoder = encoder
        self.autocasts = bfloat16
        self.keys = list(shapes)
        sets = getattr(encoder, "set_keys", ())  # whose values are scaled by their roles
        examples = blank(shapes, types or {}, 2)
        self.normalisers = nn.ModuleList(
            Normaliser(key, part[0])
            for key, part in examples.items()
            if normalise and part.is_floating_point() and key not in sets
        )
        self._vectors = [key for key, part in examples.items() if part.ndim == 2]
        self._batch_norms = [each for each in encoder.modules() if isinstance(each, _BatchNorm)]
        with self._running_statistics():
            features = encoder(examples | {key: examples[key].float() for key in self._vectors})
        if features.ndim != 2:
            raise ValueError(f"a backbone must return [envs, features], not {list(features.shape)}")
        self.width: int = features.shape[1]

    def forward(self, observation: Observation) -> Tensor:
        inputs = {key: observation[key] for key in self.keys}
        for normaliser in self.normalisers:
            key = str(normaliser.key)
            inputs[key] = normaliser(inputs[key])
        for key in self._vectors:  # only now, so that large float64 readings keep their differences
            inputs[key] = inputs[key].float()
        if self._batch_norms and self.training and len(inputs[self.keys[0]]) == 1:
            with self._running_statistics():  # a batch of one has none of its own
                return self._encode(inputs)
        return self._encode(inputs)

    @contextmanager
    def _running_statistics(self) -> Iterator[None]:
        with ExitStack() as stack:
            for layer in self._batch_norms:
                stack.callback(layer.train, layer.training)
                layer.eval()
            yield

    def _encode(self, inputs: Observation) -> Tensor:
        if not self.autocasts:
            return self.encoder(inputs)
        with torch.autocast(inputs[self.keys[0]].device.type, torch.bfloat16, cache_enabled=False):
            return self.encoder(inputs).float()
