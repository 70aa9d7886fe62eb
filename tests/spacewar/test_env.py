"""Observations, episode borders, seats and rewards."""

import numpy as np
import pytest

from spacewar.env import Spacewar
from spacewar.kernels.state import EVENT_NAMES, HEURISTICS
from spacewar.rewards import REWARDS, Weights
from spacewar.rules import Rules
from spacewar.seats import Seat, View

IDLE = np.zeros(1, int)
STILL = {"obstacles": 0, "time_limit": 0.9}


def flags(step):
    names = ("first", "valid", "terminated", "truncated")
    return " ".join(name for name in names if getattr(step, name)[0])


@pytest.mark.parametrize("sort", [True, False])
def test_the_vector_worked_by_hand(sort):
    env = Spacewar(1, [Seat(repeat=1, sort=sort), "do-nothing", "do-nothing"], Rules(obstacles=2))
    env.reset()
    ships, obstacles = env.world.ships[0], env.world.obstacles[0]
    ships["position"], ships["velocity"] = [35 - 0.1, 0, 35 - 5j], [1, 0, 0]
    ships["heading"], ships["health"], ships["alive"] = [1j, 1, -1], [8, 0, 4], [True, False, True]
    obstacles["position"], obstacles["velocity"] = [35 + 20.2j, -35], [-2j, 0]
    vector = env.step({0: IDLE})[0].observation["vector"][0]

    ahead = [0, 20 / 50, 0.2, 0.1]
    right_across_the_edge = [-0.5, 10 / 50, 0.1, 0]
    behind, dead = [1, 5 / 50, 0, -0.1, -0.5, 0.25], [0] * 6
    bodies = [right_across_the_edge, ahead, behind, dead]
    bodies = bodies if sort else [ahead, right_across_the_edge, dead, behind]
    vector[abs(vector + 1) < 1e-4] = 1  # straight behind is either
    assert vector == pytest.approx(np.concatenate([*bodies, [0.5, 1, 0.1]]), abs=1e-4)


def test_the_default_vector_has_51_values_with_true_angles():
    env = Spacewar(500, [Seat(sort=False), *HEURISTICS])
    vector = env.reset()[0].observation["vector"]
    own = env.world.ships[:, :1]
    way = env.world.obstacles["position"] - own["position"]
    way = (way.real + 40) % 80 - 40 + 1j * ((way.imag + 30) % 60 - 30)
    assert vector.shape == (500, 51)
    assert vector[:, 0:24:4] == pytest.approx(np.angle(way / own["heading"]) / np.pi, abs=1e-5)


@pytest.mark.parametrize("shift", [13.5 + 7.25j, -39 + 29j, 40])
def test_shifting_the_world_round_the_torus_changes_no_observation(shift):
    lineup = [Seat(obs="both", view=View(stack=1), repeat=1), "random", "random"]
    envs = [Spacewar(64, lineup, renderer="kernel") for _ in range(2)]
    for env in envs:
        env.reset(4)
        for _ in range(20):
            env.step({0: np.full(64, 7)})
    for bodies in (envs[1].world.ships, envs[1].world.obstacles, envs[1].world.bullets):
        moved = bodies["position"] + shift
        bodies["position"] = (moved.real + 40) % 80 - 40 + 1j * ((moved.imag + 30) % 60 - 30)
    plain, shifted = (env.step({0: np.zeros(64, int)})[0].observation for env in envs)
    assert shifted["vector"] == pytest.approx(plain["vector"], abs=1e-3)
    assert abs(shifted["pixels"].astype(int) - plain["pixels"]).max() <= 1


def test_a_time_limit_truncates_and_the_next_step_only_resets():
    env = Spacewar(1, [Seat(reward=Weights(alive=1))], Rules(obstacles=0, time_limit=0.8))
    seen = [(flags(env.reset()[0]), 0, 0)]
    for _ in range(5):
        step = env.step({0: IDLE + 1})[0]
        seen.append((flags(step), step.reward[0], round(step.observation["vector"][0, -1] * 100)))
    assert seen == [
        ("first", 0, 0),
        ("valid", 3, 18),
        ("valid", 3, 36),
        ("valid truncated", 2, 48),  # the true last observation, after 8 ticks of thrust
        ("first", 0, 0),
        ("valid", 3, 18),
    ]


@pytest.mark.parametrize(
    ("play_out", "after"), [(False, ["first", "valid"]), (True, ["", "", "first"])]
)
def test_a_death_ends_a_training_game_but_not_one_that_is_played_out(play_out, after):
    seat = Seat(reward=Weights(damage=-0.25, death=-1))
    env = Spacewar(1, [seat, "do-nothing"], Rules(**STILL), play_out=play_out)
    env.reset()
    ships = env.world.ships[0]
    ships["position"], ships["velocity"], ships["health"] = [0, 2.1], [2, 0], [1, 16]
    step = env.step({0: IDLE})[0]
    assert (flags(step), step.reward[0]) == ("valid terminated", -1.25)
    assert [flags(env.step({0: IDLE})[0]) for _ in after] == after


def test_each_seat_has_its_own_observation_actions_reward_and_repeat():
    quick = Seat(obs="pixels", actions=("left", "fire"), repeat=2, reward=Weights(turn=1))
    slow = Seat(obs="vector", actions=("thrust",), repeat=3, reward=Weights(thrust=10))
    env = Spacewar(1, [quick, "do-nothing", slow], Rules(**STILL), renderer="kernel")
    due = env.reset()
    assert [list(due[place].observation) for place in (0, 2)] == [["pixels"], ["vector"]]
    history = []
    for _ in range(12):
        due = env.step(dict.fromkeys(due, IDLE))
        history.append({place: (flags(step), step.reward[0]) for place, step in due.items()})
    turn, thrust, nothing = ("valid", 2), ("valid", 30), ("", 0)
    assert history == [
        *({0: turn}, {2: thrust}, {0: turn}, {0: turn, 2: thrust}),
        *({0: turn}, {2: ("valid truncated", 30)}, {0: ("valid truncated", 1)}),
        *({0: nothing, 2: nothing}, {0: nothing}, {2: nothing}, {0: nothing}),
        {0: ("first", 0), 2: ("first", 0)},
    ]


