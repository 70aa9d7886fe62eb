"""Copies of a single env, stepped in turn. A worker imports this, and no torch."""

import random
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import numpy as np

from runners.errors import CannotOpen, UsageError, one_line
from runners.seeds import seed_global_generators
from runners.tasks.gym.spaces import (
    MASK,
    Spaces,
    as_rewards,
    checked_reset,
    checked_step,
    masks_method,
)
from runners.tasks.outcome import Outcome


def opened(make: Callable[[], Any]) -> Any:
    try:
        return make()
    except UsageError:
        raise
    except Exception as error:
        raise CannotOpen(f"cannot make the env: {one_line(error)}") from error


class Copies:
    """The global generators are seeded as each copy is made and each of its episodes begins."""

    spaces: Spaces

    def __init__(self, make: Callable[[], Any], seed: tuple[int, ...], numbers: range) -> None:
        self.envs: list[Any] = []
        with ExitStack() as closer:
            closer.callback(random.setstate, random.getstate())
            closer.callback(np.random.set_state, np.random.get_state())
            for number in numbers:
                seed_global_generators(*seed, number)
                self.envs.append(opened(make))
                if not hasattr(self.envs[-1], "observation_space"):
                    raise UsageError(f"make must return a gymnasium.Env, not {self.envs[-1]!r}")
                closer.callback(self.envs[-1].close)
            self.close = closer.pop_all().close

    @classmethod
    def ready(cls, make: Any, seed: tuple[int, ...], numbers: range, reading: Any) -> "Copies":
        return cls(make, seed, numbers).reading(*reading)

    def reading(self, spaces: Spaces, limit: int, is_our_limit: bool) -> "Copies":
        self.spaces, self._limit, self._is_our_limit = spaces, limit, is_our_limit
        self._methods = list(map(masks_method, self.envs))
        return self

    def start(self, seeds: np.ndarray) -> Outcome:
        count = len(seeds)
        self._seeds, self._episodes = seeds.tolist(), [0] * count
        self._ended, self._lengths = np.ones(count, bool), np.zeros(count, np.int64)
        return self.step(self.spaces.actions.idle(count, None))

    def step(self, chosen: np.ndarray) -> Outcome:
        spaces, first = self.spaces, self._ended
        actions = zip(self.envs, spaces.actions.own(chosen), first.tolist(), strict=True)
        seen, rewards, ends, cuts, infos = zip(
            *[
                self._begin(place) if begins else checked_step(env.step(action))
                for place, (env, action, begins) in enumerate(actions)
            ],
            strict=True,
        )
        terminated, truncated = np.array([[*map(bool, ends)], [*map(bool, cuts)]])
        self._lengths = (self._lengths + 1) * ~first
        at_limit = (self._lengths >= self._limit) & ~(terminated | truncated)
        self._ended = terminated | truncated | at_limit

        masks = None
        if spaces.mask_from == "info":
            masks = [info.get(MASK) for info in infos]
        elif spaces.mask_from == "method":
            masks = [None if end else ask() for ask, end in zip(self._methods, ends, strict=True)]
        leaves = [list(map(part.pick, seen)) if part.keys else seen for part in spaces.parts]
        observation = spaces.read(leaves, masks, self._ended)
        reward, cut = as_rewards(list(rewards), len(first)), at_limit[:, None] & self._is_our_limit
        return Outcome(observation, reward, terminated, truncated | at_limit, first, cut)

    def _begin(self, place: int) -> tuple[Any, ...]:
        seed, episode = self._seeds[place], self._episodes[place]
        self._episodes[place] += 1
        seed_global_generators(seed, episode % 2**32)
        observation, info = checked_reset(self.envs[place].reset(seed=None if episode else seed))
        return observation, 0.0, False, False, info

    def pictures(self) -> list[np.ndarray]:
        picture = np.asarray(self.envs[0].render())
        return [(picture * 255).astype(np.uint8) if picture.dtype.kind == "f" else picture]
