"""The report's four opponents. Each looks at the game and returns the keys that it holds."""

import math

from render.kernel import Array, F, Record, device_function
from spacewar.kernels.geometry import length, nearest, offset, unit
from spacewar.kernels.state import ACTIONS, DO_NOTHING, FIRE, HIDE, LEFT, RANDOM, RIGHT, THRUST
from spacewar.kernels.streams import uniform

_ALL_KEYS = tuple(ACTIONS.values())
_AHEAD = F(math.cos(math.radians(15)))
_IN_THE_WAY = F(math.cos(math.radians(45)))
_BRAKE_ABOVE, _BRAKE_UNTIL = F(6), F(1)  # m/s
# Metres from an obstacle's surface. At SEEK's distance, HIDE could never stay in cover.
_SEEK_KEEPS, _HIDE_KEEPS, _HIDING_GAP = F(8), F(2.6), F(3.5)
_FIRING_RANGE = F(20)
_SPEED_GAIN, _DISTANCE_GAIN = F(0.8), F(0.16)
_LEAST_URGE = F(0.5)


@device_function
def heuristic_keys(
    pilot: int, rules: Record, game: Record, seat: int, ships: Array, obstacles: Array
) -> int:
    if pilot == DO_NOTHING:
        return 0
    if pilot == RANDOM:
        return _ALL_KEYS[int(uniform(game) * F(len(_ALL_KEYS)))]
    ship = ships[seat]
    enemy, cover = nearest(rules, ship, ships, seat), nearest(rules, ship, obstacles, -1)
    ship.braking = length(ship.velocity) > (_BRAKE_UNTIL if ship.braking else _BRAKE_ABOVE)
    keys = 0
    if ship.braking:
        keys = _turn_towards(ship, -ship.velocity) or THRUST
    elif cover >= 0 and _is_too_close(pilot, rules, ship, obstacles[cover]):
        keys = _turn_away(ship, offset(rules, ship, obstacles[cover]))
        if keys == 0 and pilot == HIDE:
            keys = THRUST
    elif enemy >= 0 and pilot != HIDE:
        keys = _chase(rules, ship, ships[enemy])
    elif enemy >= 0 and cover >= 0:
        keys = _hide(rules, ship, ships[enemy], obstacles[cover])
    if pilot != HIDE and _has_target(rules, seat, ships):
        keys |= FIRE
    return keys


@device_function
def _chase(rules: Record, ship: Record, enemy: Record) -> int:
    way = offset(rules, ship, enemy)
    slower_by = length(enemy.velocity) - length(ship.velocity)
    urge = _SPEED_GAIN * slower_by + _DISTANCE_GAIN * length(way)
    return _turn_towards(ship, way) | (THRUST if urge > F(0) else 0)


@device_function
def _hide(rules: Record, ship: Record, enemy: Record, cover: Record) -> int:
    """Make for the far side of `cover`, and match its velocity."""
    behind = unit(offset(rules, enemy, cover)) * (cover.radius + _HIDING_GAP)
    way = offset(rules, ship, cover) + behind
    urge = (cover.velocity - ship.velocity) * _SPEED_GAIN + way * _DISTANCE_GAIN
    return _turn_towards(ship, urge) or (THRUST if length(urge) > _LEAST_URGE else 0)


@device_function
def _is_too_close(pilot: int, rules: Record, ship: Record, obstacle: Record) -> bool:
    gap = length(offset(rules, ship, obstacle)) - obstacle.radius
    return gap < (_HIDE_KEEPS if pilot == HIDE else _SEEK_KEEPS)


@device_function
def _has_target(rules: Record, seat: int, ships: Array) -> bool:
    for other in range(len(ships)):
        if other != seat and ships[other].alive:
            way = offset(rules, ships[seat], ships[other])
            if length(way) < _FIRING_RANGE and _turn_towards(ships[seat], way) == 0:
                return True
    return False


@device_function
def _turn_towards(ship: Record, way: complex) -> int:
    bearing = way * ship.heading.conjugate()
    if bearing.real >= _AHEAD * length(bearing):
        return 0
    return LEFT if bearing.imag > F(0) else RIGHT


@device_function
def _turn_away(ship: Record, way: complex) -> int:
    bearing = way * ship.heading.conjugate()
    if bearing.real < _IN_THE_WAY * length(bearing):
        return 0
    return RIGHT if bearing.imag > F(0) else LEFT
