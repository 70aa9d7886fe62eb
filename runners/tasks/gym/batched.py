"""A Gymnasium vector env in any autoreset mode, with each reset as a step of its own."""

from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv

from runners.seeds import seed_global_generators
from runners.tasks.gym.spaces import (
    MASK,
    Spaces,
    as_rewards,
    checked_reset,
    checked_step,
    masks_method,
)
from runners.tasks.outcome import Arrays, Outcome

_SEEDS = 2**31 - 2**25  # some envs add each copy's number, in int32


class Batched:
    """Only in next-step mode can an env wait while the others step. In the other modes it takes
    an idle action, and is then reset alone. One in same-step mode may not allow that, and then
    plays a whole episode that is no training data.
    """

    def __init__(self, env: Any, spaces: Spaces, limit: int | None) -> None:
        self._env, self._spaces, self._limit = env, spaces, limit or np.inf
        self._mode = AutoresetMode(env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
        is_stock = isinstance(env.unwrapped, SyncVectorEnv | AsyncVectorEnv)
        self.skips_episodes = self._mode == AutoresetMode.SAME_STEP and not is_stock
        self._resets_alone = self._mode != AutoresetMode.NEXT_STEP and not self.skips_episodes
        self._none = np.zeros(env.num_envs, bool)
        self.close = env.close

    def start(self, seeds: np.ndarray) -> Outcome:
        none, seed = self._none, int(seeds[0]) % _SEEDS
        seed_global_generators(seed)
        self._seen = self._read(*checked_reset(self._env.reset(seed=seed)), none)
        self._ended = self._really_ended = self._waiting = none
        self._lengths = np.zeros(len(none), np.int64)
        return Outcome(self._seen, np.zeros(len(none)), none.copy(), none, ~none, none[:, None])

    def step(self, chosen: np.ndarray) -> Outcome:
        spaces, first = self._spaces, self._ended | self._waiting
        if self._resets_alone and first.any():
            fresh = self._reset(first)
            self._seen = {
                key: _replaced(self._seen[key], first, fresh[key][first]) for key in fresh
            }
        if spaces.mask_from and first.any():
            chosen = chosen.copy()
            chosen[first] = spaces.actions.idle(len(first), self._seen[spaces.mask])[first]
        raw, rewards, ends, cuts, info = checked_step(self._env.step(spaces.actions.own(chosen)))
        terminated, over = np.array(ends, bool).ravel(), np.logical_or(ends, cuts).ravel()
        self._seen = seen = self._read(raw, info, over)
        if self._resets_alone and first.any():
            fresh = self._reset(first)
            self._seen = seen = {
                key: _replaced(seen[key], first, fresh[key][first]) for key in seen
            }
        elif self.skips_episodes:
            self._waiting = (self._waiting | self._really_ended) & ~over
        elif (
            not self._resets_alone
        ):  # after a cut of ours, the env goes on, and may end on a step that we ignore
            self._waiting = first & over

        self._lengths = (self._lengths + 1) * ~first
        terminated, over = terminated & ~first, over & ~first
        cut = (self._lengths >= self._limit) & ~over
        self._ended, self._really_ended = over | cut, over
        if self._mode == AutoresetMode.SAME_STEP and over.any():
            seen = self._with_finals(seen, info, over)
        reward = as_rewards(rewards, len(first)) * ~first
        return Outcome(seen, reward, terminated, self._ended, first, cut[:, None])

    def _reset(self, where: np.ndarray) -> Arrays:
        raw, info = self._env.reset(options={"reset_mask": where.copy()})
        return self._read(raw, info, ~where)

    def _read(self, raw: Any, info: dict[str, Any], ended: np.ndarray) -> Arrays:
        spaces, masks = self._spaces, None
        if spaces.mask_from == "info":
            masks = info.get(MASK, [None] * len(ended))
        elif spaces.mask_from == "method":
            masks = masks_method(self._env)()
        return spaces.read([part.pick(raw) for part in spaces.parts], masks, ended)

    def _with_finals(self, seen: Arrays, info: dict[str, Any], over: np.ndarray) -> Arrays:
        spaces, finals, places = self._spaces, info["final_obs"], np.flatnonzero(over)
        if isinstance(finals, dict | tuple):
            leaves = [np.asarray(part.pick(finals))[over] for part in spaces.parts]
        else:
            leaves = [[part.pick(finals[place]) for place in places] for part in spaces.parts]
        masks = info.get("final_info", {}).get(MASK) if spaces.mask_from == "info" else None
        masks = [None if masks is None else masks[place] for place in places]
        last = spaces.read(leaves, masks, over[over])
        return {key: _replaced(seen[key], over, last[key]) for key in seen}


def _replaced(batch: np.ndarray, where: np.ndarray, values: np.ndarray) -> np.ndarray:
    changed = batch.copy()
    changed[where] = values
    return changed
