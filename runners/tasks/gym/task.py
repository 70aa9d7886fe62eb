"""An id or a file, as a `Task`."""

import math
import re
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from algos import Env, EnvSpec
from runners.analysis.intervals import batches_if_alike, interval
from runners.config.values import Flat
from runners.errors import RunError, UsageError
from runners.runs import plugins
from runners.tasks.gym import makers
from runners.tasks.gym.env import open_batch, open_copies
from runners.tasks.gym.observations import described
from runners.tasks.gym.settings import GymConfig
from runners.tasks.gym.spaces import UNSEEN_MASK, Spaces
from runners.tasks.task import Task, Translators, Use

_FEWEST_BATCHES = 4  # of an evaluation, so that copies that play alike show


class GymTask(Task):
    Settings = GymConfig
    kind = "Gymnasium envs"
    code = ("runners/tasks/foreign.py", "runners/tasks/gym/*.py")
    packages = ("gymnasium",)
    config: GymConfig

    @classmethod
    def presets(cls, setting: Callable[[str], str]) -> tuple[str, ...]:
        suites = {"atari": makers.ATARI, "minatar": makers.MINATAR}
        return "gym", *(name for name, ids in suites.items() if re.match(ids, setting("env")))

    @classmethod
    def before_format_3(cls, stored: Flat) -> Flat:
        then = {"layout": ["bytes"], "masks": False, "preprocess": False}
        limit = {"endless_limit": stored.get("episode_limit", 10_000)}
        return then | limit | super().before_format_3(stored)

    def open(self, envs: int, device: torch.device, use: Use = "training") -> Env:
        config, scores = self.config, use in ("evaluation", "watching")
        if plugins.is_file(config.env):
            found = makers.from_file(config.env, config.options, scores)
        else:
            found = makers.from_id(config.env, config.options, scores, config.preprocess)
        # A vector env has one random stream, so its games would depend on the batch's size.
        singly = use == "watching" or (scores and not plugins.is_file(config.env))
        needs_copies = singly or config.episode_limit or config.processes == "always"
        if found.single and (needs_copies or not found.batch):
            refuse = partial(self.refuse_oversized, device=device)
            return open_copies(config, found, envs, device, use, refuse)
        if envs > 1024:
            with closing(open_batch(config, found, 1, device)) as one:
                self.refuse_oversized(replace(one.spec, envs=envs), device)
        return open_batch(config, found, envs, device)

    def readings(self, spec: EnvSpec) -> dict[str, str]:
        if not spec.origin:
            return super().readings(spec)
        spaces = Spaces.from_plain(spec.origin)
        readings = {part.name: described(part) for part in spaces.parts}
        readings |= dict.fromkeys(spaces.left_out, "text, left out")
        masked = f", masked by the env's {spaces.mask_from}" * bool(spaces.mask_from)
        return readings | {"(actions)": f"{spec.actions} {spec.action_kind}{masked}"}

    def most_games_at_once(self, games: int, device: torch.device) -> int:
        return min(self.config.envs, math.ceil(games / _FEWEST_BATCHES))

    def report(self, scores: dict[str, Tensor], envs: int) -> dict[str, Any]:
        result = {"games": len(scores["return"])} | {
            name: interval(values) for name, values in scores.items() if name != "cut"
        }
        if (means := batches_if_alike(scores["return"], envs)) is not None:
            result |= {"return": interval(means), "independent_games": len(means)}
        cut = int(scores["cut"].sum()) if "cut" in scores else 0
        return result | ({"cut": cut} if cut else {})

    def translators(self, spec: EnvSpec) -> Translators:
        origin = spec.origin
        if not origin and not plugins.is_file(self.config.env):  # stored before format 3
            with closing(self.open(1, torch.device("cpu"), "evaluation")) as env:
                origin = env.spec.origin
        return _Own(spec, Spaces.from_plain(origin)) if origin else Translators(spec)


class _Own(Translators):
    def __init__(self, spec: EnvSpec, spaces: Spaces) -> None:
        super().__init__(spec)
        self._spaces = spaces

    def observation(self, given: Any, mask: Any) -> tuple[dict[str, np.ndarray], bool]:
        spaces = self._spaces
        if mask is None and spaces.mask == UNSEEN_MASK:
            raise UsageError("this policy learned with a mask, so give it action_mask= too")
        try:
            leaves = [part.pick(given) for part in spaces.parts]
            is_batch = np.ndim(leaves[0]) > len(spaces.parts[0].given)
            if not is_batch:
                leaves, mask = [[leaf] for leaf in leaves], [mask]
            return spaces.read(leaves, mask, np.ones(len(leaves[0]), bool)), is_batch
        except RunError as error:
            raise UsageError(str(error)) from error

    def actions(self, chosen: np.ndarray) -> np.ndarray:
        return self._spaces.actions.own(chosen)
