"""Building a run's algorithm."""

from functools import partial
from pathlib import Path

import torch

from algos import Algorithm, EnvSpec, Setup, registry
from algos.contracts import ActionKind
from algos.parts.encoders import FOR_IMAGES
from runners import hardware
from runners.config.schema import Config
from runners.errors import UsageError, as_usage_errors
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


def refuse_idle_backbone(config: Config, spec: EnvSpec) -> None:
    if config.backbone in FOR_IMAGES and all(len(shape) == 1 for shape in spec.shapes.values()):
        raise UsageError(f"backbone {config.backbone} reads images, and this observation has none")


def refuse_unsuited(config: Config, kind: ActionKind) -> None:
    if kind not in plugins.algorithm(config.algo).action_kinds:
        raise UsageError(
            f"{Path(config.algo).name} cannot take {kind} actions; "
            f"choose from {', '.join(registry.suited_to(kind))}"
        )


def build_algorithm(config: Config, spec: EnvSpec, device: torch.device) -> Algorithm:
    refuse_unsuited(config, spec.action_kind)
    with device, as_usage_errors():  # the first, so that an algorithm never has to name a device
        return plugins.algorithm(config.algo)(config.learner, make_setup(config, spec, device))
