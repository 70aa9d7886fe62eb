import pytest
import torch

from runners import evaluate, train
from runners.analysis.intervals import interval, share_interval
from runners.errors import UsageError
from runners.seeds import Stream
from spacewar.env import Spacewar


def test_the_heuristics_live_as_long_as_in_figure_2_of_the_report():
    result = evaluate("random", games=4000, device="cpu")
    lifetimes = {each["name"]: each["lifetime"]["mean"] for each in result["opponents"]}
    assert sorted(lifetimes, key=lifetimes.get) == ["random", "hide", "do-nothing", "seek"]
    assert lifetimes.pop("random") == pytest.approx(22, abs=4)
    assert lifetimes == pytest.approx({"hide": 68, "do-nothing": 77, "seek": 97}, rel=0.1)


@pytest.mark.parametrize("player", ["seek", "a2c-lstm", "gym"])
def test_the_result_does_not_depend_on_the_number_of_parallel_games(player):
    settings = {"device": "cpu"} | ({} if player == "gym" else {"time_limit": 30})
    if player != "seek":
        task = {"env": "CartPole-v1"} if player == "gym" else {"algo": player, "obs": "vector"}
        player = train(steps=512, eval_games=0, final_games=0, quiet=True, **task, **settings).path
    results = [evaluate(player, games=10, envs=envs, **settings) for envs in (1, 3, 10)]
    assert results[0] == results[1] == results[2]
    assert results[0]["games"] == 10
    assert evaluate(player, games=10, seed=1, **settings) != results[0]


def test_a_ship_alone_in_empty_space_survives_to_the_limit():
    result = evaluate("do-nothing", games=3, opponents=[], obstacles=0, time_limit=10)
    assert result["lifetime"] == pytest.approx({"mean": 10, "low": 10, "high": 10})
    assert result["survived"]["mean"] == 1


@pytest.mark.parametrize(("obstacles", "opponents"), [(0, 7), (11, 0), (2, 1)])
def test_one_policy_plays_among_any_numbers_of_obstacles_and_ships(obstacles, opponents):
    game = {"obstacles": obstacles, "opponents": ["seek"] * opponents, "time_limit": 100}
    ace, idle = (
        evaluate(name, games=64, **game)["return"] for name in ("ace-vector", "do-nothing")
    )
    assert ace["low"] > idle["high"]


def test_a_task_that_the_policy_cannot_see_is_refused():
    run = train(obs="vector", backbone="mlp", steps=512, eval_games=0, final_games=0, quiet=True)
    with pytest.raises(UsageError, match=r"learned from .*51.* gives .*33"):
        evaluate(run.path, opponents="seek")


def test_intervals_worked_by_hand():
    margin = 3.182446 * (5 / 3) ** 0.5 / 2
    expected = {"mean": 2.5, "low": 2.5 - margin, "high": 2.5 + margin}
    assert interval(torch.tensor([1.0, 2, 3, 4])) == pytest.approx(expected)
    assert interval(torch.tensor([7.0])) == {"mean": 7, "low": None, "high": None}
    expected = {"mean": 0, "low": 0, "high": 1 - 0.025**0.1}
    assert share_interval(torch.zeros(10)) == pytest.approx(expected)


def test_no_two_seeds_or_streams_share_a_game():
    seeds = [stream.of(seed) for stream in Stream for seed in (0, 1, 2**32, 2**32 + 1)]
    starts = [Spacewar(200).reset(seed)[0].observation["vector"] for seed in seeds]
    assert len({game.tobytes() for batch in starts for game in batch}) == 200 * len(seeds)
