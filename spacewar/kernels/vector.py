"""The egocentric observation of the report's section 3.1.1, scaled to about ±1."""

import math

from render.kernel import Array, F, Record, device_function
from spacewar.kernels.geometry import angle, length, offset, unit

OBSTACLE_ROLES = ("angle", "distance", "speed", "speed")
OPPONENT_ROLES = (*OBSTACLE_ROLES, "angle", "level")
PER_OBSTACLE, PER_OPPONENT, OWN = len(OBSTACLE_ROLES), len(OPPONENT_ROLES), 3
ANGLE, DISTANCE = 0, 1  # places in a body's values; an opponent's health is its last
OWN_HEALTH, OWN_SPEED = -3, -1  # places in the vector
_PER_SPEED = F(1 / 10)
_PER_ANGLE = F(1 / math.pi)


def vector_size(obstacles: int, ships: int) -> int:
    return PER_OBSTACLE * obstacles + PER_OPPONENT * (ships - 1) + OWN


def opponents_start(size: int, opponents: int) -> int:
    """Where, in a vector of this size, the obstacles end and the opponents begin."""
    return size - OWN - PER_OPPONENT * opponents


@device_function
def write_vector(
    rules: Record, seat: int, ships: Array, obstacles: Array, sorts: bool, out: Array
) -> None:
    """Obstacles, then opponents, then the ship itself. A dead opponent is six zeros."""
    ship = ships[seat]
    for index in range(len(obstacles)):
        _write_body(rules, ship, obstacles[index], sorts, out, index * PER_OBSTACLE, PER_OBSTACLE)

    opponents = out[len(obstacles) * PER_OBSTACLE : len(out) - OWN]
    for place in range(len(opponents)):
        opponents[place] = F(0)
    end = 0
    for index in range(len(ships)):
        other = ships[index]
        if index != seat and other.alive:
            at = _write_body(rules, ship, other, sorts, opponents, end, PER_OPPONENT)
            way_back = offset(rules, other, ship) * other.heading.conjugate()
            opponents[at + 4] = angle(way_back) * _PER_ANGLE
            opponents[at + 5] = other.health / F(rules.health)
        if index != seat and (other.alive or not sorts):
            end += PER_OPPONENT

    own = out[len(out) - OWN :]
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
    while sorts and at > 0 and out[at - width + DISTANCE] > distance:
        for place in range(at, at + width):
            out[place] = out[place - width]
        at -= width
    motion = (body.velocity - ship.velocity) * unit(way).conjugate() * _PER_SPEED
    out[at + ANGLE] = angle(way * ship.heading.conjugate()) * _PER_ANGLE
    out[at + DISTANCE] = distance
    out[at + 2] = -motion.real
    out[at + 3] = motion.imag
    return at
