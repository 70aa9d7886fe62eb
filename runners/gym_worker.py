"""A batch of Gymnasium envs. A worker imports this, and no torch, to start quickly."""

from functools import partial
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AutoresetMode, SyncVectorEnv


class Batch:
    def __init__(self, spec: EnvSpec, envs: int, limit: int) -> None:
        make = partial(gym.make, spec, max_episode_steps=limit, disable_env_checker=True)
        self._envs: Any = SyncVectorEnv(
            [make] * envs, copy=False, autoreset_mode=AutoresetMode.NEXT_STEP
        )

    def start(self, seeds: Any) -> Any:
        return self._envs.reset(seed=[int(seed) for seed in seeds])[0]

    def step(self, actions: Any) -> Any:
        return self._envs.step(actions)[:4]

    def picture(self) -> Any:
        return self._envs.render()[0]

    def close(self) -> None:
        self._envs.close()
