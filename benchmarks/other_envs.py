"""Decisions a second on Gymnasium envs, beside Stable-Baselines3, timed in turn in one process.

Both have our default layers, precision, batch and number of updates, and Adam. Ours also
normalises, and takes out Atari's background.
SB3 is timed on each vector env that it could use, and the quickest counts.

    python benchmarks/other_envs.py [ID ...]
"""

import argparse
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from typing import Any

from timing import config_for, heading, print_machine, rate, row, spread

# isort: split
import gymnasium as gym
import numpy as np
import torch
from peer import alike, channels_last
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecEnv

from algos import Setup
from runners.tasks.gym import makers
from runners.training.trainer import Trainer

IDS = ["CartPole-v1", "MinAtar/Breakout-v1", "ALE/Pong-v5"]
ROUNDS, SECONDS = 3, 1.5


class Native(VecEnv):
    """An env's own batch."""

    def __init__(self, env: Any) -> None:
        self.env = env
        super().__init__(env.num_envs, env.single_observation_space, env.single_action_space)

    def reset(self) -> np.ndarray:
        return self.env.reset(seed=0)[0]

    def step_async(self, actions: np.ndarray) -> None:
        self.actions = actions

    def step_wait(self) -> Any:
        observation, reward, terminated, truncated, _ = self.env.step(self.actions)
        return observation, reward, terminated | truncated, [{}] * self.num_envs

    def close(self) -> None:
        self.env.close()

    def get_attr(self, *_: Any, **__: Any) -> list[None]:
        return [None] * self.num_envs

    set_attr = env_method = env_is_wrapped = get_attr


class OurLayers(BaseFeaturesExtractor):
    def __init__(self, space: gym.spaces.Box, setup: Setup) -> None:
        backbone = setup.backbone().to(memory_format=torch.contiguous_format)  # see `channels_last`
        super().__init__(space, backbone.width)
        del backbone.normalisers[:]
        for place in range(len(backbone.encoder.backgrounds)):  # which would only slow SB3
            backbone.encoder.backgrounds[place] = torch.nn.Identity()
        self.backbone, self.is_board = backbone, space.dtype == bool

    def forward(self, observation: torch.Tensor) -> torch.Tensor:
        seen = observation.movedim(-1, 1) * 255 if self.is_board else observation
        return self.backbone({self.backbone.keys[0]: seen})


def vector_envs(name: str, envs: int) -> Iterator[tuple[str, Callable[[], VecEnv]]]:
    found = makers.from_id(name, {}, evaluation=False, preprocess=True)
    if found.batch:
        yield "its own batch", lambda: Native(found.batch(envs, None))
    if found.single:
        yield "DummyVecEnv", partial(DummyVecEnv, [found.single] * envs)
        yield "SubprocVecEnv", partial(SubprocVecEnv, [found.single] * envs, "fork")


def compare(algo: str, name: str) -> None:
    replay = {"replay_size": 50_000} if algo == "ddqn" else {}
    config = config_for("cpu", algo=algo, env=name, optimiser="adam", **replay)
    with closing(Trainer(config)) as trainer:
        cycles = max(32 // config.learner.cycle, 1)
        steps, best = cycles * trainer.cycle_steps, (0.0, "", [], [], [])
        for kind, make in vector_envs(name, config.envs):
            with closing(make()) as env:
                extractor = OurLayers, {"setup": trainer.algorithm.setup}
                model = channels_last(alike(config, env, *extractor))
                sides = [
                    lambda: [trainer.cycle() for _ in range(cycles)],
                    partial(model.learn, steps, reset_num_timesteps=False),
                ]
                rates = [[rate(side, steps, SECONDS) for side in sides] for _ in range(ROUNDS + 1)]
            ours, theirs = np.transpose(rates[1:])
            best = max(best, (np.median(theirs), kind, ours, theirs, ours / theirs))
    _, kind, ours, theirs, ratios = best
    row(name, algo, spread(ours), spread(theirs), kind, spread(ratios, ".2f"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--algos", default="ppo,a2c,ddqn")
    parser.add_argument("ids", nargs="*", default=IDS)
    asked = parser.parse_args()
    print_machine()
    heading("Env", "Algorithm", "Ours", "SB3", "On", "Ratio")
    for name in asked.ids:
        for algo in asked.algos.split(","):
            compare(algo, name)
