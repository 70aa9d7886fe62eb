"""The records and arrays that kernels work on."""

from typing import NamedTuple

import numpy as np

from render.kernel import Array, Record, device_function

# The keys held down; an action is a sum of them.
THRUST, RIGHT, LEFT, FIRE = 1, 2, 4, 8

# Table 1 of the report, in its order.
ACTIONS = {
    "do-nothing": 0,
    "thrust": THRUST,
    "right": RIGHT,
    "left": LEFT,
    "fire": FIRE,
    "thrust-right": THRUST | RIGHT,
    "thrust-left": THRUST | LEFT,
    "thrust-fire": THRUST | FIRE,
    "right-fire": RIGHT | FIRE,
    "left-fire": LEFT | FIRE,
    "thrust-right-fire": THRUST | RIGHT | FIRE,
    "thrust-left-fire": THRUST | LEFT | FIRE,
}

HEURISTICS = ("random", "do-nothing", "hide", "seek")
RANDOM, DO_NOTHING, HIDE, SEEK = range(len(HEURISTICS))
DRIVEN = -1

# A game is OVER until every seat has been told so, then WAITING for its reset.
PLAYING, OVER, WAITING = range(3)

# Last in each record: were it first, Numba would warn that a ship is a subtype of an obstacle.
_BODY = [("position", "c8"), ("velocity", "c8"), ("radius", "f4"), ("alive", "?")]
OBSTACLE = np.dtype(_BODY, align=True)
BULLET = np.dtype([("ticks_left", "i4"), ("owner", "i4"), *_BODY], align=True)
SHIP = np.dtype(
    [
        ("heading", "c8"),
        ("health", "f4"),
        ("fuel", "f4"),
        ("cooldown", "i4"),
        ("keys", "i1"),
        ("braking", "?"),  # the heuristics' only memory
        ("in_episode", "?"),  # the seat has not yet been told that its episode ended
        *_BODY,
    ],
    align=True,
)
GAME = np.dtype(
    [
        ("key", "u8"),  # with `started`, decides everything random in a game
        ("stream", "u8"),
        ("started", "i4"),  # games begun in this slot
        ("ticks", "i4"),
        ("phase", "i4"),  # ticks into the period after which all seats decide together
        ("status", "i4"),
    ],
    align=True,
)

# What happened to a ship since its last decision, summed over ticks.
EVENT_NAMES = (
    "alive",
    "damage",
    "death",
    "hits",
    "speed",
    "speed_squared",
    "thrust",
    "turn",
    "fire",
    "outlived",
)
EVENTS = np.dtype([(name, "f4") for name in EVENT_NAMES], align=True)

SEAT = np.dtype(
    [
        ("pilot", "i4"),
        ("repeat", "i4"),
        ("reports", "?"),  # someone outside reads this seat's time steps
        ("holds_game", "?"),  # the game goes on while this ship lives
        ("sorts", "?"),
        ("vector_slot", "i4"),  # -1 for no vector
        ("action_count", "i4"),
        ("keys", "i1", (len(ACTIONS),)),
        ("blackout", "f4"),
        ("weights", "f4", (len(EVENT_NAMES),)),
    ],
    align=True,
)


class World(NamedTuple):
    """A batch of games."""

    rules: Array  # [1], from `Rules.record`; or with ranges, [games]
    seats: Array  # [seats] of SEAT
    games: Array  # [games] of GAME
    ships: Array  # [games, seats] of SHIP
    obstacles: Array  # [games, obstacles] of OBSTACLE
    bullets: Array  # [games, seats * clip] of BULLET
    events: Array  # [games, seats] of EVENTS
    event_values: Array  # the same memory, as [games, seats, events] of float32
    vectors: Array  # [vector slots, games, values]
    actions: Array  # this and the rest are [seats, games]
    reward: Array
    terminated: Array
    truncated: Array
    first: Array
    valid: Array


@device_function
def rules_of(world: World, index: int) -> Record:
    return world.rules[min(index, len(world.rules) - 1)]
