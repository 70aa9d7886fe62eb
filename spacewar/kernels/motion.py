"""Moving everything through one tick, from impact to impact, so that nothing can tunnel."""

import math

from render.kernel import Array, F, Record, device_function
from spacewar.kernels.geometry import dot, length, offset, squared_distance, unit, wrap
from spacewar.kernels.state import World, rules_of

_NONE, _OBSTACLES, _SHIP_OBSTACLE, _SHIPS, _BULLET_OBSTACLE, _BULLET_SHIP = range(6)

# Bodies part at least this fast (m/s), so that rounding cannot repeat a grazing impact forever.
_LEAST_PARTING_SPEED = F(1e-3)
_NEVER = F(1e30)
_ROUNDING = F(1e-3)  # metres


@device_function
def move(world: World, index: int) -> None:
    """Each impact costs health, removes a bullet or parts two obstacles, so the loop ends."""
    rules, events = rules_of(world, index), world.events[index]
    ships, obstacles, bullets = world.ships[index], world.obstacles[index], world.bullets[index]
    left = rules.tick
    while left > F(0):
        span, kind, a, b = _first_impact(rules, ships, obstacles, bullets, left)
        _drift(rules, ships, span)
        _drift(rules, obstacles, span)
        _drift(rules, bullets, span)
        left -= span
        if kind == _OBSTACLES:
            _bounce(rules, obstacles[a], obstacles[b], F(1), F(0.5))
        elif kind == _SHIP_OBSTACLE:
            closing = _bounce(rules, ships[a], obstacles[b], F(1), F(1))
            _hurt(ships[a], events[a], _impact_damage(rules, closing))
        elif kind == _SHIPS:
            closing = _bounce(rules, ships[a], ships[b], rules.ship_restitution, F(0.5))
            _hurt(ships[a], events[a], _impact_damage(rules, closing))
            _hurt(ships[b], events[b], _impact_damage(rules, closing))
        elif kind == _BULLET_OBSTACLE:
            bullets[a].alive = False
        elif kind == _BULLET_SHIP:
            bullets[a].alive = False
            events[bullets[a].owner].hits += F(1)
            _hurt(ships[b], events[b], F(1))


@device_function
def _top_speed(bodies: Array) -> float:
    top = F(1e-6)
    for body in bodies:
        top = max(top, dot(body.velocity, body.velocity) * F(body.alive))
    return math.sqrt(top)


@device_function
def _first_impact(
    rules: Record, ships: Array, obstacles: Array, bullets: Array, span: float
) -> tuple[float, int, int, int]:
    """The time, kind and two indices of the first impact, or a time until which there is none."""
    drifting, flying = _top_speed(obstacles), _top_speed(ships)
    # Any longer, and a pair might meet by a way round the torus other than the shortest.
    span = min(span, rules.safe_travel / (F(2) * max(drifting, flying, _top_speed(bullets))))
    kind, first, second = _NONE, 0, 0
    for a in range(len(obstacles)):
        span, b = _first_hit(rules, obstacles[a], obstacles[:a], -1, span, drifting)
        if b >= 0:
            kind, first, second = _OBSTACLES, a, b
    for a in range(len(ships)):
        if ships[a].alive:
            span, b = _first_hit(rules, ships[a], obstacles, -1, span, drifting)
            if b >= 0:
                kind, first, second = _SHIP_OBSTACLE, a, b
            span, b = _first_hit(rules, ships[a], ships[:a], -1, span, flying)
            if b >= 0:
                kind, first, second = _SHIPS, a, b
    for a in range(len(bullets)):
        if bullets[a].alive:
            span, b = _first_hit(rules, bullets[a], obstacles, -1, span, drifting)
            if b >= 0:
                kind, first, second = _BULLET_OBSTACLE, a, b
            span, b = _first_hit(rules, bullets[a], ships, int(bullets[a].owner), span, flying)
            if b >= 0:
                kind, first, second = _BULLET_SHIP, a, b
    return span, kind, first, second


@device_function
def _first_hit(
    rules: Record, body: Record, others: Array, skip: int, span: float, their_speed: float
) -> tuple[float, int]:
    """When `body` first touches one of `others`, and which; `(span, -1)` if not within `span`."""
    hit = -1
    sweep = body.radius + (length(body.velocity) + their_speed) * span + _ROUNDING
    for index, other in enumerate(others):
        near = sweep + other.radius
        if (squared_distance(rules, body, other) < near * near) & other.alive & (index != skip):
            time = _time_of_impact(rules, body, other)
            if time < span:
                span, hit = time, index
    return span, hit


@device_function
def _time_of_impact(rules: Record, a: Record, b: Record) -> float:
    way, velocity = offset(rules, a, b), b.velocity - a.velocity
    reach = a.radius + b.radius
    clearance = dot(way, way) - reach * reach
    approach = -dot(way, velocity)
    discriminant = approach * approach - dot(velocity, velocity) * clearance
    if min(approach, discriminant) <= F(0):
        return _NEVER
    return max(clearance / (approach + math.sqrt(discriminant)), F(0))


@device_function
def _drift(rules: Record, bodies: Array, span: float) -> None:
    for body in bodies:
        body.position = wrap(rules, body.position + body.velocity * (span * F(body.alive)))


@device_function
def _bounce(rules: Record, a: Record, b: Record, restitution: float, share: float) -> float:
    """`a` takes `share` of the change in velocity and `b` the rest. Returns the closing speed."""
    normal = unit(offset(rules, a, b))
    closing = max(dot(a.velocity - b.velocity, normal), F(0))
    change = normal * (closing + max(closing * restitution, _LEAST_PARTING_SPEED))
    a.velocity -= change * share
    b.velocity += change * (F(1) - share)
    return closing


@device_function
def _impact_damage(rules: Record, closing: float) -> float:
    return F(1) + F(math.floor(closing * rules.damage_per_speed))


@device_function
def _hurt(ship: Record, events: Record, damage: float) -> None:
    lost = min(damage, ship.health)
    ship.health -= lost
    events.damage += lost
    if ship.health <= F(0):
        ship.alive = False
        events.death += F(1)
