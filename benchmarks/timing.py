"""What the benchmarks share."""

import statistics
import time
from collections.abc import Callable
from typing import Any

from runners import hardware  # before torch, for the commands' OpenMP setting

# isort: split
import torch

from algos import EnvSpec
from runners.config.resolve import resolve
from runners.config.schema import Config

_MOST_QUEUED = 16  # calls by which a GPU may run behind the host


def config_for(device: str, **settings: Any) -> Config:
    return resolve({"device": device, **settings})


def has_bfloat16(device: str) -> bool:
    images = EnvSpec(1, {"pixels": (1, 64, 64)}, 1)
    return hardware.uses_bfloat16("auto", "nature", images, torch.device(device))


def rate(work: Callable[[], object], units: int, seconds: float) -> float:
    """Units a second, calling `work` again and again for about this long."""
    _wait_for_gpu()
    began, calls = time.perf_counter(), 0
    while time.perf_counter() - began < seconds:
        work()
        calls += 1
        if calls % _MOST_QUEUED == 0:
            _wait_for_gpu()
    _wait_for_gpu()
    return calls * units / (time.perf_counter() - began)


def _wait_for_gpu() -> None:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()


def spread(values: list[float], style: str = ",.0f") -> str:
    return f"{statistics.median(values):{style}} ({min(values):{style}} to {max(values):{style}})"


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(*cells: str) -> None:
    print()
    row(*cells)
    row(*["---"] * len(cells))


def print_machine(device: str = "cpu") -> None:
    print(hardware.describe(torch.device(device)), hardware.versions(), sep="\n")