def test_a_frame_stack_holds_the_latest_frames_of_one_episode():
    def frames(stack):
        seat = Seat(obs="pixels", view=View(stack=stack, colour="rgb", size=32))
        env = Spacewar(1, [seat], Rules(time_limit=0.9), renderer="kernel")
        seen = [env.reset()[0].observation["pixels"][0].copy()]
        return seen + [env.step({0: IDLE + 2})[0].observation["pixels"][0].copy() for _ in range(5)]

    single = frames(1)
    expected = [(0, 0, 0), (0, 0, 1), (0, 1, 2), (1, 2, 3), (4, 4, 4), (4, 4, 5)]
    assert len({frame.tobytes() for frame in single}) == 6
    for stacked, times in zip(frames(3), expected, strict=True):
        assert np.array_equal(stacked, np.concatenate([single[time] for time in times]))


def test_the_ship_view_has_the_nose_up_and_shows_health_and_fuel():
    seat = Seat(obs="pixels", view=View(stack=1), repeat=1)
    env = Spacewar(1, [seat], Rules(obstacles=1, fuel_regeneration=0), renderer="kernel")
    env.reset()
    ship, obstacle = env.world.ships[0], env.world.obstacles[0]
    ship["position"], ship["heading"], ship["health"], ship["fuel"] = 0, -1, 4, 0.75
    obstacle["position"], obstacle["velocity"] = -10 - 5j, 0  # 10 m ahead, 5 m to the left
    frame = env.step({0: IDLE})[0].observation["pixels"][0, 0]
    rows, columns = np.nonzero(frame[:26] > 57)
    assert (columns.mean() + 0.5, rows.mean() + 0.5) == pytest.approx((24, 16), abs=0.1)
    assert len(rows) == pytest.approx(np.pi * 8**2, rel=0.05)
    assert frame[27:32, 30:34].sum() > frame[32:37, 30:34].sum() > 0
    assert ((frame[63, :32] > 100).sum(), (frame[63, 32:] > 100).sum()) == (7 + 2, 14 + 2)


def test_the_arena_view_shows_a_body_on_both_sides_of_an_edge():
    seat = Seat(obs="pixels", view=View(camera="arena", size=80, stack=1))
    env = Spacewar(1, [seat], Rules(obstacles=1), renderer="kernel")
    env.reset()
    env.world.ships["position"] = 0
    env.world.obstacles["position"], env.world.obstacles["velocity"] = 39 + 10j, 0
    row = env.step({0: IDLE})[0].observation["pixels"][0, 0, 30]
    assert np.flatnonzero(row > 57).tolist() == [0, 1, 2, 3, 74, 75, 76, 77, 78, 79]


def test_the_reports_rewards():
    def reward(name):
        env = Spacewar(1, [Seat(repeat=1, reward=REWARDS[name])], Rules(obstacles=1))
        env.reset()
        ship, obstacle = env.world.ships[0], env.world.obstacles[0]
        ship["position"], ship["velocity"], ship["heading"], ship["health"] = 0, 1.4, 1, 2
        obstacle["position"], obstacle["velocity"] = 6.1, 0
        return env.step({0: IDLE + 1})[0].reward[0]  # thrusts into it at 2 m/s, and dies

    assert reward("sarsa-2006") == pytest.approx(1 - 2 * 5 - 20 - 0.03333)
    assert reward("olgarb-2006") == pytest.approx(1 - 2000 - 10_000 - 4 - 0.03333)
    assert tuple(Weights.model_fields) == EVENT_NAMES


def doubled(value):
    return 2 * value


def test_a_reward_function_sees_the_events_and_pays_nothing_on_a_reset():
    def reward(events):
        return doubled(events.thrust) if events.thrust else -1.0

    env = Spacewar(2, [Seat(reward=reward)], Rules(obstacles=0, time_limit=0.3))
    env.reset()
    assert env.step({0: [1, 0]})[0].reward.tolist() == [6, -1]
    assert env.step({0: [1, 0]})[0].reward.tolist() == [0, 0]


@pytest.mark.parametrize("actions", [[12], [-1], [0.5], [0, 0]])
def test_bad_actions_are_refused_before_the_game_moves(actions):
    env = Spacewar(1)
    env.reset()
    with pytest.raises(ValueError, match="actions must be"):
        env.step({0: actions})
    assert env.world.games["ticks"] == 0


def test_hide_takes_cover_far_more_often_than_a_ship_at_rest():
    def share_in_cover(pilot):
        env = Spacewar(300, [Seat(autopilot=pilot, repeat=100), "do-nothing"])
        env.reset(5)
        for _ in range(2):
            env.step({})
        ships = env.world.ships
        way = np.concatenate([ships["position"][:, 1:], env.world.obstacles["position"]], axis=1)
        way -= ships["position"][:, :1]
        way = (way.real + 40) % 80 - 40 + 1j * ((way.imag + 30) % 60 - 30)
        enemy, obstacles = way[:, :1], way[:, 1:]
        along = np.clip((obstacles / enemy).real, 0, 1)
        return (abs(obstacles - along * enemy) < 5).any(axis=1).mean()

    assert share_in_cover("hide") > share_in_cover("do-nothing") + 0.1
