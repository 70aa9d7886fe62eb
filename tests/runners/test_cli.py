"""The installed commands, in processes of their own."""

import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from runners import cli

BIN = Path(sys.executable).parent
ODD_FOLDER = "my [bold]runs :smile: é"


def call(monkeypatch, capsys, *arguments):
    monkeypatch.setattr(sys, "argv", ["spacewar", *arguments])
    with pytest.raises(SystemExit) as stop:
        cli.main()
    return stop.value.code or 0, *capsys.readouterr()


def test_train_then_eval_in_a_folder_with_an_odd_name(monkeypatch, capsys):
    flags = ["--steps", "1k", "--set", "time_limit=5", "final_games=4", "--out", ODD_FOLDER]
    status, out, err = call(
        monkeypatch, capsys, "train", "--algo", "a2c", "--obs", "pixels", *flags
    )
    assert status == 0
    assert f"spacewar eval '{ODD_FOLDER}'" in out
    assert all(name in out for name in ("a2c", "seek", "hide", "do-nothing", "random"))
    assert f"Writing to {ODD_FOLDER}" in err

    status, out, _ = call(monkeypatch, capsys, "eval", ODD_FOLDER, "--games", "6", "--json")
    result = json.loads(out)
    assert (status, result["games"], len(result["opponents"])) == (0, 6, 4)
    assert result["lifetime"]["low"] <= result["lifetime"]["mean"] <= 5.001


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ("train --algo nope", "'nope'"),
        ("train --set gamma", "KEY=VALUE"),
        ("train --config nope", "hard"),
        ("train --minutes soon", "'soon'"),
        ("train --step 5", "--steps"),
        ("eval nobody", "do-nothing"),
        ("eval seek --games 0", "games"),
        ("eval seek --games 1e9", "at most 10,000,000"),
        ("eval seek --set seed=5", "use --seed"),
        ("eval ace-vector --set normalise=true", "normalise is a setting of training"),
        ("league seek hide --set gamma=0.5", "gamma is a setting of training"),
        ("sweep --grid gamma=0.5,0.6 --set learner.gamma=0.7", "both varied and set"),
        ("trian", "train"),
    ],
)
def test_a_mistake_gets_one_line_and_writes_nothing(monkeypatch, capsys, arguments, named):
    status, out, err = call(monkeypatch, capsys, *arguments.split())
    assert (status, out, len(err.splitlines())) == (2, "", 1)
    assert named in err
    assert not list(Path().iterdir())


def test_algos_lists_algorithms_and_their_settings(monkeypatch, capsys):
    assert "olgarb" in call(monkeypatch, capsys, "algos")[1]
    assert "gae_lambda" in call(monkeypatch, capsys, "algos", "a2c")[1]


def test_an_installed_package_can_add_an_algorithm(monkeypatch, capsys):
    Path("site/extra-1.dist-info").mkdir(parents=True)
    Path("site/extra-1.dist-info/METADATA").write_text("Name: extra\nVersion: 1\n")
    points = "[spacewar.algorithms]\nmine = extra_algo:Mine\n"
    Path("site/extra-1.dist-info/entry_points.txt").write_text(points)
    Path("site/extra_algo.py").write_text("from algos.a2c import A2C\nclass Mine(A2C): pass\n")
    monkeypatch.syspath_prepend("site")
    flags = ["--obs", "vector", "--steps", "1k", "--set", "time_limit=3"]
    assert call(monkeypatch, capsys, "train", "--algo", "mine", *flags)[0] == 0


def test_help_imports_nothing_heavy():
    code = "import sys, runners.cli; print({'torch', 'numba', 'numpy'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
    assert "--algo" in subprocess.check_output([BIN / "spacewar-train", "--help"], text=True)


def test_a_file_that_shadows_a_package_is_named():
    Path("render.py").touch()
    failed = subprocess.run(
        [sys.executable, "-c", "import runners"], capture_output=True, text=True
    )
    assert f"{Path('render.py').absolute()} hides" in failed.stderr


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_and_prints_the_resume_command(number):
    flags = ["--obs", "vector", "--steps", "1e12", "--set", "log_every=1k", "--out", "run"]
    with subprocess.Popen(
        [BIN / "spacewar-train", *flags], stdout=subprocess.PIPE, text=True
    ) as run:
        while not Path("run/metrics.csv").exists() and run.poll() is None:
            time.sleep(0.05)
        run.send_signal(number)
        assert "spacewar-train --resume run" in run.communicate(timeout=60)[0]
    assert run.returncode == 128 + number
    assert Path("run/checkpoint.pt").exists()


def test_a_runs_name_may_have_equals_signs_and_commas(monkeypatch, capsys):
    name = "ppo-opponents=seek,hide-seed0"
    flags = ["--obs", "vector", "--steps", "1k", "--set", "time_limit=3", "--out", name]
    assert call(monkeypatch, capsys, "train", *flags)[0] == 0
    flags = ["--json", "--games", "2", "--opponents", f"seek,{name},hide", "--set", "obstacles=1"]
    opponents = json.loads(call(monkeypatch, capsys, "eval", *flags, name)[1])["opponents"]
    assert [each["name"] for each in opponents] == ["seek", name, "hide"]


def test_a_score_that_is_no_number_is_an_error_and_not_json(monkeypatch, capsys):
    Path("pay.py").write_text("def reward(events):\n    return events.hits / events.hits\n")
    flags = ["--json", "--games", "2", "--set", "reward=pay.py", "time_limit=3"]
    status, out, err = call(monkeypatch, capsys, "eval", "do-nothing", *flags)
    assert (status, out) == (1, "")
    assert "NaN or infinity in the reward" in err


def test_trust_is_a_flag(monkeypatch, capsys):
    Path("mine.py").write_text("from algos.a2c import A2C\nclass Mine(A2C): pass\n")
    flags = ["--obs", "vector", "--steps", "1k", "--set", "time_limit=3", "--out", "run"]
    call(monkeypatch, capsys, "train", "--algo", "mine.py", *flags)
    monkeypatch.setenv("XDG_STATE_HOME", str(Path("other").absolute()))
    statuses = [call(monkeypatch, capsys, "eval", "run", *each)[0] for each in ([], ["--trust"])]
    assert statuses == [2, 0]
