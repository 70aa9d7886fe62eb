import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
import torch

from runners import sweep, train
from runners.errors import UsageError
from runners.runs.folder import RunFolder
from runners.sweeps.grid import points

QUICK = {"obs": "vector", "envs": 8, "steps": 512, "time_limit": 3, "device": "cpu"}
QUICK |= {"eval_games": 0, "final_games": 4, "threads": 1, "quiet": True}
SPACEWAR = Path(sys.executable).with_name("spacewar")


def test_points_are_every_combination_with_names_that_outlast_the_grid():
    assert list(points({"Seeds": "0-1", "gamma": "0.9", "algo": ["A2C", "my/own.py"]})) == [
        "a2c-gamma=0.9-seed0",
        "a2c-gamma=0.9-seed1",
        "own-gamma=0.9-seed0",
        "own-gamma=0.9-seed1",
    ]
    names = points({"env": ["a/b", "a:b", "../" * 200]})
    assert len(names) == 3
    assert all(Path(name).name == name and len(name) < 255 for name in names)


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ({"seed": "0-99999999999"}, "at most 10,000"),
        ({"seed": "1,1"}, "would both be seed1"),
        ({"gamma": []}, "no values for gamma"),
        ({"gama": [0.9, 0.8]}, "did you mean 'gamma'"),
    ],
)
def test_a_sweep_that_cannot_work_writes_nothing(grid, message):
    with pytest.raises(UsageError, match=message):
        sweep(grid, **QUICK)
    assert not Path("runs").exists()


def test_failures_stop_no_other_run_and_a_rerun_skips_what_is_finished():
    Path("my files").mkdir()
    Path("my files/dies.py").write_text(
        "import os\nfrom algos.a2c import A2C\n\n"
        "class Dies(A2C):\n    def learn(self, rollout):\n        os._exit(9)\n"
    )
    Path("my files/sweep.toml").write_text(
        'gamma = 0.5\n[grid]\nalgo = ["dies.py", "a2c", "ddqn"]\nentropy_weight = [0.25]'
    )
    died, finished, refused = sweep(config="my files/sweep.toml", **QUICK)
    assert "status 9" in died.error
    assert "unknown setting 'entropy_weight'" in refused.error
    assert (finished.error, finished.summary["evaluation"]["games"]) == (None, 4)
    learner = RunFolder(finished.path).read_config().learner
    assert (learner.gamma, learner.entropy_weight) == (0.5, 0.25)

    written = RunFolder(finished.path).summary_file.stat().st_mtime_ns
    (again,) = sweep({"algo": "a2c"}, config="my files/sweep.toml", **QUICK)
    assert again.summary == finished.summary
    assert RunFolder(finished.path).summary_file.stat().st_mtime_ns == written
    with pytest.raises(UsageError, match=r"gamma is 0\.5"):
        sweep({"algo": "a2c"}, config="my files/sweep.toml", gamma=0.6, **QUICK)


def test_a_flag_takes_the_place_of_an_axis():
    Path("sweep.toml").write_text('[grid]\n"learner.gamma" = [0.1, 0.2]\nseeds = [0, 1]')
    (run,) = sweep(config="sweep.toml", gamma=0.5, seed=7, **QUICK)
    config = RunFolder(run.path).read_config()
    assert (config.learner.gamma, config.seed) == (0.5, 7)


