"""What someone meets who writes an algorithm of their own."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch

from algos import registry
from algos.a2c import A2C, A2CSettings
from algos.parts.optimiser import Optimiser
from runners import compare, evaluate, load, train
from runners.cli.catalogue import settings
from runners.config.resolve import resolve
from runners.errors import RunError, UsageError
from runners.runs.folder import RunFolder
from runners.studies import lessons
from runners.studies.checks import check, learned_return

TINY = {"env": "CartPole-v1", "steps": 512, "envs": 4, "eval_games": 0, "final_games": 2}
TINY |= {"quiet": True, "device": "cpu"}


def subclass_of(name, body="    pass"):
    module, kind = registry.available()[name].value.split(":")
    Path("mine.py").write_text(f"from {module} import {kind}\nclass Mine({kind}):\n{body}\n")
    return "mine.py"


@pytest.mark.parametrize(
    ("algo", "task"),
    [
        *((name, {"obs": "vector"}) for name in registry.available() if name != "sac"),
        *((name, {"env": "CartPole-v1"}) for name in registry.suited_to("discrete")),
        ("a2c", {"obs": "pixels"}),
        ("sac", {"env": "Pendulum-v1"}),
    ],
    ids=str,
)
def test_an_empty_subclass_trains_as_its_parent_does(make_trainer, algo, task):
    states, configs = [], []
    for name in (algo, subclass_of(algo)):
        configs.append(resolve({"algo": name, **task}).model_dump(exclude={"algo"}))
        trainer = make_trainer(algo=name, envs=8, **task)
        for _ in range(3):
            trainer.cycle()
        states.append(trainer.algorithm.state_dict())
    assert configs[0] == configs[1]
    torch.testing.assert_close(*states, rtol=0, atol=0)


def test_a_declared_default_wins_and_each_value_says_whence_it_came():
    Path("ppo.py").write_text(
        "from algos.ppo import PPO, PPOSettings\n"
        "class Own(PPOSettings):\n    gamma: float = 0.5\n"
        "class Mine(PPO):\n    Settings = Own\n"
    )
    rows, notes = settings("ppo.py")
    cells = {row["Setting"]: row["gym"].split() for row in rows}
    origins = dict(note.split(" ", 1) for note in notes)
    assert (cells["gamma"][0], origins[cells["gamma"][1]]) == ("0.5", "class Own")
    assert origins[cells["epochs"][1]] == "defaults.toml [for.ppo.COLUMN]"
    assert cells["clip"] == ["0.2"]


def test_a_member_of_a_family_takes_those_presets_that_it_has():
    Path("mine.py").write_text("from algos import *\nclass Mine(Algorithm):\n    family = 'replay'")
    assert resolve({"algo": "mine.py", "obs": "vector"}).learner.optimiser == "muon"


BESIDE = {
    "mine.py": "import helpers\nfrom algos.a2c import A2C\nclass Mine(A2C):\n"
    "    def learn(self, rollout):\n        from tools.late import TWO\n"
    "        return super().learn(rollout) | {'own': helpers.VALUE * TWO}\n",
    "helpers.py": "import torch\nfrom tools import numbers\nVALUE = torch.tensor(numbers.BASE)\n",
    "tools/numbers.py": "BASE = 1.0\n",
    "tools/late.py": "from .numbers import BASE\nTWO = 2 + 0 * BASE\n",
    "unused.py": "raise SystemExit\n",
}


def test_files_beside_a_plugin_are_kept_hashed_and_need_trust():
    for name, text in BESIDE.items():
        Path("idea", name).parent.mkdir(parents=True, exist_ok=True)
        Path("idea", name).write_text(text)
    train(algo="idea/mine.py", out="runs/one", **TINY)
    Path("idea/tools/numbers.py").write_text("BASE = 3.0\n")
    train(algo="idea/mine.py", out="runs/three", **TINY)
    shutil.rmtree("idea")
    for name, value in (("one", 2), ("three", 6)):
        train(resume=f"runs/{name}", steps=1024, quiet=True)
        assert {row["own"] for row in RunFolder(f"runs/{name}").read_metrics()} == {value}
    assert not list(Path("runs").rglob("unused.py"))
    assert list(compare("runs").differences) == ["algo"]

    Path("runs/one/plugins/algo/helpers.py").write_text("raise SystemExit")
    with pytest.raises(UsageError, match="was trained with algo"):
        evaluate("runs/one")
    Path("runs/one/identity.json").unlink()
    with pytest.raises(UsageError, match=r"helpers\.py.*--trust"):
        evaluate("runs/one")


def test_a_local_class_trains_and_another_process_opens_its_run():
    bonus = 7.0

    class Own(A2CSettings):
        extra: float = 2.0

    class Idea(A2C):
        Settings = Own

        def learn(self, rollout):
            return super().learn(rollout) | {"own": torch.tensor(bonus * self.settings.extra)}

    train(algo=Idea, extra=3, out="run", **TINY)
    subprocess.run(
        [sys.executable, "-m", "runners", "train", "--resume", "run", "--steps", "1k"], check=True
    )
    assert {row["own"] for row in RunFolder("run").read_metrics()} == {21}
    assert train(algo=A2C, **TINY).config.algo == "a2c"


NOTEBOOK = """
import sys
from pydantic import model_validator
from algos.ppo import PPO, PPOSettings
from runners import train

