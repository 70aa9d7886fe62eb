"""What `auto` means on this machine. Every rule is fixed; none depends on a timing."""

import math
import os
import platform
from importlib.metadata import version
from pathlib import Path

import numba
import numpy as np
import psutil
import torch

from algos import EnvSpec
from runners.errors import UsageError

_MOST_USEFUL_THREADS = 8  # small batches slow down beyond this
_OWN_CGROUPS, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def means_gpu(name: str) -> bool:
    return torch.cuda.device_count() > 0 if name == "auto" else name != "cpu"


def choose_device(name: str) -> torch.device:
    if not means_gpu(name):
        return torch.device("cpu")
    cards = torch.cuda.device_count()
    index = int(name.partition(":")[2] or os.environ.get("LOCAL_RANK", "0"))
    if index >= cards:
        choices = ", ".join(["auto", "cpu", *(f"cuda:{card}" for card in range(cards))])
        raise UsageError(f"torch finds no device {name!r} here; choose from {choices}")
    torch.cuda.set_device(index)
    return torch.device("cuda", index)


def cpus() -> int:
    """How many this process may use, by its affinity and its cgroups' quotas."""
    quotas = [each.split() for each in _limits("cpu.max")]
    quotas += map(list, zip(_limits("cpu.cfs_quota_us"), _limits("cpu.cfs_period_us"), strict=True))
    shares = [math.ceil(int(quota) / int(period)) for quota, period in quotas if quota.isdigit()]
    return min([int(numba.config.NUMBA_NUM_THREADS), *shares])


def _limits(name: str) -> list[str]:
    """That file of our cgroup and of each above it. Slurm limits the job, and Docker the root."""
    files = []
    for line in _OWN_CGROUPS.read_text().splitlines() if _OWN_CGROUPS.is_file() else ():
        _, controllers, own = line.split(":", 2)
        groups = [Path(own.lstrip("/")), *Path(own.lstrip("/")).parents]
        files += [_CGROUPS / controllers / group / name for group in groups]
    return [file.read_text().strip() for file in files if file.is_file()]


def threads_for_each(cores: int, processes: int) -> int:
    return min(max(cores // processes, 1), _MOST_USEFUL_THREADS)


def use_threads(threads: int) -> None:
    threads = threads or threads_for_each(cpus(), int(os.environ.get("LOCAL_WORLD_SIZE", 1)))
    # With OpenMP, Numba shares torch's pool; two pools would spin against each other.
    numba.config.THREADING_LAYER_PRIORITY = ["omp", "tbb", "workqueue"]
    numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))
    torch.set_num_threads(threads)  # second, because starting Numba's pool can reset it


def keep_freed_memory() -> None:
    """Stop glibc from returning each batch's memory to the system, only to fault it in again.

    It keeps blocks as large as the largest that it has seen freed, up to 32 MiB.
    """
    np.empty(31 << 20, np.uint8)


def uses_bfloat16(precision: str, backbone: str, spec: EnvSpec, device: torch.device) -> bool:
    if precision != "auto":
        return precision == "bfloat16"
    if all(len(shape) == 1 for shape in spec.shapes.values()):
        return False
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    has_kernels = backbone in ("auto", "cnn")  # which are float32, and quicker still
    return not has_kernels and bool(torch.cpu._is_avx512_bf16_supported())


def memory(device: torch.device) -> int:
    """Bytes on the card, or on the machine within its cgroups' limits."""
    if device.type == "cuda":
        return int(torch.cuda.get_device_properties(device).total_memory)
    limits = _limits("memory.max") + _limits("memory.limit_in_bytes")
    return min([psutil.virtual_memory().total, *(int(each) for each in limits if each.isdigit())])


def describe(device: torch.device) -> dict[str, object]:
    gpu = {"gpu": torch.cuda.get_device_name(device)} if device.type == "cuda" else {}
    return gpu | {
        "device": str(device),
        "cpu": f"{platform.machine()} {numba.core.codegen.ll.get_host_cpu_name()}",
        "threads": torch.get_num_threads(),
        "system": platform.system(),
    }


def versions(*others: str) -> dict[str, str]:
    packages = ("spacewar-rl", "torch", "numpy", "numba", *others)
    return {"python": platform.python_version()} | {name: version(name) for name in packages}
