"""Setting up a new game."""

from render.kernel import Array, F, Record, device_function
from spacewar.kernels.geometry import length, offset
from spacewar.kernels.state import PLAYING, World, rules_of
from spacewar.kernels.streams import direction, open_stream, rule_draw, uniform

_TRIES_FOR_ONE_BODY = 1000


@device_function
def start_game(world: World, index: int) -> None:
    rules, game = rules_of(world, index), world.games[index]
    ships, obstacles = world.ships[index], world.obstacles[index]
    open_stream(game)
    draw_rules(rules, game)
    game.ticks = 0
    game.status = PLAYING
    for bullet in world.bullets[index]:
        bullet.alive = False
    for obstacle in obstacles:
        obstacle.alive = True
        obstacle.radius = rules.obstacle_radius
        obstacle.velocity = direction(game) * (uniform(game) * rules.obstacle_speed)
    for ship in ships:
        ship.alive = ship.in_episode = True
        ship.braking = False
        ship.radius = rules.ship_radius
        ship.velocity = complex(F(0), F(0))
        ship.heading = direction(game)
        ship.health = F(rules.health)
        ship.fuel = rules.fuel
        ship.cooldown = 0
    # Early bodies can leave no room for a later one; then all begin again.
    while not (
        _scatter(rules, game, obstacles, ships[:0]) and _scatter(rules, game, ships, obstacles)
    ):
        pass


@device_function
def draw_rules(rules: Record, game: Record) -> None:
    """They follow from which game it is, so a snapshot need not hold them."""
    if rules.has_ranges:
        rules.obstacle_radius = _within(rules.obstacle_radius_range, rule_draw(game, 0))
        rules.obstacle_speed = _within(rules.obstacle_speed_range, rule_draw(game, 1))
        rules.acceleration = _within(rules.acceleration_range, rule_draw(game, 2))
        rules.damage_per_speed = _within(rules.damage_per_speed_range, rule_draw(game, 3))
        rules.fuel_regeneration = _within(rules.fuel_regeneration_range, rule_draw(game, 4))
        rules.bullet_speed = _within(rules.bullet_speed_range, rule_draw(game, 5))


@device_function
def _within(ends: complex, share: float) -> float:
    return ends.real + share * (ends.imag - ends.real)


@device_function
def _scatter(rules: Record, game: Record, bodies: Array, placed: Array) -> bool:
    for index in range(len(bodies)):
        body = bodies[index]
        for _ in range(_TRIES_FOR_ONE_BODY):
            x, y = uniform(game) - F(0.5), uniform(game) - F(0.5)
            body.position = complex(x * rules.width, y * rules.height)
            if _is_clear(rules, body, bodies[:index]) and _is_clear(rules, body, placed):
                break
        else:
            return False
    return True


@device_function
def _is_clear(rules: Record, body: Record, others: Array) -> bool:
    for other in others:
        if length(offset(rules, body, other)) < body.radius + other.radius + rules.start_gap:
            return False
    return True
