"""Building a run's algorithm."""

import torch

from algos import Algorithm, EnvSpec, Setup
from runners import hardware, plugins
from runners.config.schema import Config


def build_algorithm(config: Config, spec: EnvSpec, device: torch.device) -> Algorithm:
    with device:  # so that an algorithm never has to name it
        setup = Setup(
            spec,
            progress=torch.zeros(()),
            encoder=plugins.encoder(config.backbone),
            bfloat16=hardware.uses_bfloat16(config.precision, spec, device),
            normalise=config.normalise,
        )
        return plugins.algorithm(config.algo)(config.learner, setup)
