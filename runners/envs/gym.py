"""Any Gymnasium env with discrete actions, as an `algos.Env`."""

import statistics
import time
from contextlib import closing
from dataclasses import replace
from functools import partial, reduce
from operator import getitem
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces
from gymnasium.envs.registration import load_env_creator

from algos import EnvSpec
from runners.config.schema import Config
from runners.envs.foreign import Arrays, ForeignEnv, Outcome
from runners.envs.gym_spaces import names_of, parts_of
from runners.errors import UsageError
from runners.gym_worker import Batch
from runners.workers import Worker, ask, close_all

_SLOW_STEP = 5e-4  # seconds; about ten times what it costs to step another process


class GymEnv(ForeignEnv):
    def __init__(
        self, config: Config, envs: int, device: torch.device, *, watched: bool = False
    ) -> None:
        self._device = device
        try:
            probe: Any = gym.make(config.env, disable_env_checker=True)
        except (gym.error.Error, ImportError) as error:
            raise UsageError(
                f"cannot make env {config.env!r} ({error}); choose spacewar, doom or a Gymnasium id"
            ) from error
        with closing(probe):
            actions = probe.action_space
            if not isinstance(actions, spaces.Discrete):
                raise UsageError(f"{config.env} has actions {actions}; only Discrete works")
            self._parts = parts_of(probe.observation_space)
            self._names = names_of(self._parts)
            shapes = {self._names[path]: shape for path, (shape, _) in self._parts.items()}
            parallel = config.processes == "always"
            if config.processes == "auto" and envs > 1:
                parallel = any(len(shape) == 3 for shape in shapes.values()) or _is_slow(probe)
        self._first_action = int(actions.start)
        limit = config.episode_limit or probe.spec.max_episode_steps or config.endless_limit
        self.spec = EnvSpec(envs, shapes, int(actions.n), longest_episode=limit)
        self.description = {"envs": "one process each" if parallel else "in this process"}
        registered = gym.spec(probe.spec.id)
        if watched:
            if "rgb_array" not in probe.metadata.get("render_modes", ()):
                raise UsageError(f"{config.env} cannot draw itself: it has no rgb_array mode")
            registered = replace(
                registered, kwargs=registered.kwargs | {"render_mode": "rgb_array"}
            )
            self.pictures_a_second = probe.metadata.get("render_fps", 30)
        if isinstance(registered.entry_point, str):  # so that one from a script travels by value
            creator: Any = load_env_creator(registered.entry_point)
            registered = replace(registered, entry_point=creator)
        make = partial(Batch, registered, 1 if parallel else envs, limit)
        self._here: Any = None if parallel else make()
        self._workers = [Worker("an env", make) for _ in range(envs * parallel)]

    def _ask(self, method: str, values: np.ndarray) -> list[Any]:
        if self._here:
            return [getattr(self._here, method)(values)]
        return ask(self._workers, method, np.array_split(values, len(self._workers)))

    def _start(self, seeds: list[int]) -> Arrays:
        return self._parts_of(self._ask("start", np.array(seeds)))

    def _advance(self, actions: np.ndarray) -> Outcome:
        seen, *rest = zip(*self._ask("step", actions + self._first_action), strict=True)
        reward, terminated, truncated = map(_joined, rest)
        tallies = np.zeros((len(actions), 0))
        return Outcome(self._parts_of(seen), reward, terminated, truncated, tallies)

    def _parts_of(self, shares: Any) -> Arrays:
        return {
            self._names[path]: convert(_joined([reduce(getitem, path, each) for each in shares]))
            for path, (_, convert) in self._parts.items()
        }

    def pictures(self) -> list[np.ndarray]:
        return [self._here.picture()]

    def close(self) -> None:
        close_all(self._workers)
        if self._here:
            self._here.close()


def _joined(shares: Any) -> np.ndarray:
    return shares[0] if len(shares) == 1 else np.concatenate(shares)


def _is_slow(env: Any) -> bool:
    """This decides only where envs step. Their episodes are the same either way."""
    seconds, ended = [], True
    for _ in range(5):
        if ended:
            env.reset(seed=0)
        began = time.perf_counter()
        ended = any(env.step(env.action_space.start)[2:4])
        seconds.append(time.perf_counter() - began)
    return statistics.median(seconds) > _SLOW_STEP
