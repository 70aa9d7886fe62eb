"""What the 2006 OLGARB agent could gain without dodging: scripts that read the game's true state.

    python benchmarks/olgarb_bounds.py

Each has the agent's seat and actions. Braking is what its reward's speed penalty asks for.
"""

from collections.abc import Callable
from typing import Any

from timing import heading, row

# isort: split
import numpy as np
import torch

from runners.analysis.intervals import interval
from runners.analysis.tables import with_interval
from runners.config.resolve import resolve
from runners.seeds import Stream
from runners.tasks.spacewar.players import seat_of
from spacewar.env import Spacewar
from spacewar.kernels.state import HEURISTICS
from spacewar.rules import TICK

GAMES = 4000
CONFIG = resolve({}, "olgarb-2006")
NOTHING, RIGHT, LEFT, THRUST = map(CONFIG.actions.index, ("do-nothing", "right", "left", "thrust"))


def do_nothing(ships: np.ndarray) -> np.ndarray:
    return np.full(len(ships), NOTHING)


def brake(ships: np.ndarray) -> np.ndarray:
    turn = np.angle(-ships["velocity"] * ships["heading"].conj())
    cases = [abs(ships["velocity"]) < 0.5, abs(turn) < 0.2, turn > 0]
    return np.select(cases, [NOTHING, THRUST, LEFT], RIGHT)


def measure(script: Callable[[np.ndarray], np.ndarray]) -> None:
    game = Spacewar(GAMES, [seat_of(CONFIG), *HEURISTICS])
    game.reset(Stream.EVALUATION.of(0))
    ships, playing = game.world.ships[:, 0], np.ones(GAMES, bool)
    lifetimes, distance = np.zeros(GAMES), 0.0
    while playing.any():
        lifetimes += TICK * playing
        distance += TICK * abs(ships["velocity"][playing]).sum()
        game.step({0: script(ships)})
        playing &= ~(game.latest[0].terminated | game.latest[0].truncated)
    found: Any = interval(torch.from_numpy(lifetimes))
    lifetime = with_interval(found["mean"], found["low"], found["high"], ".0f")
    row(script.__name__, lifetime, f"{distance / lifetimes.sum():.1f}")


if __name__ == "__main__":
    heading("Script", "Lifetime (s)", "Mean speed (m/s)")
    measure(do_nothing)
    measure(brake)
