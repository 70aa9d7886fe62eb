"""Defend the Center as an `algos.Env`, with its engines shared among one process a thread."""

import math
from functools import partial

import numpy as np
import torch

from algos import EnvSpec
from runners.config.schema import Config
from runners.doom.settings import EPISODE_TICS, TICS_A_SECOND
from runners.envs.foreign import Arrays, ForeignEnv, Outcome
from runners.errors import UsageError, require
from runners.hardware import memory
from runners.workers import Worker, ask, close_all

_ENGINE_BYTES = 60e6


class DoomEnv(ForeignEnv):
    tally_names = ("kills",)
    pictures_a_second = TICS_A_SECOND

    def __init__(
        self, config: Config, envs: int, device: torch.device, *, watched: bool = False
    ) -> None:
        require("vizdoom", "doom", "--env doom")
        if envs > (most := int(memory(torch.device("cpu")) / _ENGINE_BYTES)):
            raise UsageError(f"envs = {envs:,} Doom engines do not fit; at most {most:,} would")
        self._device, self._settings, self._watched = device, config.doom, watched
        shape = config.doom.frames, config.doom.frame_height, config.doom.frame_width
        longest = math.ceil(EPISODE_TICS / config.doom.tics)
        self.spec = EnvSpec(envs, {"pixels": shape}, 3, shape[0], longest)
        self._shares = np.array_split(np.arange(envs), min(torch.get_num_threads(), envs))
        self.description = {"envs": f"engines in {len(self._shares)} processes"}
        self._workers: list[Worker] = []

    def _start(self, seeds: list[int]) -> Arrays:
        from runners.doom.engines import Engines

        for share in self._shares[len(self._workers) :]:
            make = partial(Engines, self._settings, len(share), self._watched)
            self._workers.append(Worker("a Doom engine", make))
        self._stack = self._ask("start", np.array(seeds))[0][:, None].repeat(
            self.spec.frame_stack, 1
        )
        return {"pixels": self._stack}

    def _advance(self, actions: np.ndarray) -> Outcome:
        frames, reward, died, cut_off, kills = self._ask("step", actions)
        self._stack = np.concatenate([self._stack[:, 1:], frames[:, None]], axis=1)
        self._stack[self._ended] = frames[self._ended, None]
        return Outcome({"pixels": self._stack}, reward, died, cut_off, kills[:, None])

    def _ask(self, method: str, values: np.ndarray) -> list[np.ndarray]:
        replies = ask(self._workers, method, [values[share].tolist() for share in self._shares])
        self._pictures: list[np.ndarray] = replies[0][1]
        return [np.concatenate(parts) for parts in zip(*(each for each, _ in replies), strict=True)]

    def pictures(self) -> list[np.ndarray]:
        return self._pictures

    def close(self) -> None:
        close_all(self._workers)
