"""Defend the Center as a `Task`, with its engines shared among one process a thread."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import torch

from algos import Env, EnvSpec
from runners.config.schema import Config
from runners.config.values import Flat
from runners.errors import UsageError, require
from runners.hardware import memory
from runners.tasks.doom.env import DoomEnv
from runners.tasks.doom.settings import EPISODE_TICS, TICS_A_SECOND, DoomSettings
from runners.tasks.task import Task, Use

_ENGINE_BYTES = 60e6


class DoomConfig(Config):
    doom: DoomSettings = DoomSettings()


class DoomTask(Task):
    Settings = DoomConfig
    kind = "Doom"
    code = ("runners/tasks/foreign.py", "runners/tasks/doom/en*.py")
    packages = ("vizdoom",)
    config: DoomConfig

    @classmethod
    def headline_of(cls, settings: Mapping[str, Any]) -> str:
        return "kills"

    @classmethod
    def presets(cls, setting: Callable[[str], str]) -> tuple[str, ...]:
        return ("doom",)

    @classmethod
    def before_format_3(cls, stored: Flat) -> Flat:
        return {"doom.ammunition_ramp": 0} | super().before_format_3(stored)

    def open(self, envs: int, device: torch.device, use: Use = "training") -> Env:
        require("vizdoom", "doom", "--env doom")
        from runners.tasks.doom.engines import Engines

        if envs > (most := int(memory(torch.device("cpu")) / _ENGINE_BYTES)):
            raise UsageError(f"envs = {envs:,} Doom engines do not fit; at most {most:,} would")
        doom, watched = self.config.doom, use == "watching"
        shape = doom.frames, doom.frame_height, doom.frame_width
        spec = EnvSpec(envs, {"pixels": shape}, 3, doom.frames, math.ceil(EPISODE_TICS / doom.tics))
        self.refuse_oversized(spec, device)
        ramp = doom.ammunition_ramp if use in ("training", "graph") else 0
        env = DoomEnv(spec, device, doom.ammunition_cost, ramp)
        env.pictures_a_second, workers = TICS_A_SECOND * watched, min(torch.get_num_threads(), envs)
        env.description = {"envs": f"engines in {workers} processes"}
        env.share_out(
            "a Doom engine",
            lambda share: partial(Engines, doom, len(share), watched),
            workers,
            False,
        )
        return env
