import json
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from runners import compare
from runners.analysis import aggregates, estimates
from runners.analysis.figures import on_one_grid
from runners.cli import main
from runners.config.resolve import resolve
from runners.errors import UsageError
from runners.runs.folder import RunFolder


def logged(name, score, lines=20, final=None, evaluates=True, **settings):
    """A run that is evaluated every 400 steps, and rises in a line to `score` at step 2,000.

    Its training episodes tell the opposite, and it has none before step 200.
    """
    folder = RunFolder(Path("runs", name))
    folder.path.mkdir(parents=True)
    folder.write_config(resolve({"steps": 2000} | settings))
    headline = "return" if "env" in settings else "lifetime"
    rows = [f"step,seconds,eval/{headline},episode/{headline},loss/$x^"]
    for n in range(1, lines + 1):
        evaluated = score * n / 20 if evaluates and n % 4 == 0 else ""
        rows.append(f"{100 * n},{6 * n},{evaluated},{-score if n > 1 else ''},{-score}")
    folder.metrics_file.write_text("\n".join(rows) + "\n")
    if final is not None:
        folder.write_summary(
            {"steps": 100 * lines, "evaluation": {"games": 9, headline: {"mean": final}}}
        )


def means(result):
    return {row["name"]: row["score"]["mean"] for row in result.groups}


def test_estimates_worked_by_hand():
    assert estimates.mean([1, 2, 3]).bounds() == pytest.approx((-0.484, 4.484), abs=1e-3)
    assert (
        estimates.chance_of_beating(np.array([1, 3]), np.array([1 + 1e-9, 2]))
        == (0.5 + 0 + 1 + 1) / 4
    )
    series = (np.array([1, 2, 3, 4]), np.array([0, 2, 4, 12]))
    assert on_one_grid([series], 0.25, points=4)[1].tolist() == [[0, 1, 3, 8]]


def test_a_difference_is_welchs():
    a, b = np.random.default_rng(0).normal(size=(2, 7)) * [[1], [4]]
    expected = stats.ttest_ind(a, b[:4], equal_var=False).confidence_interval()
    assert estimates.mean(a).minus(estimates.mean(b[:4])).bounds() == pytest.approx(expected)


@pytest.mark.parametrize("seeds", [3, 5, 10])
def test_verdicts_and_intervals_keep_their_level(seeds):
    draws = np.random.default_rng(seeds).normal(size=(2000, 4, seeds))
    every = [{str(name): estimates.mean(runs) for name, runs in enumerate(each)} for each in draws]
    for groups in (2, 4):
        named = [estimates.winner(dict(list(each.items())[:groups])) is not None for each in every]
        assert np.mean(named) <= 0.05
    bounds = np.array([each["0"].bounds() for each in every])
    assert 0.93 <= np.mean((bounds[:, 0] < 0) & (bounds[:, 1] > 0)) <= 0.97
    ahead = [each | {"0": each["0"]._replace(value=each["0"].value + 6)} for each in every[:200]]
    assert np.mean([estimates.winner(each) == "0" for each in ahead]) > 0.9


def test_the_seeds_that_it_asks_for_do_decide():
    one, other = (estimates.Estimate(value, 5**-0.5, 4, 5) for value in (1, 0))
    needed = estimates.seeds_needed(one, other)
    draws = np.random.default_rng(0).normal(size=(500, 2, needed))
    decided = [
        estimates.is_above(estimates.mean(a + 1), estimates.mean(b)) is True for a, b in draws
    ]
    assert np.mean(decided) == pytest.approx(0.8, abs=0.06)


def test_aggregates_are_those_of_rliable():
    """The expected figures are what rliable 1.2.0 gives for these scores."""
    tasks = list(np.random.default_rng(0).beta(2, 3, (4, 10)) * [[0.5], [1], [1], [1.5]])
    iqm = aggregates.interquartile_mean(tasks)
    shares, band = aggregates.profile(tasks, np.array([0.2, 0.4, 0.6]))
    assert iqm.value == pytest.approx(0.34917553)
    low, high = iqm.bounds()
    assert 1 < (high - low) / (0.42809463 - 0.28224053) < 1.3  # ours allows for few runs
    assert shares == pytest.approx([0.75, 0.4, 0.25])
    assert band == pytest.approx(np.array([[0.65, 0.275, 0.125], [0.85, 0.525, 0.375]]), abs=0.026)


def test_a_clear_winner_in_every_format():
    for seed in range(3):
        logged(f"a{seed}", 100 + seed, seed=seed, threads=seed)
        logged(f"b{seed}", 50, final=210 + 10 * seed, seed=seed, algo="ppo")
        logged(f"c{seed}", 99 + seed, seed=seed, gamma=0.5)
    kinds = {"png": b"PNG", "pdf": b"%PDF", "svg": b"<svg", "md": b"| ppo"}
    kinds |= {
        "csv": b"ppo,3,2000,2.0,220.0",
        "tex": rb"ppo & 3 & 2,000 & 2.00 & 220.0 (195.2 to 244.8) \\",
    }
    result = compare("runs", out=[f"out.{kind}" for kind in kinds])
    assert [k for k, mark in kinds.items() if mark not in Path(f"out.{k}").read_bytes()] == []
    assert list(means(result).items()) == [
        ("ppo", 220),
        ("a2c gamma=0.99", 101),
        ("a2c gamma=0.5", 100),
    ]
    assert result.winner == "ppo"
    assert result.differences["learner.gamma"] == [0.99, 0.99, 0.5]
    assert result.differences["learner.clip"] == [0.2, None, None]
    assert not {"seed", "threads", "envs"} & result.differences.keys()
    assert [axes.get_xlabel() for axes in result.figure.axes] == ["Steps", "Minutes of training"]
    assert not result.figure.texts
    assert compare("runs", metric="loss/$x^", out="x.png").winner == "ppo"
    assert compare("runs", lower_is_better=True).groups[-1]["name"] == "ppo"
    close = compare(*Path("runs").glob("[ac]*"))
    assert close.winner is None
    assert "seeds each would show it" in close.text
    with pytest.raises(UsageError, match="exists already"):
        compare("runs", out="out.png")


