"""The suite's settings, its tasks, and the benchmark."""

import json
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch

from algos.registry import suited_to
from runners import benchmark, compare, evaluate, train
from runners.analysis.estimates import is_above
from runners.config.resolve import resolve
from runners.errors import UsageError
from runners.runs.folder import RunFolder
from runners.studies import placing, suite
from runners.tasks.registry import task_for
from spacewar import SUITE
from spacewar.env import Spacewar
from spacewar.rules import Rules
from spacewar.seats import Seat

QUICK = {"obs": "vector", "envs": 8, "steps": 64, "eval_games": 0, "device": "cpu", "quiet": True}


def test_a_blackout_hides_all_but_the_ship_and_leaves_the_game_as_it_was():
    def seen(blackout):
        with Spacewar(500, [Seat(obs="both", blackout=blackout), "seek"], renderer="kernel") as env:
            env.reset(3)
            steps = [env.step({0: np.full(500, 4)})[0].observation for _ in range(3)]
            return steps[-1]["vector"], steps[-1]["pixels"][:, -1]

    (vectors, frames), (whole, whole_frames) = seen(0.7), seen(0)
    dark = ~vectors[:, :-3].any(axis=1)
    assert dark.mean() == pytest.approx(0.7, abs=0.06)
    assert np.array_equal(vectors[:, -3:], whole[:, -3:])
    assert np.array_equal(vectors[~dark], whole[~dark])
    assert np.array_equal(frames[~dark], whole_frames[~dark])
    assert frames[dark, 32, 32].all()
    frames[dark, 26:36, 28:36] = 0
    assert not frames[dark, :60].any()


def test_each_game_draws_its_rules_whatever_the_batch_and_after_a_restore():
    rules = Rules(obstacles=0, acceleration="[2, 8]", time_limit=0.2)

    def gains(games, restores=False):
        env, found = Spacewar(games, [Seat(repeat=1)], rules), []
        env.reset(5)
        for _ in range(5):
            if restores:
                snapshot, env = env.snapshot(), Spacewar(games, [Seat(repeat=1)], rules)
                env.restore(snapshot)
            env.step({0: np.ones(games, int)})
            found.append(abs(env.world.ships["velocity"][:, 0]) * 10)
        return np.array(found)

    first, second, _, next_game, _ = found = gains(5000)
    assert np.quantile(first, [0, 0.5, 1]) == pytest.approx([2, 5, 8], abs=0.1)
    assert second == pytest.approx(2 * first, rel=1e-5)
    assert abs(np.corrcoef(first, next_game)[0, 1]) < 0.05
    assert np.array_equal(gains(7, restores=True), found[:, :7])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"obstacle_speed": "[7,1]"}, "a lowest and a highest"),
        ({"obstacle_speed": [1, 2, 3]}, "a lowest and a highest"),
        ({"obstacle_speed": "-1,2"}, "greater than or equal to 0"),
        ({"obstacle_speed": [True, 2]}, "must be a number"),
        ({"held_out.obstacle_radius": [1, 11]}, "do not fit"),
        ({"health": [1, 2]}, "rules.health cannot be"),
        ({"score": "outlived", "opponents": []}, "no opponents"),
    ],
)
def test_what_cannot_be_played_is_refused(settings, message):
    with pytest.raises(UsageError, match=message):
        resolve(settings)


def test_held_out_rules_score_a_run_until_they_are_overridden():
    task = {"obstacle_speed": [0, 0.01], "opponents": [], "time_limit": 20, "health": 1}
    task |= {"actions": ["do-nothing"], "final_games": 50}
    calm = train(out="calm", **QUICK, **task)
    wild = train(out="wild", held_out={"obstacle_speed": "20,30"}, **QUICK, **task)
    assert RunFolder("wild").read_config().held_out.obstacle_speed == (20, 30)
    assert calm.summary["evaluation"]["survived"]["mean"] == 1
    assert wild.summary["evaluation"]["survived"]["mean"] < 0.5
    assert evaluate("wild", games=50)["survived"]["mean"] < 0.5
    assert evaluate("wild", games=50, obstacle_speed=0)["survived"]["mean"] == 1
    assert len(compare("calm", "wild").tasks) == 2


def test_combat_is_judged_by_the_opponents_outlived():
    run = train(config="combat-v1", final_games=20, **QUICK)
    (group,) = compare(run.path).groups
    assert group["score"]["mean"] == run.summary["evaluation"]["outlived"]["mean"] < 1


