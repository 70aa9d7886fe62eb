"""What every encoder is wrapped in: input normalisation, precision and a known width."""

import torch
from torch import Tensor, nn

from algos.contracts import Observation, Shapes
from algos.fused.sequence import Fused
from algos.parts import ranks
from algos.parts.steady import Steady


class Normaliser(nn.Module):
    """Standardises one part of the observation by all that training has seen of it.

    Only the loop calls `update`, between cycles and on every copy. So acting and learning agree,
    target networks keep up, and evaluation changes nothing.
    """

    def __init__(self, key: str, values: int) -> None:
        super().__init__()
        self.key = key
        self.count = nn.Buffer(torch.zeros((), dtype=torch.float64))
        self.mean = nn.Buffer(torch.zeros(values))
        self.variance = nn.Buffer(torch.ones(values))

    def forward(self, values: Tensor) -> Tensor:
        return ((values - self.mean) * (self.variance + 1e-8).rsqrt()).clamp(-10, 10)

    def update(self, values: Tensor) -> None:
        variance, mean = torch.var_mean(values, dim=0, correction=0)
        if ranks.count() > 1:
            own_mean = mean.clone()
            ranks.average(mean)
            ranks.average(variance.add_((own_mean - mean) ** 2))
        seen = len(values) * ranks.count()
        self.count.add_(seen)
        share = (seen / self.count).float()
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
    ) -> None:
        super().__init__()
        for module in encoder.modules():
            if isinstance(module, Fused | Steady):
                module.fused = fused
        self.encoder = encoder
        self.autocasts = bfloat16
        self.keys = list(shapes)
        sets = getattr(encoder, "set_keys", ())  # whose values are scaled by their roles
        vectors = {key: shape[0] for key, shape in shapes.items() if len(shape) == 1}
        vectors = {key: size for key, size in vectors.items() if normalise and key not in sets}
        self.normalisers = nn.ModuleList(Normaliser(*vector) for vector in vectors.items())
        blank = {
            key: torch.zeros(2, *shape, dtype=torch.uint8 if len(shape) == 3 else torch.float32)
            for key, shape in shapes.items()
        }
        features = encoder(blank)
        if features.ndim != 2:
            raise ValueError(f"a backbone must return [envs, features], not {list(features.shape)}")
        self.width: int = features.shape[1]

    def forward(self, observation: Observation) -> Tensor:
        inputs = {key: observation[key] for key in self.keys}
        for normaliser in self.normalisers:
            key = str(normaliser.key)
            inputs[key] = normaliser(inputs[key])
        if not self.autocasts:
            return self.encoder(inputs)
        with torch.autocast(inputs[self.keys[0]].device.type, torch.bfloat16, cache_enabled=False):
            return self.encoder(inputs).float()
