"""Envs from files and functions, batched envs, stock suites, and honest episodes."""

import random
import shutil
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from ale_py.vector_env import AtariVectorEnv
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv
from onnxruntime import InferenceSession

from algos.parts.background import Background
from algos.parts.replay import Replay
from runners import check_env, evaluate, export, load, train, watch
from runners.analysis.intervals import batches_if_alike
from runners.cli.options import gather
from runners.errors import UsageError
from runners.runs.folder import RunFolder
from runners.studies.checks import learned_return

CATCH = Path(__file__).parents[2] / "examples/catch.py"
QUICK = {"envs": 2, "steps": 64, "eval_games": 0, "final_games": 4, "quiet": True}
FILE = """
import gymnasium as gym

class Pays(gym.Env):
    action_space = observation_space = gym.spaces.Discrete(2)

    def __init__(self, pay=1):
        self.pay = pay

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, self.pay, True, False, {}

def make(Pay, evaluation):
    return Pays(Pay if evaluation else 0)
"""


@pytest.mark.parametrize("processes", ["auto", "always"])
def test_a_file_and_its_options_are_kept_with_the_run(processes, monkeypatch):
    Path("mine.py").write_text(FILE)
    run = train(gather(["options.Pay=3"]), env="mine.py", processes=processes, **QUICK)
    assert run.summary["evaluation"]["return"]["mean"] == 3
    assert RunFolder(run.path).read_metrics()[-1]["episode/return"] == 0
    Path("mine.py").unlink()
    moved = Path(shutil.move(run.path, "elsewhere")).absolute()
    monkeypatch.chdir(moved / "plugins")
    assert train(resume=moved, steps=128, quiet=True).summary["steps"] == 128
    assert evaluate(moved, games=2, options={"Pay": 7})["return"]["mean"] == 7


def test_options_are_typed_as_toml_and_other_text_stays_text():
    texts = ["5", "0.5", "True", "[1, 2]", "'5'", "007", "8x8", "2020-01-01"]
    found = [gather([f"options.a={text}"])["options.a"] for text in texts]
    assert found == [5, 0.5, True, [1, 2], "5", "007", "8x8", "2020-01-01"]


def test_a_function_of_a_script_and_a_module_in_the_working_folder():
    Path("local.py").write_text(FILE + "gym.register('Pays-v0', Pays)")
    script = (
        f"{FILE}\nfrom runners import train\ntrain(env=lambda: Pays(5), resume='one', **{QUICK})"
    )
    Path("script.py").write_text(f"{script}\ntrain(env='local:Pays-v0', resume='two', **{QUICK})")
    for _ in range(2):  # the second time, it is still the same run
        subprocess.run([sys.executable, "-P", "script.py"], check=True, timeout=100)
    Path("script.py").unlink()
    assert evaluate("one", games=2)["return"]["mean"] == 5
    assert evaluate("two", games=2)["return"]["mean"] == 1


class Counter(gym.Env):
    """Counts to a random length, pays each action, and allows only those of the count's parity."""

    action_space, observation_space = spaces.Discrete(4), spaces.Box(0, 9, (2,))

    def show(self):
        mask = np.arange(4) % 2 == self.time % 2
        return np.array([self.time, self.length], np.float32), {"action_mask": mask}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.length = 0, self.np_random.integers(1, 5)
        return self.show()

    def step(self, action):
        assert action % 2 == self.time % 2
        self.time += 1
        (seen, info), over = self.show(), self.time == self.length
        return seen, float(action), over and self.time > 2, over and self.time <= 2, info


class Opaque(VectorEnv):
    """In same-step mode, with no way to reset one env."""

    def __init__(self, envs):
        inner = SyncVectorEnv([Counter] * envs, autoreset_mode=AutoresetMode.SAME_STEP)
        vars(self).update(vars(inner), step=inner.step, reset=lambda seed: inner.reset(seed=seed))


