import json
from pathlib import Path

import pytest

from runners import search, train
from runners.errors import UsageError
from runners.runs.folder import RunFolder
from runners.sweeps.trials import Pruner, Space, Trial, distribution


def space_of(**axes):
    kinds = {key: distribution(key, each, key == "whole") for key, each in axes.items()}
    return Space(axes, kinds, lower_is_better=False)


def test_ranges_as_they_are_typed():
    kinds = space_of(
        rate=["1e-4:1e-2"], gamma=["0.9..0.99"], whole=["1k:2M:linear"], sign=["-1:1"]
    ).distributions
    found = [(kind.low, kind.high, kind.log) for kind in kinds.values()]
    assert found == [
        (1e-4, 1e-2, True),
        (0.9, 0.99, False),
        (1000, 2_000_000, False),
        (-1, 1, False),
    ]


def test_suggestions_close_in_on_the_best_settings():
    space, trials = space_of(x=["-10:10"], kind=["bad", ["go", "od"]]), []
    for _ in range(40):
        trials.append(trial := space.suggest(trials))
        settings = space.settings(trial)
        trial.state, trial.score = (
            "finished",
            -abs(settings["x"] - 3) - 5 * (settings["kind"] == "bad"),
        )
    assert sorted(each.score for each in trials[-15:])[7] > -4  # by chance, it would be -8


def test_a_trial_that_falls_behind_is_given_up_and_only_such_a_one():
    space = space_of(x=["0:1"])
    earlier = [Trial(n, {"x": 0.5}, "finished", n, [n, n, n, n]) for n in range(5)]
    for score, stops_at in ((1, [20]), (3, [])):
        pruner = Pruner(space, earlier, "m", steps=100)
        assert [n for n in range(10, 101, 10) if pruner({"step": n, "m": score})][:1] == stops_at


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ({}, "give a range"),
        ({"gama": "0:1"}, "did you mean 'gamma'"),
        ({"gamma": "0.9:2"}, "gamma cannot be"),
        ({"gamma": "0.9:0.5"}, "LOW below HIGH"),
        ({"gamma": "0:1:log"}, "above 0"),
        ({"cycle": "1.5:4"}, "whole number"),
    ],
)
def test_a_search_that_cannot_work_writes_nothing(grid, message):
    with pytest.raises(UsageError, match=message):
        search(grid, obs="vector")
    assert not list(Path().iterdir())


@pytest.mark.slow
def test_a_search_goes_on_confirms_its_winner_and_leaves_a_config():
    grid = {"learning_rate": "1e-3:3e-2", "width": "16:64"}
    task = {"env": "runners.studies.lessons:check/Match-vector", "steps": 8000, "eval_games": 0}
    task |= {"out": "s", "quiet": True, "workers": 2}
    Path("poor.toml").write_text("learning_rate = 1e-9")
    search(grid, trials=2, confirm=0, config="poor.toml", **task)
    kept = RunFolder("s/trials/0-seed0").checkpoint_file.stat().st_mtime_ns
    state = json.loads(Path("s/search.json").read_text())
    state["trials"][1] |= {"state": "running", "score": None}  # as a kill leaves it
    Path("s/search.json").write_text(json.dumps(state))

    found = search(grid, trials=4, confirm=3, config="poor.toml", **task)
    assert RunFolder("s/trials/0-seed0").checkpoint_file.stat().st_mtime_ns == kept
    assert [row["state"] for row in found.trials] == ["finished"] * 4
    assert found.confirmation.winner == "best"
    assert {run.name for run in Path("s/confirmation/defaults").iterdir()} == {
        f"seed{n}" for n in (1000, 1001, 1002)
    }
    again = train(config=found.config, quiet=True)
    assert again.config.network.width == found.settings["width"]
    assert again.summary["evaluation"]["return"]["mean"] == found.trials[0]["score"]
    with pytest.raises(UsageError, match="holds a search with other ranges"):
        search(grid | {"width": "16:32"}, config="poor.toml", **task)
