"""Any Gymnasium env with discrete actions, as an `algos.Env`."""

import os
from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from torch import Tensor

from algos import EnvSpec, TimeStep
from runners.config.schema import Config
from runners.errors import RunError, UsageError
from runners.gym_worker import make_env

Converter = Callable[[np.ndarray], np.ndarray]  # from a batch to a new array in our layout


class GymEnv:
    capturable = False
    drawing_seconds = 0.0

    def __init__(self, config: Config, envs: int, device: torch.device) -> None:
        self._device, self._stepping = device, False
        try:
            probe: Any = gym.make(config.env, disable_env_checker=True)
        except (gym.error.Error, ImportError) as error:
            raise UsageError(
                f"cannot make env {config.env!r} ({error}); choose spacewar or a Gymnasium id"
            ) from error
        probe.close()
        if not isinstance(probe.action_space, spaces.Discrete):
            raise UsageError(f"{config.env} has actions {probe.action_space}; only Discrete works")
        self._first_action = int(probe.action_space.start)
        self._parts = _parts(probe.observation_space, ())
        self._names = _names(self._parts)
        shapes = {self._names[path]: shape for path, (shape, _) in self._parts.items()}
        limit = probe.spec.max_episode_steps or config.episode_limit
        self.spec = EnvSpec(envs, shapes, int(probe.action_space.n), longest_episode=limit)

        has_images = any(len(shape) == 3 for shape in shapes.values())
        parallel = config.processes == "always" or (config.processes == "auto" and has_images)
        self.description = {"envs": "one process each" if parallel else "in this process"}
        # Forking would copy this process's OpenMP and OpenGL state, and the children would hang.
        vector = partial(AsyncVectorEnv, context="spawn") if parallel else SyncVectorEnv
        make = partial(make_env, gym.spec(probe.spec.id), limit, os.getpid())
        self._envs = vector([make] * envs, copy=False, autoreset_mode=AutoresetMode.NEXT_STEP)

    def reset(self, seed: tuple[int, ...], first_game: int = 0) -> None:
        self._seed, self._restarts = seed, 0
        self._begin(first_game)

    def _begin(self, first_game: int) -> None:
        self._abandoned = False
        games = range(first_game, first_game + self.spec.envs)
        seeds = [np.random.SeedSequence([*self._seed, game]).generate_state(1)[0] for game in games]
        observation, _ = self._envs.reset(seed=[int(each) for each in seeds])
        no = np.zeros(self.spec.envs, bool)
        self._publish(observation, np.zeros(self.spec.envs), no, no, first=~no)

    def current(self) -> TimeStep:
        return self._latest

    def step(self, actions: Tensor) -> TimeStep:
        if self._abandoned:
            self._begin(self._restarts * self.spec.envs)
            return self._latest
        self._stepping = True
        try:
            *outcome, _ = self._envs.step(actions.cpu().numpy() + self._first_action)
        except (EOFError, ConnectionError) as error:
            raise RunError("an env's process died") from error
        self._stepping = False
        self._publish(*outcome, first=self._ended)
        return self._latest

    def _publish(self, observation: Any, *outcome: np.ndarray, first: np.ndarray) -> None:
        def tensor(array: np.ndarray) -> Tensor:
            return torch.from_numpy(array).to(self._device)

        seen = {}
        for path, (_, convert) in self._parts.items():
            batch = observation
            for key in path:
                batch = batch[key]
            seen[self._names[path]] = tensor(convert(batch))
        reward, terminated, truncated = outcome
        self._ended = terminated | truncated
        self._latest = TimeStep(
            seen,
            reward=tensor(reward.astype(np.float32)),
            terminated=tensor(terminated.copy()),
            truncated=tensor(truncated & ~terminated),
            first=tensor(first),
            valid=tensor(~first),
            tallies=torch.zeros(self.spec.envs, 0, device=self._device),
        )

    def scores(self, tallies: Tensor) -> dict[str, Tensor]:
        return {}

    def state_dict(self) -> dict[str, Any]:
        return {"restarts": self._restarts, "latest": self._latest._asdict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """A foreign env's insides cannot be saved, so the next step begins new episodes."""
        self._restarts, self._abandoned = state["restarts"] + 1, True
        observation, *rest = state["latest"].values()
        seen = {key: value.to(self._device) for key, value in observation.items()}
        self._latest = TimeStep._make([seen, *(value.to(self._device) for value in rest)])

    def close(self) -> None:
        self._envs.close(terminate=self._stepping)  # a polite close would wait for the dead


Parts = dict[tuple[str | int, ...], tuple[tuple[int, ...], Converter]]


def _parts(space: gym.Space[Any], path: tuple[str | int, ...]) -> Parts:
    """The shape and converter of each leaf of a space, by the keys that lead to it."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        children: Any = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
        return {k: v for key, child in children for k, v in _parts(child, (*path, key)).items()}
    if isinstance(space, spaces.Discrete):
        return {path: _one_hot(np.array([space.n]), np.array([space.start]))}
    if isinstance(space, spaces.MultiDiscrete):
        return {path: _one_hot(space.nvec.ravel(), space.start.ravel())}
    if isinstance(space, spaces.Box) and space.dtype == np.uint8 and len(space.shape) in (2, 3):
        return {path: _image(space.shape)}
    if isinstance(space, spaces.Box | spaces.MultiBinary):
        size = int(np.prod(space.shape))
        return {path: ((size,), lambda batch: np.array(batch, np.float32).reshape(-1, size))}
    raise UsageError(
        f"observations of {space} do not work; "
        "use Box, Discrete, MultiDiscrete, MultiBinary, or a Dict or Tuple of them"
    )


def _names(parts: Parts) -> dict[tuple[str | int, ...], str]:
    return {
        path: "/".join(map(str, path)) or ("pixels" if len(shape) == 3 else "vector")
        for path, (shape, _) in parts.items()
    }


def _one_hot(sizes: np.ndarray, starts: np.ndarray) -> tuple[tuple[int, ...], Converter]:
    offsets, total = np.cumsum(sizes) - sizes - starts, int(sizes.sum())

    def convert(batch: np.ndarray) -> np.ndarray:
        encoded = np.zeros((len(batch), total), np.float32)
        np.put_along_axis(encoded, batch.reshape(len(batch), -1) + offsets, 1, axis=1)
        return encoded

    return (total,), convert


def _image(shape: tuple[int, ...]) -> tuple[tuple[int, ...], Converter]:
    """The channels are whichever of the first and last axes is shorter."""
    shape = (1, *shape) if len(shape) == 2 else shape
    order = (0, 1, 2) if shape[0] < shape[2] else (2, 0, 1)
    axes = (0, *(axis + 1 for axis in order))
    return (
        tuple(shape[axis] for axis in order),
        lambda batch: batch.reshape(-1, *shape).transpose(axes).copy(),
    )
