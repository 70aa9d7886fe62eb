"""From a player's name to its task, its seat and its policy."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from algos import Env, EnvSpec, Policy
from algos.contracts import Members, Shapes
from algos.parts.encoders import Encoder
from runners.agent import build_algorithm
from runners.config import player_names
from runners.config.files import ConfigSource
from runners.config.player_names import SELF
from runners.config.resolve import resolve
from runners.config.schema import SPACEWAR, Config
from runners.errors import UsageError
from runners.runs import plugins
from runners.runs.folder import RunFolder
from runners.runs.formats import widened
from spacewar.kernels.state import HEURISTICS
from spacewar.kernels.vector import OBSTACLE_ROLES, OPPONENT_ROLES, vector_size
from spacewar.rewards import Weights
from spacewar.rules import TICK, Rules
from spacewar.seats import Seat

_ON_THIS_MACHINE = {"device": "auto", "threads": 0}  # not where the run was trained
_TOKEN_REPLAY = 2048  # a policy needs none, but its algorithm builds one


@dataclass(frozen=True)
class Player:
    name: str
    seat: Seat | str  # or a heuristic
    policy: Policy | None = None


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
        weights = player_names.weights(name)
        return RunFolder(weights.parent).read_config(settings, config, to_play=True), weights
    task = resolve({"obs": "vector"} | settings, config, to_play=True)
    if task.env != SPACEWAR:
        raise UsageError(f"{name} plays Spacewar, not {task.env}")
    return task, name


def read_policy(config: Config, weights: Path, device: torch.device) -> tuple[Policy, EnvSpec]:
    """The policy, and the spec that it reads: on Spacewar, that of `config`'s game."""
    checkpoint = RunFolder(weights.parent).read_checkpoint(weights, lazily=True)
    trained = spec = replace(EnvSpec(**checkpoint["spec"]), envs=1)
    if config.env == SPACEWAR:
        spec = spec_of(seat_of(config), config.rules, len(config.opponents))
    if getattr(config.learner, "replay_size", 0) > _TOKEN_REPLAY:
        learner = config.learner.model_copy(update={"replay_size": _TOKEN_REPLAY})
        config = config.model_copy(update={"learner": learner})
    with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
        policy = build_algorithm(config, spec, device).policy
    encoders = [module for module in policy.modules() if isinstance(module, Encoder)]
    _refuse_unlike(weights, trained, spec, {key for each in encoders for key in each.set_keys})
    try:
        policy.load_state_dict(widened(checkpoint["policy"], policy, checkpoint["policy"]))
    except RuntimeError as error:
        raise UsageError(f"{weights} holds another network than these settings make") from error
    return policy.eval(), spec


def policy_for(env: Env, config: Config, weights: Path, device: torch.device) -> Policy:
    policy, spec = read_policy(config, weights, device)
    _refuse_unlike(weights, spec, env.spec, set())
    return policy


def _refuse_unlike(weights: Path, trained: EnvSpec, given: EnvSpec, of_any_size: set[str]) -> None:
    one, other = (
        ({key: key in of_any_size or shape for key, shape in spec.shapes.items()}, spec.actions)
        for spec in (trained, given)
    )
    if one != other:
        raise UsageError(
            f"{weights.parent} learned from {trained.shapes} with {trained.actions} actions, "
            f"but this task gives {given.shapes} with {given.actions}; "
            "only the set encoder takes other numbers of ships and obstacles"
        )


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


def spec_of(seat: Seat, rules: Rules, opponents: int, envs: int = 1) -> EnvSpec:
    view, shapes = seat.view, Shapes()
    sets: dict[str, tuple[Members, ...]] = {}
    if seat.obs in ("pixels", "both"):
        shapes["pixels"] = (view.stack * (3 if view.colour == "rgb" else 1), view.size, view.size)
    if seat.obs in ("vector", "both"):
        shapes["vector"] = (vector_size(rules.obstacles, 1 + opponents),)
        sets["vector"] = (
            Members(count=rules.obstacles, roles=OBSTACLE_ROLES),
            Members(count=opponents, roles=OPPONENT_ROLES),
        )
    return EnvSpec(
        envs,
        shapes,
        len(seat.actions),
        frame_stack=view.stack,
        longest_episode=math.ceil(round(rules.time_limit / TICK) / seat.repeat),
        opponents=opponents,
        sets=sets,
        turn=math.radians(rules.turn_rate * TICK * seat.repeat) if view.camera == "ship" else 0.0,
    )


def player_of(name: str, task: Config, weights: Path | str, device: torch.device) -> Player:
    if isinstance(weights, str):
        return Player(name, weights)
    if task.env != SPACEWAR:
        raise UsageError(f"{name} plays {task.env}, not Spacewar")
    return Player(name, _as_opponent(seat_of(task)), read_policy(task, weights, device)[0])


def guest_in(game: Config, name: str, device: torch.device) -> Player:
    """The player of this resolved name, in its own seat among `game`'s obstacles and ships."""
    task, weights = _task_of(name, {})
    task = task.model_copy(update={"rules": game.rules, "opponents": game.opponents})
    return player_of(player_names.label(name), task, weights, device)


def line_up(own: Player, game: Config, device: torch.device) -> list[Player]:
    """`own`, and then `game`'s opponents."""
    seat = own.seat if isinstance(own.seat, str) else _as_opponent(own.seat)
    known = {name: Player(name, name) for name in HEURISTICS}
    known[SELF] = replace(own, name=SELF, seat=seat)
    for name in game.opponents:
        if name not in known:
            known[name] = guest_in(game, name, device)
    return [own, *(known[name] for name in game.opponents)]


def _as_opponent(seat: Seat) -> Seat:
    return seat.model_copy(update={"learner": False, "reward": Weights()})
