"""`kill -9` at any moment loses nothing but time."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch

from runners.runs.folder import RunFolder

# Each start is forked from one warm process, since twenty imports of torch would take minutes.
KILLER = """
import os, random, signal, time
from pathlib import Path
os.environ["NUMBA_THREADING_LAYER"] = "workqueue"  # OpenMP's does not survive a fork
from runners import train

SETTINGS = dict(algo="ddqn", obs="vector", steps=30_000, envs=16, batch_size=32, replay_size=20_000)
SETTINGS |= dict(checkpoint_every=640, eval_games=2, final_games=0, time_limit=6, threads=1)
SETTINGS |= dict(device="cpu", quiet=True)

def start():
    if child := os.fork():
        return child
    try:
        train(resume="killed", **SETTINGS)
        os._exit(0)
    finally:
        os._exit(1)

train(out="whole", **SETTINGS)
draws = random.Random(0)
partial, config = Path("killed/checkpoint.pt.partial"), Path("killed/config.toml")
for kill in range(20):
    partial.unlink(missing_ok=True)
    written = config.exists() and config.stat().st_mtime_ns
    child = start()
    if kill % 5:  # the others are killed as they start
        while written == (config.exists() and config.stat().st_mtime_ns):
            time.sleep(0.001)
    time.sleep(draws.uniform(0, 0.1))
    while kill % 2 and not partial.exists():
        assert os.waitpid(child, os.WNOHANG)[0] == 0
    os.kill(child, signal.SIGKILL)
    assert os.waitpid(child, 0)[1] == signal.SIGKILL
    print("saving" if partial.exists() else "running", flush=True)
assert os.waitpid(start(), 0)[1] == 0
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_a_run_killed_twenty_times_ends_as_an_unbroken_one():
    moments = subprocess.check_output(
        [sys.executable, "-c", KILLER], text=True, timeout=300
    ).split()
    assert len(moments) == 20
    assert min(moments.count("saving"), moments.count("running")) >= 3
    for file in ("checkpoint.pt", "best.pt"):
        whole, killed = (
            RunFolder(run).read_checkpoint(Path(run, file)) for run in ("whole", "killed")
        )
        assert all(torch.equal(whole["policy"][k], killed["policy"][k]) for k in whole["policy"])
    steps = [
        [line.split(",")[0] for line in Path(run, "metrics.csv").read_text().splitlines()]
        for run in ("whole", "killed")
    ]
    assert steps[0] == steps[1]
