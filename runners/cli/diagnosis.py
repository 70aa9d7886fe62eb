"""`spacewar doctor` as a function."""

import sys
from contextlib import closing
from importlib.metadata import PackageNotFoundError, version
from typing import NamedTuple

import torch

from render.window import has_display
from runners import hardware
from spacewar.env import Spacewar
from spacewar.seats import Seat

# Each extra's main distribution, and what it is for.
_EXTRAS = {
    "atari": ("ale-py", "ALE/ ids"),
    "box2d": ("box2d", "LunarLander and the like"),
    "minatar": ("minatar", "MinAtar/ ids"),
    "minigrid": ("minigrid", "MiniGrid- ids"),
    "mujoco": ("mujoco", "Hopper and the like"),
    "popgym": ("popgym", "popgym- ids"),
    "cuda": ("numba-cuda", "the game on a GPU"),
    "doom": ("vizdoom", "--env doom"),
    "onnx": ("onnxscript", "export"),
    "pettingzoo": ("pettingzoo", "the PettingZoo env"),
    "ray": ("ray", "--ray"),
    "video": ("imageio-ffmpeg", "MP4 files"),
}


class Finding(NamedTuple):
    name: str
    found: str
    fix: str = ""  # empty when nothing is missing


def doctor() -> list[Finding]:
    versions = ", ".join(
        " ".join(each) for each in hardware.versions("moderngl", "gymnasium").items()
    )
    cpu = hardware.describe(torch.device("cpu"))["cpu"]
    memory = hardware.memory(torch.device("cpu")) / 2**30
    return [
        Finding("Versions", versions),
        Finding("CPU", f"{cpu}, {hardware.cpus()} cores, {memory:.0f} GiB"),
        _gpu(),
        _opengl(),
        Finding("Display", "found")
        if has_display()
        else Finding("Display", "none", "set DISPLAY for a window, or record with watch --out"),
        *(_extra(name, *each) for name, each in _EXTRAS.items()),
    ]


def _gpu() -> Finding:
    if cards := torch.cuda.device_count():
        return Finding("GPU", ", ".join(map(torch.cuda.get_device_name, range(cards))))
    if torch.version.cuda is None:
        return Finding(
            "GPU", "this torch has no CUDA", "for an NVIDIA card, install torch's CUDA build"
        )
    return Finding("GPU", "none", "check the driver with nvidia-smi, and CUDA_VISIBLE_DEVICES")


def _opengl() -> Finding:
    try:
        with closing(Spacewar(1, [Seat(obs="pixels")], renderer="gl")) as game:
            return Finding("OpenGL", game.screens[0].renderer.description)
    except ValueError:
        linux = "apt install libegl1 libgl1 libgl1-mesa-dri"
        fix = linux if sys.platform == "linux" else "update the graphics driver"
        return Finding("OpenGL", "none, so a kernel draws the same frames", fix)


def _extra(name: str, distribution: str, purpose: str) -> Finding:
    try:
        return Finding(f"Extra {name}", f"{distribution} {version(distribution)}")
    except PackageNotFoundError:
        return Finding(
            f"Extra {name}", f"missing, for {purpose}", f'pip install "spacewar-rl[{name}]"'
        )
