"""Each game's own random stream (SplitMix64), so no game depends on the batch around it."""

import math

import numpy as np

from render.kernel import Array, F, Record, device_function

_U = np.uint64
_STEP, _FIRST, _SECOND = _U(0x9E3779B97F4A7C15), _U(0xBF58476D1CE4E5B9), _U(0x94D049BB133111EB)
_FOR_RULES, _FOR_SENSORS, _FOR_POLICIES = _U(1 << 62), _U(1 << 63), _U(2**64 - 1)


@device_function
def _scramble(bits: np.uint64) -> np.uint64:
    bits = (bits ^ (bits >> _U(30))) * _FIRST
    bits = (bits ^ (bits >> _U(27))) * _SECOND
    return bits ^ (bits >> _U(31))


@device_function
def _fraction(bits: np.uint64) -> float:
    return F(np.int32(bits >> _U(40))) * F(2.0**-24)


@device_function
def open_stream(game: Record) -> None:
    game.stream = _scramble(_scramble(game.key) + _U(game.started) * _STEP)
    game.started += 1


@device_function
def uniform(game: Record) -> float:
    """A draw from [0, 1)."""
    game.stream += _STEP
    return _fraction(_scramble(game.stream))


@device_function
def direction(game: Record) -> complex:
    turn = uniform(game) * F(2 * math.pi)
    return complex(math.cos(turn), math.sin(turn))


@device_function
def _aside(game: Record, purpose: np.uint64, moment: np.uint64) -> float:
    """A draw from [0, 1) that leaves the game's stream where it is."""
    moment |= _U(game.started) << _U(32)
    return _fraction(_scramble(_scramble(game.key ^ purpose) + moment * _STEP))


@device_function
def _now(game: Record, seat: int) -> np.uint64:
    return _U(game.ticks) << _U(6) | _U(seat)


@device_function
def rule_draw(game: Record, rule: int) -> float:
    return _aside(game, _FOR_RULES, _U(rule))


@device_function
def is_dark(game: Record, seat: int, blackout: float) -> bool:
    return blackout > F(0) and _aside(game, _FOR_SENSORS, _now(game, seat)) < blackout


@device_function
def write_noise(index: int, batch: tuple[Array, Array]) -> None:
    """What the policy in each seat samples with."""
    games, noise = batch
    for seat in range(len(noise)):
        noise[seat, index] = _aside(games[index], _FOR_POLICIES, _now(games[index], seat))
