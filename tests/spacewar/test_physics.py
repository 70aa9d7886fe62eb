"""The rules, on scenes set up by hand, and properties of seeded games."""

import numba
import numpy as np
import pytest

from spacewar.env import Spacewar
from spacewar.kernels.state import ACTIONS, EVENT_NAMES, HEURISTICS
from spacewar.rules import Rules
from spacewar.seats import Seat

ACTION = {name: index for index, name in enumerate(ACTIONS)}
CROWDED = Rules(obstacles=14, obstacle_speed=12, fuel=100, health=200)
TINY = Rules(width=30, height=27, obstacles=2, fuel=100, health=200, ship_restitution=0)


def scene(ships, obstacles=(), games=1, **rules):
    """Bodies are (position, velocity). The first ship is driven; all point along +x."""
    lineup = [Seat(repeat=1)] + ["do-nothing"] * (len(ships) - 1)
    env = Spacewar(games, lineup, Rules(obstacles=len(obstacles), **rules), play_out=True)
    env.reset()
    env.world.ships["heading"] = 1
    for array, bodies in ((env.world.ships, ships), (env.world.obstacles, obstacles)):
        for place, (position, velocity) in enumerate(bodies):
            array["position"][:, place], array["velocity"][:, place] = position, velocity
    return env


def hold(env, action="do-nothing", ticks=1):
    totals = np.zeros((env.games, len(EVENT_NAMES)))
    for _ in range(ticks):
        totals += env.step({0: np.full(env.games, ACTION[action])})[0].events
    return dict(zip(EVENT_NAMES, totals[0], strict=True))


def wrapped(way, rules):
    x = (way.real + rules.width / 2) % rules.width - rules.width / 2
    return x + 1j * ((way.imag + rules.height / 2) % rules.height - rules.height / 2)


def least_gap(env):
    def both(field):
        return np.concatenate([env.world.ships[field], env.world.obstacles[field]], axis=1)

    position, radius, alive = both("position").astype(complex), both("radius"), both("alive")
    distance = abs(wrapped(position[:, :, None] - position[:, None], env.rules))
    pairs = alive[:, :, None] & alive[:, None] & ~np.eye(alive.shape[1], dtype=bool)
    return (distance - radius[:, :, None] - radius[:, None])[pairs].min()


def test_thrust_comes_before_the_turn_and_the_turn_before_the_shot():
    env = scene([(0, 0)])
    hold(env, "thrust-left-fire")
    ship, bullet = env.world.ships[0, 0], env.world.bullets[0, 0]
    heading = np.exp(1j * np.radians(15))
    assert ship["velocity"] == pytest.approx(0.6)
    assert ship["position"] == pytest.approx(0.06)
    assert ship["heading"] == pytest.approx(heading, abs=1e-6)
    assert bullet["velocity"] == pytest.approx(0.6 + 15 * heading, abs=1e-5)


@pytest.mark.parametrize("name", ACTIONS)
def test_each_action_does_what_its_name_says(name):
    env = scene([(0, 0)])
    hold(env, name)
    ship = env.world.ships[0, 0]
    assert (ship["velocity"] != 0) == ("thrust" in name)
    assert np.sign(ship["heading"].imag) == ("left" in name) - ("right" in name)
    assert env.world.bullets["alive"].sum() == ("fire" in name)


def test_fuel_limits_thrust_to_the_tank_and_what_regenerates():
    env = scene([(0, 0)], fuel=1.0, fuel_regeneration=0.25)
    hold(env, "thrust", 101)  # the tank's 10 ticks, and a quarter of the 100 after the first
    assert env.world.ships[0, 0]["velocity"] == pytest.approx(35 * 0.6, abs=1e-3)


def test_five_shots_half_a_second_apart_and_each_returns_after_three_seconds():
    env, shots = scene([(0, 0)]), []
    for tick in range(40):
        hold(env, "fire")
        if (env.world.bullets["ticks_left"] == 29).any():
            shots.append(tick)
    assert shots == [0, 5, 10, 15, 20, 30, 35]


def test_a_bullet_costs_one_health_without_a_push_and_crosses_the_edge():
    env = scene([(35, 0), (-35, 0)])
    hits = hold(env, "fire")["hits"] + hold(env, ticks=10)["hits"]
    assert hits == 1
    assert env.world.ships[0]["health"].tolist() == [16, 15]
    assert env.world.ships[0, 1]["velocity"] == 0
    assert not env.world.bullets["alive"].any()


