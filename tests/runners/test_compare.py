from pathlib import Path

import numpy as np
import pytest

from runners import compare
from runners.analysis.estimates import chance_of_beating, interquartile_mean, on_one_grid
from runners.config.resolve import resolve
from runners.errors import UsageError
from runners.runs.folder import RunFolder


def logged(name, score, lines=20, **settings):
    """A run whose lifetime is 0 in its first half, and then `score`."""
    folder = RunFolder(Path("runs", name))
    folder.path.mkdir(parents=True)
    folder.write_config(resolve({"steps": 2000} | settings))
    rows = [f"{100 * n},{6 * n},{score * (n > 10)},{-score}\n" for n in range(1, lines + 1)]
    folder.metrics_file.write_text("step,seconds,episode/lifetime,loss/$x^\n" + "".join(rows))


def test_estimates_worked_by_hand():
    assert interquartile_mean(np.array([1000, 2, 3, 4, 5, 1, 0, -50])) == 2.5
    assert chance_of_beating(np.array([1, 3]), np.array([1, 2])) == (0.5 + 0 + 1 + 1) / 4
    series = (np.array([1, 2, 3, 4]), np.array([0, 2, 4, 12]))
    assert on_one_grid([series], 0.25, points=4)[1].tolist() == [[0, 1, 3, 8]]


def test_a_clear_winner_in_every_format():
    for seed in range(5):
        logged(f"a{seed}", 100 + seed, seed=seed, threads=seed)
        logged(f"b{seed}", 200 + 10 * seed, seed=seed, algo="ppo")
        logged(f"c{seed}", 100 + seed, seed=seed, gamma=0.5)
    kinds = {
        "png": b"PNG",
        "pdf": b"%PDF",
        "svg": b"<svg",
        "csv": b"ppo,5,2000,2.0,220.0",
        "md": b"| ppo",
    }
    result = compare("runs", out=[f"out.{kind}" for kind in kinds])
    assert all(mark in Path(f"out.{kind}").read_bytes() for kind, mark in kinds.items())
    assert [row["name"] for row in result.groups] == ["ppo", "a2c gamma=0.99", "a2c gamma=0.5"]
    assert 200 <= result.groups[0]["low"] < 220 < result.groups[0]["high"] <= 240
    assert [pair["chance"] for pair in result.pairs] == [1, 1, 0.5]
    assert result.winner == "ppo"
    assert "tasks differ" not in result.text
    assert [axes.get_xlabel() for axes in result.figure.axes] == ["Steps", "Minutes of training"]
    assert compare("runs", metric="loss/$x^", lower_is_better=True, out="x.png").winner == "ppo"
    assert compare(*Path("runs").glob("[ac]*")).winner is None
    with pytest.raises(UsageError, match="exists already"):
        compare("runs", out="out.png")


def test_weak_evidence_is_pointed_out():
    logged("a", 100)
    logged("a-again", 100)
    logged("b", 300, opponents="hide")
    logged("b-unfinished", 300, lines=15, opponents="hide", seed=1)
    result = compare("runs")
    assert (result.winner, result.groups[0]["low"]) == (None, None)
    for note in ("Too few seeds", "tasks differ, in opponents", "count once", "cut at step 1,500"):
        assert note in result.text
    with pytest.raises(UsageError, match="did you mean 'episode/lifetime'"):
        compare("runs", metric="episode/lifetim")
    with pytest.raises(UsageError, match="holds no run"):
        compare("nowhere")


def test_a_name_reaches_a_spreadsheet_as_text():
    Path("=1+1.py").write_text("from algos.a2c import A2C\nclass Mine(A2C): pass\n")
    logged("a", -100, algo="=1+1.py")
    compare("runs", out="out.csv")
    name, *_, score = Path("out.csv").read_text().splitlines()[1].split(",")[:5]
    assert (name[:8], score) == ("'=1+1.py", "-100.0")