@pytest.mark.parametrize("mode", [*AutoresetMode, "opaque"])
def test_a_vector_env_in_any_mode_gives_whole_true_episodes(make_trainer, mode):
    def make(num_envs):
        is_opaque = mode == "opaque"
        return (
            Opaque(num_envs)
            if is_opaque
            else SyncVectorEnv([Counter] * num_envs, autoreset_mode=mode)
        )

    gym.registry.pop("Counter-v0", None)
    gym.register("Counter-v0", vector_entry_point=make)
    trainer = make_trainer(env="Counter-v0", envs=5)
    step, valid = trainer.env.current(), 0
    for _ in range(100):
        actions = trainer.algorithm.act(step)
        before, step = step, trainer.env.step(actions)
        (time, length), ended = step.observation["vector"].T, before.terminated | before.truncated
        earlier = before.observation["vector"][step.valid]
        assert step.first[ended].all()
        assert torch.equal(step.observation["vector"][step.valid], earlier + torch.tensor([1, 0]))
        assert not earlier[before.first[step.valid], 0].any()
        assert torch.equal(step.reward, (actions * step.valid).float())
        assert torch.equal(step.terminated, step.valid & (time == length) & (time > 2))
        assert torch.equal(step.truncated, step.valid & (time == length) & (time <= 2))
        valid += int(step.valid.sum())
    assert valid / 500 == pytest.approx(0.5 if mode == "opaque" else 2.5 / 3.5, abs=0.06)


def test_the_torch_example_keeps_the_contract_and_resumes_exactly():
    assert [each.passed for each in check_env(str(CATCH))] == [True] * 6
    settings = QUICK | {"env": str(CATCH), "schedule_steps": 512, "eval_games": 2}
    train(out="whole", **settings | {"steps": 512})
    train(out="parts", **settings | {"steps": 256})
    train(resume="parts", steps=512, quiet=True)
    whole, parts = (RunFolder(run).read_checkpoint()["policy"] for run in ("whole", "parts"))
    torch.testing.assert_close(whole, parts, rtol=0, atol=0)
    watch("whole", out="game.gif")
    assert Path("game.gif").stat().st_size > 500


@pytest.mark.parametrize(
    ("old", "new", "failed"),
    [
        ("planes.byte() * 255", "planes.float()", "gives what its spec says"),
        (
            "self.uniform(1)[:, 0]",
            "torch.tensor(__import__('random').random())",
            "repeats a seed's",
        ),
        ("landed = ", "_ = int(actions[0]); landed = ", "can be a CUDA graph"),
    ],
)
def test_the_env_checker_finds_planted_faults(old, new, failed):
    Path("faulty.py").write_text(CATCH.read_text().replace(old, new))
    assert next(each.name for each in check_env("faulty.py") if not each.passed).startswith(failed)


@pytest.mark.parametrize(
    ("env", "shapes"),
    [
        ("ALE/Pong-v5", {"pixels": (4, 84, 84)}),
        ("MinAtar/Breakout-v1", {"pixels": (4, 10, 10)}),
        ("MiniGrid-DoorKey-5x5-v0", {"direction": (4,), "image": (3, 7, 7)}),
        ("popgym-RepeatPreviousEasy-v0", {"vector": (4,)}),
        ("LunarLander-v3", {"vector": (8,)}),
        ("Hopper-v5", {"vector": (11,)}),
    ],
)
def test_stock_ids_work_as_typed(make_trainer, env, shapes):
    trainer = make_trainer(env=env, envs=2, cycle=4)
    trainer.cycle()
    assert trainer.env.spec.shapes == shapes
    assert trainer.statistics.learner_means()["learner/gradient_norm"] > 0


def test_atari_clips_rewards_only_for_the_learner_and_keeps_each_frame_once(make_trainer):
    own = {"envs": 1, "cycle": 900, "replay_size": 1000, "batch_size": 1, "backbone": "cnn"}
    trainer = make_trainer(env="ALE/SpaceInvaders-v5", algo="ddqn", **own)
    shown, act = [], trainer.algorithm.act
    trainer.algorithm.act = lambda step: shown.append(step.observation["pixels"]) or act(step)
    trainer.cycle()
    replay: Replay = trainer.algorithm.replay
    assert replay["reward"].unique().tolist() == [0, 1]
    assert trainer.statistics.take(trainer.env.scores)["episode/return"] >= 30
    assert torch.equal(replay.observation(torch.arange(900))["pixels"], torch.cat(shown))
    assert sum(each.nbytes for each in replay.buffers()) < 7100 * 1000


