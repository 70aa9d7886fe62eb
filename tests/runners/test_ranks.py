"""Two real Gloo ranks, given what torchrun gives them, and bound to 127.0.0.1."""

import csv
import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from algos.registry import suited_to
from runners import evaluate, train
from runners.errors import UsageError
from runners.runs.folder import RunFolder

OWN_OPTIMISER = """
import torch
from algos.a2c import A2C

class Own(A2C):
    def __init__(self, settings, setup):
        super().__init__(settings, setup)
        self.extra = torch.nn.Linear(51, 1)
        self.sgd = torch.optim.SGD(self.extra.parameters(), lr=0.1)

    def learn(self, rollout):
        self.sgd.zero_grad()
        self.extra(rollout.observation["vector"]).square().mean().backward()
        self.sgd.step()
        return super().learn(rollout)
"""
SCRIPT = """
import sys
import torch
from algos.registry import suited_to
from runners import train
from runners.studies import lessons

torch.distributed.init_process_group("gloo")
quiet = {"device": "cpu", "quiet": True, "eval_games": 0, "final_games": 0, "log_every": 512}
short = {"obs": "vector", "envs": 32, "time_limit": 2, "normalise": True, **quiet}
short["checkpoint_every"] = "1b"
for algo in [*suited_to("discrete"), "own.py"]:
    train(algo=algo, steps=4096, out=f"zoo/{algo}", **short)
train(algo="ddqn", steps=2048, schedule_steps=4096, out="halves", **short)
train(resume="halves", steps=4096, quiet=True)
train(env=lessons.env_id("LateReward", "vector"), steps=16_000, envs=8, out="learns", **quiet)
# Only one rank is out of time, and both must stop.
train(steps="1b", minutes=[99, 0.005][torch.distributed.get_rank()], out="stops", **short)
torch.distributed.destroy_process_group()
"""


def two_ranks(folder, *arguments):
    listener = socket.create_server(("127.0.0.1", 0))
    port = listener.getsockname()[1]
    store = torch.distributed.TCPStore(
        "127.0.0.1", port, is_master=True, master_listen_fd=listener.detach()
    )
    shared = os.environ | {
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(store.port),
        "TORCHELASTIC_USE_AGENT_STORE": "True",
        "GLOO_SOCKET_IFNAME": "lo",
        "WORLD_SIZE": "2",
        "LOCAL_WORLD_SIZE": "2",
    }
    processes = [
        subprocess.Popen(
            [sys.executable, *arguments],
            env=shared | {"RANK": rank, "LOCAL_RANK": rank},
            cwd=folder,
            stdout=subprocess.PIPE,
        )
        for rank in "01"
    ]
    try:
        outputs = [process.communicate(timeout=200)[0] for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert [process.returncode for process in processes] == [0, 0]
    return outputs


def states(folder):
    checkpoint = RunFolder(folder).read_checkpoint()
    return checkpoint, *checkpoint["other_ranks"]


@pytest.mark.slow
def test_two_ranks_agree_learn_resume_and_stop_together():
    Path("own.py").write_text(OWN_OPTIMISER)
    two_ranks(".", "-c", SCRIPT)
    for algo in [*suited_to("discrete"), "own.py"]:
        first, second = states(f"zoo/{algo}")
        assert first["steps"] == 4096
        shared = [
            key for key in first["algorithm"] if key.startswith(("policy", "extra", "reward"))
        ]
        for key in shared:
            assert torch.equal(first["algorithm"][key], second["algorithm"][key]), (algo, key)
        assert not torch.equal(first["env"]["obstacles"], second["env"]["obstacles"])

    for whole, resumed in zip(states("zoo/ddqn"), states("halves"), strict=True):
        torch.testing.assert_close(whole["policy"], resumed["policy"], atol=0, rtol=0)
    with Path("zoo/a2c/metrics.csv").open() as file:
        episodes = sum(float(row["episode/count"] or 0) for row in csv.DictReader(file))
    assert episodes == 4096 / 8  # seven decisions and a reset each
    assert evaluate("learns", games=64, device="cpu")["return"]["mean"] > 0.9
    assert not RunFolder("stops").read_summary()["finished"]
    with pytest.raises(UsageError, match="trained by 2 processes"):
        train(resume="halves", steps=8192)


def test_the_command_joins_the_ranks_and_only_one_writes():
    flags = "--obs vector --steps 512 --envs 8 --device cpu --set eval_games=0 final_games=2"
    first, second = two_ranks(".", "-m", "runners", "train", *flags.split())
    assert (b"Trained 512 steps" in first, second) == (True, b"")
    (summary,) = Path("runs").glob("*/summary.json")
    assert json.loads(summary.read_text())["hardware"]["ranks"] == 2