@pytest.mark.parametrize("task", SUITE)
def test_a_task_is_frozen(task):
    """A change that fails this needs a new version of the task, and new baselines."""
    (shipped,) = placing.baselines("heuristics")[task]["seek"]
    found = evaluate("seek", config=task, games=1000)[placing.headline(task)]
    assert found["low"] < shipped < found["high"]


@pytest.mark.parametrize("evaluation", [False, True])
@pytest.mark.parametrize("task", SUITE)
def test_the_gymnasium_id_is_the_same_task(task, evaluation):
    use = "evaluation" if evaluation else "training"
    ours = task_for(resolve({"obs": "vector"}, task)).open(2, torch.device("cpu"), use).game
    theirs = gym.make_vec(f"Spacewar{task.capitalize()}", 2, evaluation=evaluation)._games.game
    assert (theirs.rules, theirs.lineup) == (ours.rules, ours.lineup)


def test_the_baselines_are_whole_and_leave_room():
    standings = placing.standings_on(placing.baselines("vector"))
    for task in SUITE:
        seeds = {name: len(each) for name, each in standings[task].scores.items()}
        assert seeds == dict.fromkeys(suited_to("discrete"), 5)
        best, *_, worst = standings[task].estimates.values()
        heuristic, most = placing.scale(task)
        assert heuristic < best.bounds()[0] < best.value < 0.85 * most
        assert is_above(best, worst)


def test_pixels_have_baselines_too():
    scores = placing.baselines("pixels")
    for task in SUITE:
        assert {name: len(x) for name, x in scores[task].items()} == {"a2c": 3, "ppo": 3, "pqn": 3}


MINE = """
from algos.a2c import A2C, A2CSettings

class MySettings(A2CSettings):
    learning_rate: float = 0.0123

class Mine(A2C):
    Settings = MySettings
"""


def test_a_plug_in_is_placed_and_only_an_edit_trains_it_again(monkeypatch):
    monkeypatch.setitem(suite.STEPS, "vector", 2048)
    monkeypatch.setattr(suite, "GAMES", 20)
    Path("mine.py").write_text(MINE)
    options = {"tasks": "Control, combat-v1", "seeds": "0-2", "quiet": True, "device": "cpu"}
    found = benchmark("mine.py", **options)
    assert (found.rank, found.against()["pqn"]) == (len(suited_to("discrete")) + 1, "below")
    assert "Beside a2c, which it builds on: control-v1 below" in found.text
    run = RunFolder(found.path / "combat-v1-seed2")
    assert (run.read_config().learner.learning_rate, run.read_config().envs) == (0.0123, 256)
    own = json.loads(json.dumps(found.as_json()))["tasks"]["combat-v1"]["own"]
    assert own[2] == run.read_summary()["evaluation"]["outlived"]["mean"]

    written = run.summary_file.stat().st_mtime_ns
    assert benchmark("mine.py", **options).text == found.text
    assert run.summary_file.stat().st_mtime_ns == written
    Path("mine.py").write_text(MINE.replace("0.0123", "0.0124"))
    edited = benchmark("mine.py", **options | {"tasks": "combat", "seeds": "0"})
    assert edited.path != found.path
    assert "needs at least 3 seeds" in edited.text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"steps": "5M"}, "steps is fixed by the suite"),
        ({"obstacles": 3}, "rules.obstacles is fixed"),
        ({"init_from": "ace-vector"}, "init_from is fixed"),
        ({"tasks": "memroy"}, "did you mean 'memory'"),
        ({"tasks": ""}, "at least one task"),
        ({"obs": "both"}, "choose from vector, pixels"),
        ({"algo": "sac"}, "sac cannot take discrete actions"),
    ],
)
def test_unequal_terms_are_refused_before_anything_is_written(options, message):
    with pytest.raises(UsageError, match=message):
        benchmark(**{"algo": "a2c"} | options)
    assert not Path("runs").exists()


@pytest.mark.slow
def test_the_command_gives_a_baselines_score_again():
    flags = "-m runners benchmark --algo pqn --tasks control --seeds 0 --device cpu --json"
    found = json.loads(subprocess.check_output([sys.executable, *flags.split()]))
    scores = found["tasks"]["control-v1"]["scores"]
    assert scores["pqn (yours)"]["mean"] == pytest.approx(scores["pqn"]["mean"], rel=0.15)
