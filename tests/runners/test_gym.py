"""Foreign envs behind the tensor contract."""

import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces

from runners import train
from runners.checking import tasks
from runners.errors import RunError, UsageError


class Scripted(gym.Env):
    """Shows one fixed observation, and pays the action that it was given."""

    def __init__(self, space, observation, action_space):
        self.observation_space, self.observation, self.action_space = (
            space,
            observation,
            action_space,
        )

    def reset(self, *, seed=None, options=None):
        return self.observation, {}

    def step(self, action):
        return self.observation, float(action), False, False, {}


@pytest.fixture
def scripted(make_trainer):
    def make(space, observation, action_space=None):
        actions = action_space or spaces.Discrete(3, start=-1)
        gym.register("Scripted-v0", lambda: Scripted(space, observation, actions))
        return make_trainer(env="Scripted-v0", envs=2, processes="never")

    yield make
    del gym.registry["Scripted-v0"]


IMAGE = np.arange(20 * 24 * 3).reshape(20, 24, 3).astype(np.uint8)
PLANES = IMAGE.transpose(2, 0, 1)


@pytest.mark.parametrize(
    ("space", "observation", "expected"),
    [
        (spaces.Discrete(3, start=5), 6, {"vector": [0, 1, 0]}),
        (spaces.MultiDiscrete([2, 3]), np.array([1, 0]), {"vector": [0, 1, 1, 0, 0]}),
        (spaces.Box(0, 9, (2, 2), np.float64), np.eye(2), {"vector": [1, 0, 0, 1]}),
        (spaces.Box(0, 255, IMAGE.shape, np.uint8), IMAGE, {"pixels": PLANES}),
        (spaces.Box(0, 255, PLANES.shape, np.uint8), PLANES, {"pixels": PLANES}),
        (spaces.Box(0, 255, (20, 24), np.uint8), PLANES[0], {"pixels": PLANES[:1]}),
        (
            spaces.Dict(a=spaces.Tuple([spaces.Discrete(2)]), b=spaces.MultiBinary(2)),
            {"a": (1,), "b": np.array([1, 0], np.int8)},
            {"a/0": [0, 1], "b": [1, 0]},
        ),
    ],
)
def test_observation_spaces(scripted, space, observation, expected):
    trainer = scripted(space, observation)
    trainer.cycle()
    seen = trainer.env.current().observation
    assert seen.keys() == expected.keys()
    assert all(np.array_equal(seen[key][1], expected[key]) for key in expected)


def test_actions_count_from_the_spaces_start(scripted):
    assert scripted(spaces.Discrete(1), 0).env.step(torch.tensor([0, 2])).reward.tolist() == [-1, 1]


def test_other_spaces_are_refused(scripted):
    with pytest.raises(UsageError, match="only Discrete"):
        scripted(spaces.Discrete(1), 0, action_space=spaces.Box(0, 1))


@pytest.mark.parametrize("task", [{"env": "CartPole-v1"}, {"obs": "both", "renderer": "kernel"}])
def test_a_time_step_does_not_change_at_the_next_step(make_trainer, task):
    env = make_trainer(envs=2, **task).env
    step = env.current()
    before = [each.clone() for each in (*step.observation.values(), *step[1:])]
    for _ in range(3):
        env.step(torch.ones(2, dtype=torch.int64))
    assert all(map(torch.equal, before, (*step.observation.values(), *step[1:])))


def test_a_resumed_foreign_env_cuts_its_episodes_cleanly(make_trainer):
    first, second = (make_trainer(env=tasks.env_id("LateReward"), envs=2, cycle=2) for _ in "ab")
    first.cycle()
    second.load_state_dict(first.state_dict())
    assert torch.equal(*(each.env.current().observation["vector"] for each in (first, second)))
    step = second.env.step(torch.zeros(2, dtype=torch.int64))
    assert step.first.all()
    assert not step.valid.any()
    assert step.observation["vector"][:, 0].tolist() == [1, 1]  # time 0


def test_envs_with_images_step_in_processes_whose_death_is_reported(make_trainer):
    env = make_trainer(env=tasks.env_id("Match", "pixels"), envs=2).env
    assert env.step(torch.zeros(2, dtype=torch.int64)).terminated.all()
    env._workers[0].process.kill()
    env._workers[0].process.wait()
    with pytest.raises(RunError, match="process died"):
        env.step(torch.zeros(2, dtype=torch.int64))


def test_a_foreign_run_trains_resumes_and_reports_its_return():
    settings = {"eval_games": 0, "final_games": 8, "quiet": True}
    train(env="CartPole-v1", algo="ppo", steps=10_000, schedule_steps=20_000, out="run", **settings)
    result = train(resume="run", steps=20_000, **settings).summary["evaluation"]
    assert result.keys() == {"games", "return"}
    assert result["return"]["mean"] > 100  # a random policy gets 22


def test_an_endless_env_is_cut_off_and_its_return_is_reported_unscaled(make_trainer):
    trainer = make_trainer(env="CliffWalking-v1", envs=2, endless_limit=1, reward_scale=0.125)
    trainer.algorithm.act = lambda step, act=trainer.algorithm.act: act(step) * 0  # always up
    trainer.cycle()
    means = trainer.statistics.take(trainer.env.scores)
    assert (means["episode/return"], means["episode/length"]) == (-1, 1)


def test_episode_limit_takes_the_place_of_an_envs_own(make_trainer):
    trainer = make_trainer(env="CartPole-v1", envs=2, episode_limit=3)
    trainer.cycle()
    assert trainer.statistics.take(trainer.env.scores)["episode/length"] == 3
    assert make_trainer(env="CartPole-v1", endless_limit=3).env.spec.longest_episode == 500


SCRIPT = """
import time
import gymnasium as gym
from runners import train

class Slow(gym.envs.classic_control.CartPoleEnv):
    def step(self, action):
        time.sleep(0.002)
        return super().step(action)

gym.register("Slow-v0", "__main__:Slow", max_episode_steps=20)
for processes in ("auto", "never"):
    run = train(env="Slow-v0", envs=2, steps=64, eval_games=0, final_games=2, processes=processes)
    print("seen", run.summary["hardware"]["envs"], run.summary["evaluation"], sep="|")
"""


def test_a_slow_env_from_an_unguarded_script_steps_in_processes_to_the_same_result():
    Path("script.py").write_text("import gymnasium.envs.classic_control" + SCRIPT)
    output = subprocess.check_output([sys.executable, "script.py"], text=True, timeout=100)
    apart, together = (line.split("|") for line in output.splitlines() if line.startswith("seen"))
    assert (apart[1], together[1]) == ("one process each", "in this process")
    assert apart[2] == together[2]