class Own(PPOSettings):
    extra: float = 2.0
    @model_validator(mode="after")
    def _any(self):
        return self

class Idea(PPO):
    Settings = Own
    def learn(self, rollout):
        assert "a" in {"a", "b", "c"}
        return super().learn(rollout) # EDIT

tiny = dict(env="CartPole-v1", envs=1, steps=1, final_games=1, eval_games=0)
for seed in sys.argv[1:]:
    train(algo=Idea, seed=seed, resume=f"runs/{seed}", **tiny)
"""


def test_a_notebooks_class_is_the_same_in_a_new_process_until_it_is_edited():
    for code, seeds in (
        (NOTEBOOK, "01"),
        ("\n" + NOTEBOOK, "02"),
        (NOTEBOOK.replace("# EDIT", "| {}"), "3"),
    ):
        subprocess.run([sys.executable, "-c", code, *seeds], check=True)
    assert sorted(row["seeds"] for row in compare("runs").groups) == [1, 3]


def test_a_run_starts_from_anothers_weights_and_keeps_them():
    first = train(algo="ddqn", out="first", **TINY)
    weights = RunFolder(first.path).read_checkpoint()["policy"]
    train(algo="ddqn", init_from="first", out="second", seed=1, learning_starts="1M", **TINY)
    shutil.rmtree("first")
    train(resume="second", steps=1024, quiet=True)
    state = RunFolder("second").read_checkpoint()["algorithm"]
    for key in (key for key in weights if "normalisers" not in key):
        for holder in ("policy.network.", "target."):
            assert torch.equal(state[key.replace("network.", holder, 1)], weights[key])
    assert resolve({}, "second/config.toml").init_from.endswith(
        "second/initial/first/checkpoint.pt"
    )
    train(algo="a2c", init_from="second", **TINY)
    with pytest.raises(UsageError, match="holds another network"):
        train(init_from="ace-vector", **TINY)


def test_a_shipped_policy_starts_a_run_that_plays_well_at_once():
    run = train(
        obs="vector",
        init_from="ace-vector",
        steps=1,
        envs=8,
        learning_rate=1e-9,
        final_games=20,
        eval_games=0,
        quiet=True,
    )
    assert run.summary["evaluation"]["lifetime"]["mean"] > 250


def test_on_log_sees_every_line_and_may_stop_the_run():
    seen = []
    run = train(on_log=lambda line: seen.append(line) or line["step"] >= 256, out="run", **TINY)
    assert (run.summary["steps"], run.summary["finished"]) == (256, False)
    rows = RunFolder("run").read_metrics()
    assert [line["loss/total"] for line in seen] == [row["loss/total"] for row in rows]
    with pytest.raises(ZeroDivisionError):
        train(resume="run", on_log=lambda _: 1 / 0, quiet=True)
    assert RunFolder("run").read_checkpoint()["steps"] == 320


def test_greedy_play_takes_the_largest_logit_that_outputs_shows():
    run = train(**TINY | {"env": lessons.env_id("Match"), "steps": 640, "learning_rate": 3e-4})
    outputs = load(run.path).outputs({"vector": np.arange(3)[:, None]})
    assert (outputs["logits"].argmax(axis=1).tolist(), outputs["values"].shape) == ([0, 1, 2], (3,))
    sampled, greedy = (
        evaluate(run.path, games=100, greedy=x)["return"]["mean"] for x in (False, True)
    )
    assert sampled < 0.9 < greedy == 1


@pytest.mark.parametrize("algo", ["drqn", "c51"])
def test_q_values_name_the_action_and_leave_the_memory_alone(algo):
    pilot = load(train(algo=algo, **TINY).path)
    observation, _ = gym.make("CartPole-v1").reset(seed=0)
    once, again = (pilot.outputs(observation)["q_values"] for _ in range(2))
    assert (once.shape, once.tolist(), once.argmax()) == ((2,), again.tolist(), pilot(observation))


def test_a_value_learner_waits_and_copies_its_target_at_intervals(make_trainer):
    def flat(network):
        return torch.nn.utils.parameters_to_vector(network.parameters())

    options = {"envs": 4, "cycle": 4, "n_step": 1, "learning_starts": 48, "target_every": 5}
    trainer = make_trainer(algo="ddqn", env="CartPole-v1", **options)
    online, target = trainer.algorithm.policy.network, trainer.algorithm.target
    moved, copied = [], []
    for _ in range(10):
        before = flat(online)
        trainer.cycle()
        moved.append(not torch.equal(before, flat(online)))
        copied.append(torch.equal(flat(target), flat(online)))
    assert moved == [False] * 2 + [True] * 8
    assert copied[2:] == [False, False, True, False, False, False, False, True]


BATCH_NORM = """
from torch import nn
class Layers(nn.Sequential):
    def forward(self, observation):
        return super().forward(observation["vector"])
