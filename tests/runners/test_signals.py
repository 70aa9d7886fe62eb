"""Signals to a whole process group, and workers that die, lose nothing."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from runners import train
from runners.errors import RunError
from runners.runs.folder import RunFolder
from runners.stopping import caught_signals

ENDLESS = "--steps 1b --envs 2 --out run --set log_every=64 final_games=0 eval_games=2"
IN_WORKERS = "--env CartPole-v1 --algo ddqn --set processes=always replay_size=1000"

# Each start is forked from one warm process, since fifty imports of torch would take minutes.
FIFTY_TIMES = f"""
import os, random, signal, sys, time
from pathlib import Path
os.environ["NUMBA_THREADING_LAYER"] = "workqueue"  # OpenMP's does not survive a fork
import psutil
from runners import cli
from runners import train
from runners.runs.folder import RunFolder

train(obs="vector", steps=64, envs=2, eval_games=0, final_games=1, threads=1, quiet=True)
draws = random.Random(0)
for trial in range(50):
    os.chdir(Path(sys.argv[1], str(trial % 2)))
    run, flags = RunFolder("run"), ["--obs vector", {IN_WORKERS!r}][trial % 2]
    before = run.read_summary().get("steps", 0)
    if not (child := os.fork()):
        os.setsid()
        line = f"{{flags}} {ENDLESS} eval_every=2k threads=1"
        sys.argv[1:] = line.replace("--out", "--resume").split()
        try:
            cli.train_main()
        except SystemExit as stop:
            os._exit(stop.code)
    while not (run.metrics_file.exists() and run.read_metrics()[-1]["step"] > before):
        assert os.waitpid(child, os.WNOHANG)[0] == 0
        time.sleep(0.01)
    time.sleep(draws.uniform(0, 0.2))
    everyone = psutil.Process(child).children() if trial % 8 > 3 else []  # as Slurm does
    os.killpg(child, signal.SIGTERM)
    for worker in everyone:
        os.kill(worker.pid, signal.SIGTERM)
    if trial % 4 > 1:
        time.sleep(draws.uniform(0, 0.01))
        os.killpg(child, signal.SIGTERM)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) in (143, -15)
    assert run.read_checkpoint()["steps"] == run.read_summary()["steps"] > before
    assert run.read_metrics()[-1]["step"] <= run.read_summary()["steps"]
    print("SAVED", flush=True)
"""


@pytest.mark.slow
def test_fifty_group_sigterms_each_leave_a_checkpoint_that_resumes():
    for folder in "01":
        Path(folder).mkdir()
    command = [sys.executable, "-c", FIFTY_TIMES, Path.cwd()]
    assert subprocess.check_output(command, text=True, timeout=400).count("SAVED") == 50


def test_only_a_second_ctrl_c_aborts():
    with caught_signals() as caught:
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGTERM):
            signal.raise_signal(number)
        assert len(caught) == 3
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)


def test_workers_that_die_at_once_end_the_run_with_one_line_and_a_save():
    command = [sys.executable, "-m", "runners", "train", *f"{IN_WORKERS} {ENDLESS}".split()]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while not Path("run/metrics.csv").exists() and process.poll() is None:
            time.sleep(0.05)
        for worker in psutil.Process(process.pid).children():
            os.kill(worker.pid, signal.SIGKILL)
        *notices, last = process.communicate(timeout=60)[1].splitlines()
    steps = RunFolder("run").read_checkpoint()["steps"]
    assert (process.returncode, len(notices)) == (1, 4)
    assert last == f"Error: an env's process died with status -9; step {steps:,} is saved in run"


FAILS_ONCE = """
import os
import gymnasium as gym
from gymnasium.envs.classic_control import CartPoleEnv

class Fails(CartPoleEnv):
    steps = 0

    def step(self, action):
        self.steps += 1
        fault = os.environ.get("FAULT")
        if (fault == "training" and self.steps == 35) or (fault == "scoring" and self.late):
            raise OSError("the simulator is gone")
        return super().step(action)

def make():
    env = Fails()
    env.late = os.path.exists("run/metrics.csv")
    return env

gym.register("Fails-v0", make, max_episode_steps=20)
"""


@pytest.mark.parametrize(("fault", "steps"), [("training", 96), ("scoring", 128)])
def test_an_error_in_a_worker_is_named_and_the_run_goes_on_from_there(monkeypatch, fault, steps):
    Path("fails.py").write_text(FAILS_ONCE)
    monkeypatch.syspath_prepend(".")
    monkeypatch.setenv("FAULT", fault)
    settings = {"envs": 2, "steps": 256, "eval_every": 128, "eval_games": 1, "final_games": 0}
    with pytest.raises(
        RunError, match=rf"the simulator is gone \(fails\.py.*step {steps} is saved"
    ):
        train(env="fails:Fails-v0", processes="always", out="run", quiet=True, **settings)
    monkeypatch.delenv("FAULT")
    train(resume="run", processes="never", quiet=True)
    scored = [row["step"] for row in RunFolder("run").read_metrics() if "eval/return" in row]
    assert scored == [128, 256]