def test_an_obstacle_stops_a_bullet():
    env = scene([(0, 0), (20, 0)], [(10, 0)])
    hold(env, "fire", 30)
    assert env.world.ships[0, 1]["health"] == 16


def test_a_ship_bounces_off_an_obstacle_which_it_cannot_deflect():
    env = scene([(0, 4)], [(6.3, -2)])  # they touch after half a tick
    assert hold(env)["damage"] == 4  # 1 + floor(0.55 * 6)
    assert env.world.ships[0, 0]["velocity"] == pytest.approx(-8)
    assert env.world.ships[0, 0]["position"] == pytest.approx(0.2 - 0.4, abs=1e-5)
    assert env.world.obstacles[0, 0]["velocity"] == -2


def test_ships_part_at_three_quarters_of_their_closing_speed():
    env = scene([(0, 4), (2.2, 0)])
    hold(env)
    assert env.world.ships[0]["velocity"] == pytest.approx([0.5, 3.5])
    assert env.world.ships[0]["health"].tolist() == [13, 13]


def test_obstacles_exchange_velocities():
    env = scene([(25j, 0)], [(0, 3), (10.1, -1)])
    hold(env)
    assert env.world.obstacles[0]["velocity"] == pytest.approx([-1, 3])


def test_a_ship_crushed_between_obstacles_dies_and_the_step_ends():
    env = scene([(0, 0)], [(-6.1, 3), (6.1, -3)])
    events = hold(env)
    assert (events["damage"], events["death"]) == (16, 1)


@pytest.mark.parametrize("speed", [3, 30, 300, 2000, 20_000])
def test_nothing_tunnels(speed):
    """Against a fine sampling of each straight path, laps of the torus included."""
    rng, games = np.random.default_rng(speed), 300
    env = scene([(0, 0), (0, 0)], games=games)
    start = (2.01 + rng.random(games) * min(speed / 10, 25)) * np.exp(7j * rng.random(games))
    velocity = -speed * start / abs(start) * np.exp(1j * rng.normal(0, 0.3, games))
    env.world.ships["position"][:, 0], env.world.ships["velocity"][:, 0] = start, velocity
    times = np.linspace(0, 0.1, 20_001)[:, None]
    closest = abs(wrapped(start + velocity * times, env.rules)).min(axis=0)
    hold(env)
    struck = env.world.ships["health"][:, 1] < 16
    assert (closest < 1.99).sum() > 20
    assert struck[closest < 1.99].all()
    assert not struck[closest > 2.01].any()


@pytest.mark.parametrize("rules", [Rules(), CROWDED, TINY, Rules(obstacles=19)])
def test_games_start_clear_and_at_rest(rules):
    env = Spacewar(500, rules=rules)
    env.reset(1)
    assert least_gap(env) > rules.start_gap - 1e-4
    assert not env.world.ships["velocity"].any()
    assert abs(env.world.obstacles["velocity"]).max() <= rules.obstacle_speed


@pytest.mark.parametrize("rules", [Rules(), CROWDED, TINY])
def test_no_step_leaves_an_overlap_or_a_body_outside(rules):
    env, rng = Spacewar(64, [Seat(repeat=1), *HEURISTICS], rules), np.random.default_rng(2)
    env.reset(2)
    for _ in range(400):
        step = env.step({0: rng.integers(12, size=64)})[0]
        assert least_gap(env) > -1e-3
        assert np.isfinite(step.observation["vector"]).all()
        for bodies in (env.world.ships, env.world.obstacles, env.world.bullets):
            assert abs(bodies["position"].real).max() <= rules.width / 2
            assert abs(bodies["position"].imag).max() <= rules.height / 2


def course(games, first_game=0, seed=3):
    env = Spacewar(games, [Seat(autopilot="random"), *HEURISTICS])
    env.reset(seed, first_game)
    return np.stack([env.step({})[0].observation["vector"].copy() for _ in range(300)])


def test_a_games_course_depends_on_neither_the_batch_nor_the_threads():
    threads = numba.get_num_threads()
    numba.set_num_threads(numba.config.NUMBA_NUM_THREADS)
    threaded = course(64)
    numba.set_num_threads(1)
    assert np.array_equal(course(64), threaded)
    numba.set_num_threads(threads)
    assert np.array_equal(course(3, first_game=40), threaded[:, 40:43])


def test_neighbouring_seeds_share_no_game():
    starts = [Spacewar(2000).reset(seed)[0].observation["vector"] for seed in (0, 1)]
    assert len(np.unique(np.concatenate(starts), axis=0)) == 4000
