"""The egocentric observation of the report's section 3.1.1, scaled to about ±1."""

import math

from render.kernel import Array, F, Record, device_function
from spacewar.kernels.geometry import angle, length, offset, unit

_PER_OBSTACLE, _PER_OPPONENT, _OWN = 4, 6, 3
_DISTANCE = 1  # its place in a body's values
_PER_SPEED = F(1 / 10)
_PER_ANGLE = F(1 / math.pi)


def vector_size(obstacles: int, ships: int) -> int:
    return _PER_OBSTACLE * obstacles + _PER_OPPONENT * (ships - 1) + _OWN


@device_function
def write_vector(
    rules: Record, seat: int, ships: Array, obstacles: Array, sorts: bool, out: Array
) -> None:
    """Obstacles, then opponents, then the ship itself. A dead opponent is six zeros."""
    ship = ships[seat]
    for index in range(len(obstacles)):
        _write_body(rules, ship, obstacles[index], sorts, out, index * _PER_OBSTACLE, _PER_OBSTACLE)

    opponents = out[len(obstacles) * _PER_OBSTACLE : len(out) - _OWN]
    for place in range(len(opponents)):
        opponents[place] = F(0)
    end = 0
    for index in range(len(ships)):
        other = ships[index]
        if index != seat and other.alive:
            at = _write_body(rules, ship, other, sorts, opponents, end, _PER_OPPONENT)
            way_back = offset(rules, other, ship) * other.heading.conjugate()
            opponents[at + 4] = angle(way_back) * _PER_ANGLE
            opponents[at + 5] = other.health / F(rules.health)
        if index != seat and (other.alive or not sorts):
            end += _PER_OPPONENT

    own = out[len(out) - _OWN :]
    own[0] = ship.health / F(rules.health)
    own[1] = ship.fuel / rules.fuel
    own[2] = length(ship.velocity) * _PER_SPEED


@device_function
def _write_body(
    rules: Record, ship: Record, body: Record, sorts: bool, out: Array, at: int, width: int
) -> int:
    """Write angle, distance, speed towards and speed around at `at`, or where they sort."""
    way = offset(rules, ship, body)
    distance = length(way) / rules.farthest
    while sorts and at > 0 and out[at - width + _DISTANCE] > distance:
        for place in range(at, at + width):
            out[place] = out[place - width]
        at -= width
    motion = (body.velocity - ship.velocity) * unit(way).conjugate() * _PER_SPEED
    out[at] = angle(way * ship.heading.conjugate()) * _PER_ANGLE
    out[at + _DISTANCE] = distance
    out[at + 2] = -motion.real
    out[at + 3] = motion.imag
    return at