def test_a_longer_budget_wins_nothing():
    for seed in range(3):
        logged(f"long{seed}", 100 + seed, seed=seed)
        logged(
            f"short{seed}", 150 + seed, lines=10, final=75 + seed, seed=seed, steps=1000, algo="ppo"
        )
    result = compare("runs")
    assert (result.winner, means(result)) == ("ppo", {"ppo": 76, "a2c": 50.5})
    assert [row["steps"] for row in result.groups] == [1000, 1000]
    assert "a2c is cut at step 1,000" in result.text


@pytest.mark.parametrize(
    "other", [{"weights.alive": 1}, {"opponents": "hide"}, {"env": "CartPole-v1"}], ids=str
)
def test_unlike_tasks_are_not_ranked(other):
    for seed in range(3):
        logged(f"a{seed}", 100 + seed, seed=seed)
        logged(f"b{seed}", 900 + seed, seed=seed, algo="ppo", **other)
    result = compare("runs")
    assert (result.winner, len(result.tasks)) == (None, 2)
    assert "is best" not in result.text


def test_a_setting_that_only_one_run_has_tells_them_apart():
    logged("a", 1, env="any")
    logged("b", 2, env="any", seed=1, **{"options.size": 3})
    logged("c", 3, algo="c51")
    logged("d", 4, algo="c51", seed=1, lowest_return=0)
    assert [row["seeds"] for row in compare("runs").groups] == [1, 1, 1, 1]


def test_rounding_breaks_no_tie():
    for seed in range(5):
        logged(f"a{seed}", 300, seed=seed)
        logged(f"b{seed}", 300.00001, seed=seed, algo="ppo")
    result = compare("runs")
    assert result.winner is None
    assert "would probably not decide" in result.text


def test_a_run_with_no_score_is_named_and_no_winner_is():
    for seed in range(3):
        logged(f"a{seed}", 100, seed=seed, evaluates=False)
        logged(f"b{seed}", 200, seed=seed, algo="ppo", evaluates=False)
    result = compare("runs")
    assert (result.winner, "training episodes" in result.text) == ("a2c", True)
    logged("c", 300, lines=1, algo="ddqn", evaluates=False)
    result = compare("runs", out=["x.png", "x.csv"])
    assert (result.winner, means(result)["ddqn"]) == (None, None)
    assert "ddqn: 1 of its runs have no" in result.text


def test_learners_over_several_tasks(monkeypatch, capsys):
    for seed in range(4):
        for env, scale in (("small", 1), ("large", 1000)):
            logged(f"a-{env}{seed}", scale * (10 + seed), seed=seed, env=env)
            logged(f"b-{env}{seed}", scale * (30 + seed), seed=seed, env=env, algo="ppo")
    result = compare("runs", ranges={"small": (0, 100), "large": (0, 100_000)}, out="all.png")
    assert result.winner == "ppo"
    assert [each.value for each in result.overall.estimates.values()] == pytest.approx(
        [0.315, 0.115]
    )
    assert [axes.get_title() for axes in result.figure.axes] == ["large", "small", "", ""]

    flags = "compare runs --json --label ppo=50%_$mine --panel profile --out p.svg --out t.tex"
    monkeypatch.setattr("sys.argv", ["spacewar", *flags.split()])
    with pytest.raises(SystemExit, match="None"):
        main()
    printed = json.loads(capsys.readouterr().out)
    assert printed["winner"] == "50%_$mine"
    assert printed["groups"][0].keys() >= {"name", "seeds", "steps", "score"}
    assert printed["differences"]["env"] == ["large", "large", "small", "small"]
    assert r"50\%\_\$mine" in Path("t.tex").read_text()


def test_weak_evidence_and_mistakes_are_pointed_out():
    logged("a", 100)
    logged("a-again", 100)
    logged("b", 300, algo="ppo")
    result = compare("runs")
    assert (result.winner, result.groups[0]["score"]["low"]) == (None, None)
    assert "Too few seeds" in result.text
    assert "count once" in result.text
    for options, message in [
        ({"metric": "episode/lifetim"}, "did you mean 'episode/lifetime'"),
        ({"labels": {"pop": "x"}}, "choose from a2c, ppo"),
        ({"labels": {"ppo": "a2c"}}, "the same label"),
        ({"panel": "iqm"}, "choose from steps, minutes"),
        ({"ranges": {"spacewar": (1, 1)}}, "unequal"),
    ]:
        with pytest.raises(UsageError, match=message):
            compare("runs", **options)
    with pytest.raises(UsageError, match="holds no run"):
        compare("nowhere")


def test_a_name_reaches_a_spreadsheet_as_text():
    Path("=1+1.py").write_text("from algos.a2c import A2C\nclass Mine(A2C): pass\n")
    logged("a", -100, algo="=1+1.py")
    compare("runs", out="out.csv")
    name, *_, score = Path("out.csv").read_text().splitlines()[1].split(",")[:5]
    assert (name, score) == ("'=1+1.py", "-100.0")
