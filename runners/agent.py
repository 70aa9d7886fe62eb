"""Building a run's algorithm."""

from functools import partial

import torch

from algos import Algorithm, EnvSpec, Setup
from runners import hardware
from runners.config.schema import Config
from runners.errors import as_usage_errors
from runners.runs import plugins


def make_setup(config: Config, spec: EnvSpec, device: torch.device) -> Setup:
    encoder = plugins.encoder(config.backbone)
    if not plugins.is_file(config.backbone):
        encoder = partial(encoder, settings=config.network, spec=spec)
    return Setup(
        spec,
        progress=torch.zeros((), device=device),
        encoder=encoder,
        bfloat16=hardware.uses_bfloat16(config.precision, config.backbone, spec, device),
        normalise=config.normalise,
        memory=hardware.memory(device),
        fused=config.fused,
    )


def build_algorithm(config: Config, spec: EnvSpec, device: torch.device) -> Algorithm:
    with device, as_usage_errors():  # the first, so that an algorithm never has to name a device
        return plugins.algorithm(config.algo)(config.learner, make_setup(config, spec, device))
