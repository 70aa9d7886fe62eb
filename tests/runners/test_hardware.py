from pathlib import Path

import pytest
import torch

from render import caching
from runners import hardware

V2 = {"job/memory.max": "3000", "job/step/memory.max": "max", "job/cpu.max": "250000 100000"}
V1 = {"memory/job/memory.limit_in_bytes": "3000", "cpu,cpuacct/job/step/cpu.cfs_quota_us": "25"}
V1 |= {"cpu,cpuacct/job/step/cpu.cfs_period_us": "10"}


@pytest.mark.parametrize(
    ("own", "files"),
    [
        ("0::/job/step", V2),
        ("0::/", {"memory.max": "3000", "cpu.max": "300000 100000"}),
        ("4:memory:/job/step\n2:cpu,cpuacct:/job/step", V1),
    ],
)
def test_limits_are_found_in_our_cgroup_and_above_it(monkeypatch, own, files):
    for name, text in (files | {"own": own, "other/memory.max": "1"}).items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text + "\n")
    monkeypatch.setattr(hardware, "_OWN_CGROUPS", Path("own"))
    monkeypatch.setattr(hardware, "_CGROUPS", Path())
    monkeypatch.setattr("numba.config.NUMBA_NUM_THREADS", 64)
    assert (hardware.memory(torch.device("cpu")), hardware.cpus()) == (3000, 3)


def test_another_cpu_has_other_cache_files(monkeypatch):
    here = caching._digest.__wrapped__(Path())
    monkeypatch.setattr(caching.llvm, "get_host_cpu_name", lambda: "another")
    assert caching._digest.__wrapped__(Path()) != here
