"""From a player's name to its task, its seat and its policy."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from algos import Env, EnvSpec, Policy
from runners import plugins
from runners.agent import build_algorithm
from runners.config import player_names
from runners.config.files import ConfigSource
from runners.config.player_names import SELF
from runners.config.resolve import resolve
from runners.config.schema import SPACEWAR, Config
from runners.errors import UsageError
from runners.run_folder import RunFolder
from spacewar.kernels.state import HEURISTICS
from spacewar.rewards import Weights
from spacewar.seats import Seat

_ON_THIS_MACHINE = {"device": "auto", "threads": 0}  # not where the run was trained
_TOKEN_REPLAY = 2048  # a policy needs none, but its algorithm builds one


@dataclass(frozen=True)
class Player:
    name: str
    seat: Seat | str  # or a heuristic
    policy: Policy | None = None
    spec: EnvSpec | None = None  # that the policy learned in


def task_of(
    player: str | Path, settings: Mapping[str, Any], config: ConfigSource = None
) -> tuple[Config, Path | str]:
    """Its task with these changes, and its file of weights or its name as a heuristic."""
    return _task_of(player_names.player(str(player)), settings, config)


def _task_of(
    name: str, settings: Mapping[str, Any], config: ConfigSource = None
) -> tuple[Config, Path | str]:
    settings = _ON_THIS_MACHINE | dict(settings)
    if name not in HEURISTICS:
        folder, weights = RunFolder.of_player(name)
        folder.announce_plugins()
        return folder.read_config(settings, config), weights
    task = resolve({"obs": "vector"} | settings, config)
    if task.env != SPACEWAR:
        raise UsageError(f"{name} plays Spacewar, not {task.env}")
    return task, name


def read_policy(config: Config, weights: Path, device: torch.device) -> tuple[Policy, EnvSpec]:
    checkpoint = RunFolder(weights.parent).read_checkpoint(weights, lazily=True)
    spec = replace(EnvSpec(**checkpoint["spec"]), envs=1)
    if getattr(config.learner, "replay_size", 0) > _TOKEN_REPLAY:
        learner = config.learner.model_copy(update={"replay_size": _TOKEN_REPLAY})
        config = config.model_copy(update={"learner": learner})
    with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
        policy = build_algorithm(config, spec, device).policy
    policy.load_state_dict(checkpoint["policy"])
    return policy.eval(), spec


def policy_for(env: Env, config: Config, weights: Path, device: torch.device) -> Policy:
    policy, trained = read_policy(config, weights, device)
    if (trained.shapes, trained.actions) != (env.spec.shapes, env.spec.actions):
        raise UsageError(
            f"{weights.parent} learned from {trained.shapes} with {trained.actions} actions, "
            f"but this task gives {env.spec.shapes} with {env.spec.actions}"
        )
    return policy


@contextmanager
def evaluating(policy: Policy) -> Iterator[None]:
    was_training = policy.training
    policy.eval()
    try:
        yield
    finally:
        policy.train(was_training)


def seat_of(config: Config, autopilot: str | None = None) -> Seat:
    return Seat(
        obs="none" if autopilot else config.obs,
        view=config.view,
        sort=config.sort,
        actions=config.actions,
        repeat=config.repeat,
        reward=plugins.reward(config.reward) if plugins.is_file(config.reward) else config.weights,
        autopilot=autopilot,
    )


def player_of(name: str, task: Config, weights: Path | str, device: torch.device) -> Player:
    if isinstance(weights, str):
        return Player(name, weights)
    if task.env != SPACEWAR:
        raise UsageError(f"{name} plays {task.env}, not Spacewar")
    policy, spec = read_policy(task, weights, device)
    if spec.actions != len(task.actions):
        raise UsageError(f"{name} learned {spec.actions} actions, not {len(task.actions)}")
    return Player(name, _as_opponent(seat_of(task)), policy, spec)


def line_up(own: Player, opponents: Sequence[str], device: torch.device) -> list[Player]:
    """`own`, and then the players that these resolved names stand for."""
    seat = own.seat if isinstance(own.seat, str) else _as_opponent(own.seat)
    known = {name: Player(name, name) for name in HEURISTICS}
    known[SELF] = replace(own, name=SELF, seat=seat)
    for name in opponents:
        if name not in known:
            known[name] = player_of(player_names.label(name), *_task_of(name, {}), device)
    return [own, *(known[name] for name in opponents)]


def _as_opponent(seat: Seat) -> Seat:
    return seat.model_copy(update={"learner": False, "reward": Weights()})
