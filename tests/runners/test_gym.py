"""Foreign envs behind the tensor contract."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch

from runners import train
from runners.errors import RunError
from runners.studies import lessons


@pytest.mark.parametrize("task", [{"env": "CartPole-v1"}, {"obs": "both", "renderer": "kernel"}])
def test_a_time_step_does_not_change_at_the_next_step(make_trainer, task):
    env = make_trainer(envs=2, **task).env
    step = env.current()
    before = [each.clone() for each in (*step.observation.values(), *step[1:])]
    for _ in range(3):
        env.step(torch.ones(2, dtype=torch.int64))
    assert all(map(torch.equal, before, (*step.observation.values(), *step[1:])))


def test_a_resumed_foreign_env_cuts_its_episodes_cleanly(make_trainer):
    first, second = (make_trainer(env=lessons.env_id("LateReward"), envs=2, cycle=2) for _ in "ab")
    first.cycle()
    second.load_state_dict(first.state_dict())
    assert torch.equal(*(each.env.current().observation["vector"] for each in (first, second)))
    step = second.env.step(torch.zeros(2, dtype=torch.int64))
    assert step.first.all()
    assert not step.valid.any()
    assert step.observation["vector"][:, 0].tolist() == [1, 1]  # time 0


def test_the_death_of_an_envs_process_is_reported(make_trainer):
    env = make_trainer(env=lessons.env_id("Match", "pixels"), envs=2, processes="always").env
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
from runners.config.resolve import resolve
from runners.training.trainer import Trainer

class Slow(gym.envs.classic_control.CartPoleEnv):
    def step(self, action):
        time.sleep(0.002)
        return super().step(action)

gym.register("Slow-v0", "__main__:Slow", max_episode_steps=20)
for processes in ("auto", "never"):
    trainer = Trainer(resolve({"env": "Slow-v0", "envs": 5, "threads": 2, "processes": processes}))
    for _ in range(3):
        trainer.cycle()
    seen = trainer.env.current().observation["vector"].tolist()
    print("seen", trainer.env.description["envs"], seen, sep="|")
    trainer.close()
"""


def test_a_slow_env_from_an_unguarded_script_steps_in_processes_to_the_same_result():
    Path("script.py").write_text("import gymnasium.envs.classic_control" + SCRIPT)
    output = subprocess.check_output([sys.executable, "script.py"], text=True, timeout=100)
    apart, together = (line.split("|") for line in output.splitlines() if line.startswith("seen"))
    assert (apart[1], together[1]) == ("in 2 processes", "in this process")
    assert apart[2] == together[2]
