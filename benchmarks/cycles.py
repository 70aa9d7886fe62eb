"""The speed of a training cycle under each of several settings, and where its time goes.

    python benchmarks/cycles.py [--device cuda] [--profile] "obs=vector" "obs=vector envs=4096"

Each candidate is a process. All get ready at once, and are then timed one at a time. Besides
settings, a candidate may hold the words `compile`, for `torch.compile` on its network, and `tf32`.
"""

import argparse
import multiprocessing
from collections import Counter
from contextlib import closing
from typing import Any

from timing import config_for, heading, print_machine, rate, row, spread

# isort: split
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from runners.training.trainer import Trainer

ROUNDS, SECONDS, PROFILED_CYCLES, KERNELS = 3, 0.2, 4, 16


class Operations(TorchDispatchMode):
    """Counts those that do work, which views do not."""

    count = 0

    def __torch_dispatch__(self, operation: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.count += not (operation.is_view or operation is torch.ops.aten._unsafe_view.default)
        return operation(*args, **kwargs or {})


def ready(candidate: str, device: str) -> tuple[Trainer, int | None]:
    words = candidate.split()
    torch.set_float32_matmul_precision("high" if "tf32" in words else "highest")
    trainer = Trainer(config_for(device, **dict(each.split("=") for each in words if "=" in each)))
    operations = None
    trainer.cycle()
    if "compile" in words:
        trainer.algorithm.policy.network.compile(dynamic=False)
    else:
        with Operations() as counted:
            trainer.cycle()
        operations = counted.count
    for _ in range(12):  # until it is a graph, and the games have parted
        trainer.cycle()
    trainer.synchronise()
    return trainer, operations


def print_kernels(trainer: Trainer) -> None:
    with torch.profiler.profile() as profile:
        for _ in range(PROFILED_CYCLES):
            trainer.cycle()
        trainer.synchronise()
    micros, calls = Counter[str](), Counter[str]()
    for event in profile.events():
        if event.device_type.name.lower() == trainer.device.type:
            spent = event.self_cpu_time_total + event.self_device_time_total
            micros[event.name[:150]] += spent / PROFILED_CYCLES
            calls[event.name[:150]] += 1 / PROFILED_CYCLES
    for name, spent in [("all", micros.total()), *micros.most_common(KERNELS)]:
        print(f"    {spent:8.0f} µs {calls[name] or calls.total():5.0f} calls  {name}", flush=True)


def measure(candidate: str, asked: argparse.Namespace, all_ready: Any, turn: Any) -> None:
    try:
        trainer, operations = ready(candidate, asked.device)
    finally:
        all_ready.wait()
    with closing(trainer), turn:
        rates = [rate(trainer.cycle, trainer.cycle_steps, SECONDS) for _ in range(ROUNDS)]
        row(candidate, operations or "", spread(rates))
        if asked.profile:
            print_kernels(trainer)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--profile", action="store_true", help="list the costliest kernels")
    parser.add_argument("candidates", nargs="*", default=["obs=vector", "obs=pixels"])
    asked = parser.parse_args()
    print_machine(asked.device)
    heading("Candidate", "Operations a cycle", "Decisions/s")
    spawn = multiprocessing.get_context("spawn")
    shared = asked, spawn.Barrier(len(asked.candidates)), spawn.Lock()
    processes = [spawn.Process(target=measure, args=(each, *shared)) for each in asked.candidates]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    raise SystemExit(any(process.exitcode for process in processes))