def backbone(shapes):
    return Layers(nn.Linear(shapes["vector"][0], 32), nn.BatchNorm1d(32), nn.ReLU())
"""


@pytest.mark.parametrize(
    ("algo", "more"), [("a2c", {}), ("ddqn", {}), ("sarsa", {}), ("ppo", {"envs": 1})], ids=str
)
def test_a_backbone_may_have_batch_norm(algo, more):
    Path("norm.py").write_text(BATCH_NORM)
    task = {
        "env": lessons.env_id("Match"),
        "steps": {"a2c": 40_000, "ppo": 4000}.get(algo, 12_000),
        "device": "cpu",
    }
    assert learned_return({"algo": algo, "backbone": "norm.py", **task, **more}) > 0.9


@pytest.mark.slow
def test_the_checker_passes_a_sound_algorithm_that_needs_rewards_as_they_are():
    body = "    def learn(self, rollout):\n        rollout.reward.mul_(rollout.reward <= 1)\n"
    body += "        return super().learn(rollout)"
    results = list(check(subclass_of("a2c", body)))
    assert all(each.passed for each in results)
    assert "reward_scale=1" in results[-1].detail


@pytest.mark.parametrize("fault", ["nan", "inf"])
def test_a_nan_in_an_optimiser_whose_scalars_are_dropped_stops_the_run(fault):
    class Two(A2C):
        def __init__(self, settings, setup):
            super().__init__(settings, setup)
            self.extra = torch.nn.Parameter(torch.ones(1))
            self.second = Optimiser([self.extra], settings, setup.progress, learning_rate=0.1)

        def learn(self, rollout):
            self.second.minimise(self.extra.sum() * float(fault))
            return super().learn(rollout)

    with pytest.raises(RunError, match="second's gradient"):
        train(algo=Two, **TINY)


def test_a_package_that_is_installed_while_python_runs_is_found(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(tmp_path)
    os.utime(tmp_path, (0, 0))
    assert "late" not in registry.available()
    Path("late-1.dist-info").mkdir()
    Path("late-1.dist-info/entry_points.txt").write_text("[spacewar.algorithms]\nlate = m:Late\n")
    assert "late" in registry.available()
