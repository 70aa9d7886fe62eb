"""Any Gymnasium env with discrete actions, as an `algos.Env`."""

import statistics
import time
from contextlib import closing
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from algos import EnvSpec, TimeStep
from runners.config.schema import Config
from runners.envs.gym_spaces import names_of, parts_of
from runners.errors import RunError, UsageError
from runners.gym_worker import open_batch

_SLOW_STEP = 5e-4  # seconds; about ten times what it costs to step another process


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
        limit = probe.spec.max_episode_steps or config.episode_limit
        self.spec = EnvSpec(envs, shapes, int(actions.n), longest_episode=limit)
        self.description = {"envs": "one process each" if parallel else "in this process"}
        self._envs = open_batch(gym.spec(probe.spec.id), envs, limit, parallel)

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
