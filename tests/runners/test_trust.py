"""A run's code is executed only for the user who made it, or who allows it."""

import shutil
from pathlib import Path

import pytest

from runners import compare, evaluate, export, league, load, sweep, train, watch
from runners.errors import UsageError

QUICK = {"quiet": True, "device": "cpu", "steps": 256, "envs": 8, "eval_games": 0, "final_games": 0}
GAME = {"obs": "vector", "time_limit": 3}
MARK = "open('executed', 'w').close()\n"


@pytest.fixture
def become_another_user(monkeypatch):
    def become():
        monkeypatch.setenv("XDG_STATE_HOME", str(Path("other home").absolute()))
        Path("executed").unlink(missing_ok=True)

    return become


@pytest.fixture
def theirs():
    """A run from before runs had an identity, with a file that this process has never loaded."""
    train(out="theirs", **GAME, **QUICK)
    Path("theirs/identity.json").unlink()
    source = f"# {Path.cwd()}\n{MARK}def reward(events):\n    return events.alive\n"
    Path("theirs/pay.py").write_text(source)

    def rewrite(line):
        config = Path("theirs/config.toml")
        text = config.read_text().partition("[weights]")[0].replace('reward = "survival"\n', "")
        config.write_text(f"{text}\n{line}" if line.startswith("[") else f"{line}\n{text}")

    return rewrite


@pytest.mark.parametrize(
    "line",
    [
        'reward = "pay.py"',
        'Reward = "pay.py"',
        '" reward " = "pay.py"',
        '[for.any.vector]\n" REWARD" = "theirs/pay.py"',
    ],
)
def test_every_way_in_refuses_and_names_the_file(theirs, line):
    theirs(line)
    for use in (
        lambda: evaluate("theirs"),
        lambda: evaluate("seek", config="theirs/config.toml"),
        lambda: evaluate("seek", opponents="theirs"),
        lambda: load("theirs"),
        lambda: export("theirs"),
        lambda: watch("theirs", out="film.gif"),
        lambda: league(["theirs", "seek"]),
        lambda: train(resume="theirs"),
        lambda: train(config="theirs/config.toml"),
        lambda: train(opponents="theirs", **GAME),
        lambda: sweep(config="theirs/config.toml"),
    ):
        with pytest.raises(UsageError, match=r"would execute .*pay\.py.*--trust"):
            use()
    compare("theirs")
    assert not Path("executed").exists()


def test_trust_is_remembered_until_the_file_changes(theirs):
    theirs('reward = "pay.py"')
    assert evaluate("theirs", games=2, trust=True) == evaluate("theirs", games=2)
    assert Path("executed").exists()
    Path("theirs/pay.py").write_text(MARK)
    with pytest.raises(UsageError, match="--trust"):
        evaluate("theirs")


def test_a_runs_grid_needs_trust_too(theirs):
    Path("theirs/grid.toml").write_text('[grid]\nreward = "survival,theirs/pay.py"')
    with pytest.raises(UsageError, match="--trust"):
        sweep(config="theirs/grid.toml")
    assert not Path("executed").exists()


def test_a_module_is_trusted_by_its_place(monkeypatch, become_another_user):
    Path("lib").mkdir()
    Path("lib/own_env.py").write_text(MARK)
    monkeypatch.syspath_prepend("lib")
    train(env="own_env:CartPole-v1", out="run", **QUICK)
    Path("lib/own_env.py").write_text(MARK + "# edited")
    assert evaluate("run", games=2)["games"] == 2
    become_another_user()
    with pytest.raises(UsageError, match="would execute the module own_env"):
        evaluate("run")


def test_own_runs_and_requeued_jobs_need_no_flag(become_another_user):
    Path("mine.py").write_text("from algos.a2c import A2C\nclass Mine(A2C): pass\n")
    train(algo="mine.py", out="run", **GAME, **QUICK)
    shutil.move("run", "moved")
    assert evaluate("moved", games=2)["games"] == 2
    become_another_user()
    Path("other home").touch()  # a node on which nothing can be recorded
    with pytest.raises(UsageError, match="--trust"):
        train(resume="moved")
    assert train(algo="mine.py", resume="moved", **GAME, **QUICK).summary["finished"]