@pytest.mark.parametrize("algo", ["ppo", "ddqn"])
def test_pongs_cnn_sees_little_but_the_ball_and_paddles_and_exports(algo):
    replay = {"replay_size": 1000} if algo == "ddqn" else {}
    short = QUICK | {"steps": 256, "final_games": 2, "episode_limit": 100, "clips": False}
    train(env="ALE/Pong-v5", algo=algo, out="run", **short, **replay)
    env, policy = AtariVectorEnv("pong", 4), load("run").policy
    env.reset(seed=0)
    frames = [env.step(np.arange(4))[0].copy() for _ in range(30)][-1]
    (background,) = (each for each in policy.modules() if isinstance(each, Background))
    assert 0 < background(torch.tensor(frames)).count_nonzero() < frames.size / 20

    rest = {
        "state": np.zeros((4, 0), "f"),
        "first": np.ones(4, bool),
        "noise": np.full(4, 0.5, "f"),
    }
    (actions, _) = InferenceSession(export("run")).run(None, {"pixels": frames} | rest)
    expected, _ = policy({"pixels": torch.tensor(frames)}, *map(torch.tensor, rest.values()))
    assert actions.tolist() == expected.tolist()


class Paying(gym.Env):
    """`pay(self, action)` for each of `length` steps."""

    action_space, observation_space = spaces.Discrete(2), spaces.Discrete(1)

    def __init__(self, pay, length=1):
        self.pay, self.length, self.own = pay, length, np.random.default_rng(0)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return 0, {}

    def step(self, action):
        self.time += 1
        return 0, self.pay(self, action), self.time == self.length, False, {}


def paying(pay, length=1):
    gym.registry.pop("Paying-v0", None)
    gym.register("Paying-v0", lambda: Paying(pay, length))
    return "Paying-v0"


def test_the_seed_decides_the_global_generators():
    env = paying(lambda *_: random.random() + np.random.random())
    scores = [train(env=env, seed=seed, **QUICK).summary["evaluation"] for seed in (0, 0, 1)]
    assert scores[0] == scores[1] != scores[2]
    assert scores[0]["return"]["low"] < scores[0]["return"]["high"]


def test_copies_that_play_alike_are_not_counted_as_independent():
    run = train(env=paying(lambda env, _: env.own.normal()), **QUICK | {"envs": 16})
    assert evaluate(run.path, games=96)["independent_games"] == 6
    draws = torch.randn(400, 96)
    assert sum(batches_if_alike(each, 16) is not None for each in draws) <= 10


def test_an_episode_that_our_limit_cuts_is_reported():
    run = train(env=paying(lambda *_: 1.0, length=9), endless_limit=8, **QUICK)
    assert run.summary["evaluation"]["cut"] == 4
    assert "cut" not in evaluate(run.path, games=4, endless_limit=9)


def test_an_env_that_opens_only_once_trains_and_is_scored():
    Path("once.py").write_text(
        FILE.partition("def make")[0]
        + """
import os

def make():
    os.close(os.open("in-use", os.O_CREAT | os.O_EXCL))
    env = Pays()
    env.close = lambda: os.remove("in-use")
    return env
"""
    )
    run = train(env="once.py", **QUICK | {"envs": 1, "eval_games": 2})
    assert run.summary["evaluation"]["return"]["mean"] == 1
    assert evaluate(run.path, games=9)["return"]["mean"] == 1
    with pytest.raises(UsageError, match="FileExistsError"):
        train(env="once.py", processes="never", **QUICK)


@pytest.mark.parametrize("algo", ["a2c", "reinforce", "ddqn", "c51", "sarsa", "olgarb"])
def test_the_rewards_scale_changes_nothing_that_is_learned(make_trainer, algo):
    def weights(unit):
        env = paying(lambda env, action: unit * (action + env.np_random.random()), length=7)
        trainer = make_trainer(env=env, algo=algo, envs=4)
        while trainer.steps < 512:
            trainer.cycle()
        return list(trainer.algorithm.policy.parameters())

    torch.testing.assert_close(weights(2.0**-10), weights(2.0**10), atol=1e-6, rtol=0)


def test_replay_holds_all_its_rewards_at_one_scale(make_trainer):
    trainer = make_trainer(env=paying(lambda *_: 1.0, length=99), algo="ddqn", envs=1, gamma=1)
    for _ in range(5):
        trainer.cycle()
    assert trainer.algorithm.replay["reward"][:20].tolist() == pytest.approx([10 / 20] * 20)


def test_a_value_learner_takes_the_gamble_that_pays_more():
    env = paying(lambda env, action: 300.0 * (env.np_random.random() < 0.2) if action else 25.0)
    assert learned_return({"env": env, "algo": "ddqn", "steps": 8000, "threads": 1}) > 40
