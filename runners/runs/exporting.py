"""`spacewar export` as a function."""

import logging
import warnings
from pathlib import Path

import torch
from torch import Tensor, nn

from algos import Policy
from algos.parts.backbones import Backbone
from runners.errors import require
from runners.outputs import new_file
from runners.runs.pilot import load
from runners.tasks import player_names

_OUTPUTS = ["actions", "next_state"]


class _Flat(nn.Module):
    def __init__(self, policy: Policy, keys: list[str]) -> None:
        super().__init__()
        self.policy, self.keys = policy, keys

    def forward(self, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        *parts, state, first, noise = inputs
        actions, following = self.policy(
            dict(zip(self.keys, parts, strict=True)), state, first, noise
        )
        return actions, following.clone()  # an output cannot be an input too


def export(player: str | Path, out: str | Path | None = None, *, trust: bool = False) -> Path:
    """Write a policy as one ONNX file, for batches of any size; by default to NAME.onnx."""
    require("onnxscript", "onnx", "export")
    pilot = load(player, trust=trust)
    out = out or f"{player_names.label(player_names.player(str(player)))}.onnx"
    for module in pilot.policy.modules():
        if isinstance(module, Backbone):
            module.autocasts = False  # few runtimes have bfloat16
    shapes, envs = pilot.spec.shapes, 3
    inputs = pilot.spec.blank(envs)
    others = {
        "state": torch.zeros(envs, pilot.policy.state_size),
        "first": torch.ones(envs, dtype=torch.bool),
        "noise": torch.zeros(envs, *pilot.policy.noise_shape),
    }
    taken = {*others, *_OUTPUTS}
    names = [f"observation_{key}" if key in taken else key for key in inputs] + list(others)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # it lists torchvision's operators
    with new_file(out) as partial, warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            _Flat(pilot.policy, list(shapes)).eval(),
            (*inputs.values(), *others.values()),
            partial,
            input_names=names,
            output_names=_OUTPUTS,
            dynamic_shapes=(({0: "envs"},) * len(names),),
            external_data=False,
            verbose=False,
        )
    return Path(out).expanduser()
