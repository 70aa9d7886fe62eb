"""Spacewar as a `Task`."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from algos import Env, EnvSpec, Policy
from runners.analysis.games import Film
from runners.analysis.intervals import interval, share_interval
from runners.config.values import Flat, flatten
from runners.errors import UsageError, canonical, choose
from runners.runs import plugins
from runners.tasks import player_names
from runners.tasks.spacewar import films
from runners.tasks.spacewar.env import SpacewarEnv
from runners.tasks.spacewar.first_run import compiling_side_by_side
from runners.tasks.spacewar.players import Player, line_up, seat_of, spec_of
from runners.tasks.spacewar.self_play import Pool
from runners.tasks.spacewar.settings import SpacewarConfig
from runners.tasks.task import Task, Use
from spacewar.rewards import REWARDS


class SpacewarTask(Task):
    Settings = SpacewarConfig
    kind = "Spacewar"
    code = (
        *("spacewar/*.py", "spacewar/kernels/*.py", "render/shapes.py"),
        *("runners/tasks/spacewar/env.py", "runners/tasks/spacewar/self_play.py"),
    )
    packages = ("moderngl",)
    config: SpacewarConfig

    @classmethod
    def presets(cls, setting: Callable[[str], str]) -> tuple[str, ...]:
        return ("vector" if canonical(setting("obs")) == "vector" else "pixels",)

    @classmethod
    def headline_of(cls, settings: Mapping[str, Any]) -> str:
        return str(settings.get("score", "lifetime"))

    @classmethod
    def respelled(cls, layer: Flat) -> Flat:
        is_arenas = "height" in map(canonical, layer)
        return {
            "rules.width" if is_arenas and canonical(key) == "width" else key: value
            for key, value in layer.items()
        }

    @classmethod
    def as_played(cls, layer: Flat) -> Flat:
        held_out = {key: x for key, x in layer.items() if key.startswith("held_out.")}
        rest = {key: x for key, x in layer.items() if key not in held_out}
        return rest | {key.replace("held_out", "rules"): x for key, x in held_out.items()}

    @classmethod
    def before_format_3(cls, stored: Flat) -> Flat:
        return {"blackout": 0.0, "score": "lifetime"} | super().before_format_3(stored)

    @classmethod
    def merged(cls, layers: list[Flat]) -> Flat:
        """Another reward sets aside the weights that earlier sources gave."""
        merged: Flat = {"reward": "survival"}
        for layer in layers:
            reward = str(layer.get("reward", merged["reward"]))
            if not plugins.is_file(reward):
                reward = choose("reward", reward, REWARDS, "a .py file")
            if reward != merged["reward"]:
                merged = {k: v for k, v in merged.items() if not k.startswith("weights.")}
            merged |= layer | {"reward": reward}
        if not plugins.is_file(merged["reward"]):
            return flatten({"weights": REWARDS[merged["reward"]].model_dump()}) | merged
        if weights := [key for key in merged if key.startswith("weights.")]:
            raise UsageError(f"{weights[0]} would do nothing, since the reward is {reward}")
        return merged

    @property
    def name(self) -> str:
        return f"Spacewar ({self.config.obs})"

    @property
    def slug(self) -> str:
        return self.config.obs

    def open(self, envs: int, device: torch.device, use: Use = "training") -> Env:
        if use == "evaluation":
            return SpacewarEnv(self.config, envs, device, evaluation=True)
        self.refuse_oversized(self._spec(envs), device)
        with compiling_side_by_side(self.config):
            return SpacewarEnv(self.config, envs, device, for_graph=use == "graph")

    def open_scripted(self, player: str, envs: int, device: torch.device) -> Env:
        return SpacewarEnv(self.config, envs, device, evaluation=True, autopilot=player)

    def companion(self, env: Any, learner: Policy) -> Pool | None:
        return Pool(env, learner, self.config) if env.selves else None

    def seat(self, env: Any, policy: Policy) -> None:
        for place in env.selves:
            env.match.hand_over(place, policy)

    def most_games_at_once(self, games: int, device: torch.device) -> int:
        """Large enough to be quick, and small enough to stay in cache."""
        return (2048 if self.config.obs == "vector" else 256) * (16 if device.type == "cuda" else 1)

    def report(self, scores: dict[str, Tensor], envs: int) -> dict[str, Any]:
        opponents = [
            {"name": player_names.label(name), "lifetime": interval(scores[f"opponent_{place}"])}
            for place, name in enumerate(self.config.opponents)
        ]
        survived = share_interval(scores["survived"])
        more = {"lifetime": interval(scores["lifetime"]), "survived": survived}
        return super().report(scores, envs) | more | {"opponents": opponents}

    def spec_to_play(self, trained: EnvSpec) -> EnvSpec:
        return self._spec(1)

    def _spec(self, envs: int) -> EnvSpec:
        return spec_of(seat_of(self.config), self.config.rules, len(self.config.opponents), envs)

    def film(
        self,
        name: str,
        policy: Policy | None,
        device: torch.device,
        seed: int,
        look: tuple[int, int],
    ) -> Film:
        own = Player(name, name if policy is None else seat_of(self.config), policy)
        players = line_up(own, self.config, device)
        return films.film_of_match(players, self.config.rules, device, seed, *look)
