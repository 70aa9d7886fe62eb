"""What the benchmarks share."""

import statistics
import time
from collections.abc import Callable

from runners import hardware  # before torch, for the commands' OpenMP setting

# isort: split
import torch


def rate(work: Callable[[], object], units: int, seconds: float) -> float:
    """Units a second, calling `work` again and again for about this long."""
    began, calls = time.perf_counter(), 0
    while time.perf_counter() - began < seconds:
        work()
        calls += 1
    if torch.cuda.is_initialized():  # a GPU runs behind the host
        torch.cuda.synchronize()
    return calls * units / (time.perf_counter() - began)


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
