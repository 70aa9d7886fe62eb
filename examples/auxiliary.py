"""An actor-critic that acts from pixels alone, and early on also learns to predict the vector.

It has its own encoder, a replay with an extra stored field, and its own TensorBoard scalar.

    spacewar-train --algo examples/auxiliary.py --obs both
"""

from dataclasses import replace

import torch
from torch import Tensor, nn

from algos import Metrics, Observation, Rollout, Setup
from algos.a2c import A2C, A2CSettings
from algos.algorithm import Count, Fraction, NonNegative
from algos.contracts import Shapes
from algos.parts.optimiser import Optimiser, linear
from algos.parts.replay import Replay


class PixelEncoder(nn.Module):
    def __init__(self, shapes: Shapes) -> None:
        super().__init__()
        channels, height, width = shapes["pixels"]
        self.layers = nn.Sequential(
            *(nn.Conv2d(channels, 16, 4, stride=4), nn.ReLU()),
            *(nn.Conv2d(16, 32, 2, stride=2), nn.ReLU(), nn.Flatten()),
            *(nn.Linear(32 * (height // 8) * (width // 8), 128), nn.LayerNorm(128), nn.ReLU()),
        )

    def forward(self, observation: Observation) -> Tensor:
        return self.layers(observation["pixels"] / 255)


class AuxiliarySettings(A2CSettings):
    prediction_weight: NonNegative = 1.0
    prediction_until: Fraction = 0.5
    """The share of training over which that weight falls to zero."""
    prediction_batch: Count = 64


class Auxiliary(A2C):
    """A2C on pixels, with the vector as a privileged target."""

    Settings = AuxiliarySettings
    settings: AuxiliarySettings

    def __init__(self, settings: AuxiliarySettings, setup: Setup) -> None:
        shapes = setup.shapes("pixels", "vector")
        pixels_only = replace(setup.spec, shapes={"pixels": shapes["pixels"]})
        super().__init__(settings, replace(setup, spec=pixels_only, encoder=PixelEncoder))
        self.predictor = nn.Linear(self.policy.network.backbone.width, shapes["vector"][0])
        self.recent = Replay(pixels_only, rows=32 * settings.cycle, vector=shapes["vector"])
        weights = [*self.policy.parameters(), *self.predictor.parameters()]
        self.optimiser = Optimiser(weights, settings, setup.progress)

    def learn(self, rollout: Rollout) -> Metrics:
        settings = self.settings
        self.recent.add(rollout, vector=rollout.observation["vector"])
        index, _ = self.recent.sample(settings.prediction_batch, length=1)
        features = self.policy.network.backbone(self.recent.observation(index))
        error = nn.functional.mse_loss(self.predictor(features), self.recent["vector"][index])
        weight = linear(
            settings.prediction_weight, 0, self.setup.progress, settings.prediction_until
        )
        torch.autograd.backward(weight * error)  # adds to the gradients of A2C's own step
        return super().learn(rollout) | {"loss/prediction": error}
