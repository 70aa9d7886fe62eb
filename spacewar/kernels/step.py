"""One step of one game: take the seats' actions, play some ticks, tell the seats."""

from render.kernel import F, device_function
from spacewar.kernels.controls import age_bullets, apply_keys
from spacewar.kernels.geometry import length
from spacewar.kernels.heuristics import heuristic_keys
from spacewar.kernels.motion import move
from spacewar.kernels.start import draw_rules, start_game
from spacewar.kernels.state import DRIVEN, OVER, PLAYING, WAITING, World, rules_of
from spacewar.kernels.streams import is_dark
from spacewar.kernels.vector import OWN, write_vector


@device_function
def step_game(index: int, world: World) -> None:
    """Advance by `rules.stride` ticks, the longest time in which no driven seat decides.

    Every `rules.period` ticks all seats decide together. Only then is a game reset, so that all
    games keep the same phase. With one action repeat, stride and period both equal it.
    """
    rules, game = rules_of(world, index), world.games[index]
    draw_rules(rules, game)
    for seat in range(len(world.seats)):
        if game.phase % world.seats[seat].repeat == 0:
            _take_action(world, index, seat)

    game.phase = (game.phase + rules.stride) % rules.period
    restarts = game.status == WAITING and game.phase == 0
    if restarts:
        start_game(world, index)
    else:
        for _ in range(rules.stride):
            if game.status == PLAYING:
                _play_tick(world, index)

    for seat in range(len(world.seats)):
        if world.seats[seat].reports and game.phase % world.seats[seat].repeat == 0:
            _report(world, index, seat, restarts)
    if game.status == OVER and game.phase == 0:
        game.status = WAITING


@device_function
def _take_action(world: World, index: int, seat: int) -> None:
    for event in range(world.event_values.shape[2]):
        world.event_values[index, seat, event] = F(0)
    setup = world.seats[seat]
    if setup.pilot == DRIVEN:
        # A GPU's actions are not checked on the host, and must not read outside the table.
        action = min(max(world.actions[seat, index], 0), setup.action_count - 1)
        world.ships[index, seat].keys = setup.keys[action]


@device_function
def _play_tick(world: World, index: int) -> None:
    rules, game, events = rules_of(world, index), world.games[index], world.events[index]
    ships, obstacles, bullets = world.ships[index], world.obstacles[index], world.bullets[index]
    # All choose before any acts, so that no seat sees another's move.
    for seat in range(len(ships)):
        pilot = world.seats[seat].pilot
        if ships[seat].alive and pilot != DRIVEN:
            ships[seat].keys = heuristic_keys(pilot, rules, game, seat, ships, obstacles)
    deaths = F(0)
    for seat in range(len(ships)):
        if ships[seat].alive:
            deaths += F(1)  # until it is seen to have lived through the tick
            apply_keys(rules, ships[seat], seat, bullets, events[seat])
            speed = length(ships[seat].velocity)
            events[seat].alive += F(1)
            events[seat].speed += speed
            events[seat].speed_squared += speed * speed
    move(world, index)
    age_bullets(bullets)

    game.ticks += 1
    held = False
    for seat in range(len(ships)):
        held |= ships[seat].alive and world.seats[seat].holds_game
        deaths -= F(ships[seat].alive)
    for seat in range(len(ships)):
        events[seat].outlived += deaths * F(ships[seat].alive)
    if not held or game.ticks >= rules.game_ticks:
        game.status = OVER


@device_function
def _report(world: World, index: int, seat: int, restarts: bool) -> None:
    setup, game, ship = world.seats[seat], world.games[index], world.ships[index, seat]
    over = game.status != PLAYING
    valid = ship.in_episode and not restarts
    world.first[seat, index] = restarts
    world.valid[seat, index] = valid
    world.terminated[seat, index] = valid and not ship.alive
    world.truncated[seat, index] = valid and ship.alive and over
    ship.in_episode = ship.alive and not over

    reward = F(0)
    for event in range(world.event_values.shape[2]):
        if not valid:  # a dead ship's bullets may still hit
            world.event_values[index, seat, event] = F(0)
        reward += setup.weights[event] * world.event_values[index, seat, event]
    world.reward[seat, index] = reward

    if setup.vector_slot >= 0:
        ships, obstacles = world.ships[index], world.obstacles[index]
        out = world.vectors[setup.vector_slot, index]
        write_vector(world.rules[0], seat, ships, obstacles, setup.sorts, out)
        if is_dark(game, seat, setup.blackout):
            for place in range(len(out) - OWN):
                out[place] = F(0)
