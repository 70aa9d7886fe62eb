"""What the keys do to a ship."""

from render.kernel import Array, F, Record, device_function
from spacewar.kernels.geometry import unit
from spacewar.kernels.state import FIRE, LEFT, RIGHT, THRUST

_FUEL_ROUNDING = F(1e-4)


@device_function
def apply_keys(rules: Record, ship: Record, seat: int, bullets: Array, events: Record) -> None:
    """Thrust, turn, then fire. Events count the keys held, whether or not they took effect."""
    ship.fuel = min(ship.fuel + rules.fuel_regeneration * rules.tick, rules.fuel)
    ship.cooldown = max(ship.cooldown - 1, 0)
    if ship.keys & THRUST:
        events.thrust += F(1)
        if ship.fuel + _FUEL_ROUNDING >= rules.tick:
            ship.fuel = max(ship.fuel - rules.tick, F(0))
            ship.velocity += ship.heading * (rules.acceleration * rules.tick)
    if ship.keys & (LEFT | RIGHT):
        events.turn += F(1)
        turn = rules.left_turn if ship.keys & LEFT else rules.left_turn.conjugate()
        ship.heading = unit(ship.heading * turn)
    if ship.keys & FIRE:
        events.fire += F(1)
        if ship.cooldown == 0:
            _fire(rules, ship, seat, bullets)


@device_function
def _fire(rules: Record, ship: Record, seat: int, bullets: Array) -> None:
    for bullet in bullets[seat * rules.clip : (seat + 1) * rules.clip]:
        if not bullet.alive:
            bullet.alive = True
            bullet.owner = seat
            bullet.radius = rules.bullet_radius
            bullet.position = ship.position  # at the nose, it could begin inside a neighbour
            bullet.velocity = ship.velocity + ship.heading * rules.bullet_speed
            bullet.ticks_left = rules.bullet_ticks
            ship.cooldown = rules.reload_ticks
            return


@device_function
def age_bullets(bullets: Array) -> None:
    for bullet in bullets:
        bullet.ticks_left -= bullet.alive
        bullet.alive &= bullet.ticks_left > 0