def wait_for(found):
    deadline = time.monotonic() + 150
    while not (result := found()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return result


DRAWS = """
import random, numpy
from algos.ddqn import DDQN

class Draws(DDQN):
    def learn(self, rollout):
        with open("turns", "a") as file:
            print(id(self), file=file)
        return super().learn(rollout)

    def act(self, step):
        return (super().act(step) + random.randrange(12) + numpy.random.randint(12)) % 12
"""


def test_runs_that_share_a_process_equal_the_same_runs_alone():
    Path("draws.py").write_text(DRAWS)
    settings = QUICK | {"eval_games": 2}
    runs = sweep({"algo": "a2c,draws.py", "seed": "0,1"}, workers=1, together=4, **settings)
    turns = Path("turns").read_text().split()
    assert turns[0] == turns[2] != turns[1]
    for run in runs:
        alone = train(run.settings, **settings)
        assert alone.summary["evaluation"] == run.summary["evaluation"]
        states = (RunFolder(each.path).read_checkpoint()["policy"] for each in (run, alone))
        torch.testing.assert_close(*states, atol=0, rtol=0)


@pytest.mark.parametrize("together", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_sigterm_saves_the_live_runs_and_starts_no_other(together):
    flags = "sweep --obs vector --seeds 0-2 --workers 1 --steps 1b --grid envs=8 log_every=64"
    flags += f" --together {together}"
    with subprocess.Popen([SPACEWAR, *flags.split()]) as command:
        try:
            wait_for(lambda: len(list(Path("runs/sweep").glob("*/metrics.csv"))) == together)
            children = psutil.Process(command.pid).children()
            for process in (command, *children, command):  # as under Slurm
                process.send_signal(signal.SIGTERM)
                time.sleep(0.02)
            assert command.wait(60) in (130, -signal.SIGTERM)
        finally:
            command.kill()
    assert not any(child.is_running() for child in children)
    saved = [RunFolder(run).read_checkpoint()["steps"] > 0 for run in Path("runs/sweep").iterdir()]
    assert saved == [True] * together


WAITS = """
import os, pathlib, time
from algos.a2c import A2C

class Waits(A2C):
    def learn(self, rollout):
        if flag := os.environ.get("DOOMED_NODE"):
            pathlib.Path(flag).touch()
            time.sleep(600)
        flag = os.environ.get("EVICTED")
        if flag and self.setup.progress > 0.5 and not os.path.exists(flag):
            pathlib.Path(flag).touch()
            os.kill(os.getpid(), 15)
        return super().learn(rollout)
"""
ON_RAY = """
import os, pathlib, socket, subprocess, sys, threading, time
from ray.cluster_utils import Cluster
from ray._private.node import Node
from runners import sweep

# Even with the dashboard and usage statistics off, this process asks cloud metadata servers.
assert callable(Node.start_api_server)
Node.start_api_server = lambda *_, **__: None
os.environ["EVICTED"] = str(pathlib.Path("evicted").absolute())
local = {"num_cpus": 1, "node_ip_address": "127.0.0.1", "object_store_memory": 80_000_000}
cluster = Cluster(initialize_head=True, head_node_args=local | {"include_dashboard": False})
flag = pathlib.Path("began").absolute()
doomed = cluster.add_node(env_vars={"DOOMED_NODE": str(flag)}, **local)

def lose_the_node():
    while not flag.exists():
        time.sleep(0.1)
    cluster.remove_node(doomed, allow_graceful=False)

threading.Thread(target=lose_the_node, daemon=True).start()
with socket.create_server(("127.0.0.1", 0)) as free:
    port = free.getsockname()[1]
flags = f"--host 127.0.0.1 --port {port} --mode legacy --address {cluster.address}"
gateway = subprocess.Popen([sys.executable, "-m", "ray.util.client.server", *flags.split()])
try:
    runs = sweep({"seed": "0,1"}, algo="waits.py", ray=cluster.address, out="ray", **QUICK)
    runs += sweep(ray=f"ray://127.0.0.1:{port}", out="from outside", **QUICK)
finally:
    gateway.kill()
    cluster.shutdown()
sys.exit("; ".join(run.error for run in runs if run.error) or None)
"""


@pytest.mark.slow
def test_a_ray_cluster_that_loses_a_node_and_stops_a_run_gives_the_local_results(monkeypatch):
    pytest.importorskip("ray")
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_worker_niceness", "0")  # or other tests starve its workers
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # on Linux too: only 127.0.0.1
    for name in ("initial_delay_ms", "period_ms", "timeout_ms"):
        monkeypatch.setenv(f"RAY_health_check_{name}", "1000")
    Path("waits.py").write_text(WAITS)
    subprocess.run([sys.executable, "-c", f"QUICK = {QUICK}" + ON_RAY], check=True, timeout=250)
    assert Path("began").exists()
    assert Path("evicted").exists()
    assert RunFolder("from outside/seed0").read_summary()["finished"]
    assert sorted(len(list(run.glob("events.*"))) for run in Path("ray").iterdir()) == [1, 2]
    for run in sweep({"seed": "0,1"}, algo="waits.py", **QUICK):
        here, there = RunFolder(run.path), RunFolder(Path("ray", run.path.name))
        assert there.read_summary()["evaluation"] == run.summary["evaluation"]
        policies = (folder.read_checkpoint()["policy"] for folder in (here, there))
        torch.testing.assert_close(*policies, atol=0, rtol=0)
        assert list(there.path.glob("events.*"))
