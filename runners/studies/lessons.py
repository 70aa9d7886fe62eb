"""Tiny tasks whose best return is 1, where guessing earns 1/2 or less."""

from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.wrappers import TransformAction, TransformObservation

Step = tuple[Any, float, bool, bool, dict[str, Any]]


def _bands(*places: int) -> np.ndarray:
    """A small image with one bright band for each number, at a place that tells it."""
    image = np.zeros((24, 28, 1), np.uint8)
    for row, place in enumerate(places):
        image[row * 7 : row * 7 + 5, place * 5 : place * 5 + 4] = 255
    return image


class Match(gym.Env[Any, Any]):
    """One step: name the cue, which is one of three numbers."""

    action_space = spaces.Discrete(3)
    observation_space = spaces.MultiDiscrete([3])

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.cue = int(self.np_random.integers(3))
        return np.array([self.cue]), {}

    def step(self, action: Any) -> Step:
        return np.array([self.cue]), float(action == self.cue), True, False, {}


class Wait(gym.Env[Any, Any]):
    """Four steps, with the only reward on the last. The cue shows on the first alone.

    It pays to name the cue at once or, with `recall`, on the last step, which takes memory.
    """

    def __init__(self, recall: bool = False) -> None:
        self.recall = recall
        self.action_space = spaces.Discrete(2)
        self.observation_space = spaces.MultiDiscrete([5, 3, 2])  # time, cue, named rightly

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.time, self.cue, self.right = 0, int(self.np_random.integers(2)), False
        return np.array([0, self.cue, 0]), {}

    def step(self, action: Any) -> Step:
        if self.time == (3 if self.recall else 0):
            self.right = bool(action == self.cue)
        self.time += 1
        over = self.time == 4
        return np.array([self.time, 2, self.right]), float(over and self.right), over, False, {}


def _make(task: Any, obs: str, dial: bool) -> gym.Env[Any, Any]:
    """With `dial`, each choice has a continuous value, and the largest is taken."""
    env = task()
    if dial:
        env = TransformAction(env, np.argmax, spaces.Box(-1, 1, (int(env.action_space.n),)))
    both = {"pixels": spaces.Box(0, 255, _bands().shape, np.uint8), "vector": env.observation_space}
    keys = list(both) if obs == "both" else [obs]

    def show(numbers: np.ndarray) -> dict[str, np.ndarray]:
        return {key: _bands(*numbers) if key == "pixels" else numbers for key in keys}

    return TransformObservation(env, show, spaces.Dict({key: both[key] for key in keys}))


_TASKS = {"Match": Match, "LateReward": Wait, "DelayedCue": partial(Wait, recall=True)}
for _name, _task in _TASKS.items():
    for _obs in ("vector", "pixels", "both"):
        for _dial in ("", "-dial"):
            _maker = partial(_make, _task, _obs, bool(_dial))
            gym.register(f"check/{_name}{_dial}-{_obs}", _maker, max_episode_steps=4)


def env_id(task: str, obs: str = "vector") -> str:
    return f"{__name__}:check/{task}-{obs}"
