"""Building a run's algorithm."""

import torch

from algos import Algorithm, EnvSpec, Setup
from runners import hardware, plugins
from runners.config.schema import Config
from runners.errors import as_usage_errors


def make_setup(config: Config, spec: EnvSpec, device: torch.device) -> Setup:
    return Setup(
        spec,
        progress=torch.zeros((), device=device),
        encoder=plugins.encoder(config.backbone),
        bfloat16=hardware.uses_bfloat16(config.precision, config.backbone, spec, device),
        normalise=config.normalise,
        memory=hardware.memory(device),
    )


def build_algorithm(config: Config, spec: EnvSpec, device: torch.device) -> Algorithm:
    with device, as_usage_errors():  # the first, so that an algorithm never has to name a device
        return plugins.algorithm(config.algo)(config.learner, make_setup(config, spec, device))
