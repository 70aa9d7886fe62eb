"""Who flies the ships, and what each one's seat is."""

import math
from dataclasses import dataclass, replace

import torch

from algos import EnvSpec, Policy
from algos.contracts import Members, Shapes
from runners.errors import UsageError
from runners.runs import plugins
from runners.runs.policies import config_of, read_policy
from runners.tasks import player_names
from runners.tasks.player_names import SELF
from runners.tasks.spacewar.settings import SpacewarConfig
from spacewar.kernels.state import HEURISTICS
from spacewar.kernels.vector import OBSTACLE_ROLES, OPPONENT_ROLES, vector_size
from spacewar.rewards import Weights
from spacewar.rules import TICK, Rules
from spacewar.seats import Seat


@dataclass(frozen=True)
class Player:
    name: str
    seat: Seat | str  # or a heuristic
    policy: Policy | None = None


def seat_of(config: SpacewarConfig, autopilot: str | None = None) -> Seat:
    return Seat(
        obs="none" if autopilot else config.obs,
        view=config.view,
        sort=config.sort,
        blackout=config.blackout,
        actions=config.actions,
        repeat=config.repeat,
        reward=plugins.function_in(config.reward, "reward") if config.unused() else config.weights,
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


def guest_in(game: SpacewarConfig, name: str, device: torch.device) -> Player:
    """The player of this resolved name, in its own seat among `game`'s obstacles and ships."""
    own, weights = config_of(name, {})
    if weights is None:
        return Player(name, name)
    if not isinstance(own, SpacewarConfig):
        raise UsageError(f"{player_names.label(name)} plays {own.env}, not Spacewar")
    own = own.model_copy(update={"rules": game.rules, "opponents": game.opponents})
    policy, _ = read_policy(own, weights, device)
    return Player(player_names.label(name), _as_opponent(seat_of(own)), policy)


def line_up(own: Player, game: SpacewarConfig, device: torch.device) -> list[Player]:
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
