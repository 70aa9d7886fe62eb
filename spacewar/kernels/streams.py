"""Each game's own random stream (SplitMix64), so no game depends on the batch around it."""

import math
from typing import Any

import numpy as np

from render.kernel import F, Record, device_function

_U = np.uint64
_STEP, _FIRST, _SECOND = _U(0x9E3779B97F4A7C15), _U(0xBF58476D1CE4E5B9), _U(0x94D049BB133111EB)


@device_function
def _scramble(bits: np.uint64) -> np.uint64:
    bits = (bits ^ (bits >> _U(30))) * _FIRST
    bits = (bits ^ (bits >> _U(27))) * _SECOND
    return bits ^ (bits >> _U(31))


@device_function
def open_stream(game: Record) -> None:
    game.stream = _scramble(_scramble(game.key) + _U(game.started) * _STEP)
    game.started += 1


@device_function
def uniform(game: Record) -> float:
    """A draw from [0, 1)."""
    game.stream += _STEP
    return F(np.int32(_scramble(game.stream) >> _U(40))) * F(2.0**-24)


@device_function
def direction(game: Record) -> complex:
    turn = uniform(game) * F(2 * math.pi)
    return complex(math.cos(turn), math.sin(turn))


def side_draws(games: np.ndarray, seat: int) -> np.ndarray:
    """On the host, and without moving any game's stream."""
    scramble: Any = _scramble
    moment = games["started"].astype(_U) << _U(32) | games["ticks"].astype(_U) << _U(6) | _U(seat)
    bits = scramble.py_func(scramble.py_func(~games["key"]) + moment * _STEP)
    return (bits >> _U(40)).astype(F) * F(2.0**-24)
