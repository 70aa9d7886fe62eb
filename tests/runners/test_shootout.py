"""The report's agents, their compiled path and the study."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch

import algos.sarsa
from runners import evaluate, reproduce_shootout, train
from runners.config.resolve import resolve
from runners.errors import UsageError
from runners.runs.folder import RunFolder
from runners.studies.shootout import online, study
from runners.studies.shootout.compiled import Twin, nobody
from runners.studies.shootout.curves import Curves
from runners.studies.shootout.findings import FINDINGS
from runners.studies.shootout.report import write_report
from runners.studies.shootout.tabular import BINS, EMPTY
from runners.studies.shootout.trial import Trial, run_trial
from runners.training.trainer import Trainer

PRESETS = ("sarsa-2006", "olgarb-2006", "tabular-q-2006")
DEADLY = {"health": 3, "time_limit": 12}


@pytest.mark.parametrize(
    ("preset", "changes"),
    [
        ("sarsa-2006", {"first_epsilon": 0.3, "last_epsilon": 0.3}),
        ("olgarb-2006", {"weight_decay": 20}),
        ("olgarb-2006", {"algo": "olgarb", "normalise": False, "entropy_weight": 0}),
        ("tabular-q-2006", {"time_limit": 5}),
    ],
)
def test_the_compiled_path_makes_the_zoos_updates(preset, changes, monkeypatch):
    config = resolve(DEADLY | changes | {"compiled": False}, preset)
    source, zoo = Trainer(config), Trainer(config).algorithm
    twin, env = Twin(config, source.algorithm), source.env
    twin.take()
    start = torch.nn.utils.parameters_to_vector(zoo.parameters())
    greedy = []

    def as_the_kernel_chose(best, *_):
        action = torch.tensor(twin.learner.settings["action"])
        greedy.append(bool(action == best))
        return action

    monkeypatch.setattr(algos.sarsa, "explore", as_the_kernel_chose)
    sums, finished = np.zeros((1, 12), np.float32), np.zeros((1, 1, 12), np.float32)
    steps, networks = [source.collector.rewards.scaled(env.current())], set()
    ends = set()
    while len(steps) < 400 or not {(True, False), (False, True)} <= ends:  # a death and a cut-off
        online.play(env.game.world, twin.learner, nobody(), sums, finished, 1)
        steps.append(source.collector.rewards.scaled(env.current()))
        zoo.observe(steps[-2], torch.tensor(env.game.world.actions[0]), steps[-1])
        networks.add(int(twin.learner.settings["network"][0]))
        ends.add((bool(steps[-1].terminated), bool(steps[-1].truncated)))
        assert len(steps) < 5000
    twin.give_back()

    assert len(networks) > 1 or config.algo != "switching-olgarb"
    assert not greedy or 0.65 < np.mean(greedy) < 0.85  # 0.7 + 0.3 / 5
    expected, found = (
        torch.nn.utils.parameters_to_vector(each.parameters()) for each in (zoo, source.algorithm)
    )
    moved = (expected - start).abs().max()
    assert moved > 1e-3
    assert (found - expected).abs().max() < 2e-3 * moved


def test_the_presets_are_the_reports_agents():
    sarsa, olgarb = (Trainer(resolve({}, name)).algorithm for name in PRESETS[:2])
    assert [tuple(w.shape) for w in sarsa.parameters()] == [(80, 51), (80,), (5, 80), (5,)]
    assert sarsa.settings.epsilon(torch.tensor(0.5)) == pytest.approx(0.05)
    vectors = torch.zeros(3, 51)
    vectors[1, 29] = vectors[2, 29] = vectors[2, 47] = 0.5  # the first and last opponent's health
    assert olgarb.policy.living({"vector": vectors}).tolist() == [0, 1, 2]
    assert len(olgarb.members) == 5


def test_the_grid_worked_by_hand(make_trainer):
    vector = torch.zeros(1, 51)
    vector[0, 1:24:4] = 0.9  # every obstacle is beyond the rings, but for one 16 m to the left
    vector[0, 4:6] = torch.tensor([0.5, 0.32])
    vector[0, 30:32] = torch.tensor([-0.05, 0.08])  # a ship 4 m ahead
    vector[0, 50] = 0.25
    state, danger = make_trainer(algo="tabular-q", obs="vector").algorithm.policy.look(vector)
    assert (int(state), float(danger)) == ((14 * (EMPTY + 1) + 67) * BINS + 2, pytest.approx(0.9))


@pytest.mark.parametrize("preset", PRESETS)
def test_a_presets_run_resumes_exactly_and_evaluates(preset):
    settings = {"cycle": 2000, "schedule_steps": 8000, "eval_games": 0, "final_games": 0}
    train(config=preset, out="whole", steps=8000, quiet=True, **settings)
    train(config=preset, out="parts", steps=4000, quiet=True, **settings)
    train(resume="parts", steps=8000, quiet=True)
    whole, parts = (RunFolder(run).read_checkpoint()["policy"] for run in ("whole", "parts"))
    assert all(torch.equal(whole[name], parts[name]) for name in whole)
    assert "episode/lifetime" in Path("whole/metrics.csv").read_text()
    assert evaluate("whole", games=4, time_limit=5)["lifetime"]["mean"] > 1


def test_the_compiled_path_refuses_what_it_would_get_wrong():
    for changes, message in [({"envs": 2}, "envs=1"), ({"step_rule": "adam"}, "step_rule=plain")]:
        with pytest.raises(UsageError, match=message):
            train(changes, config="sarsa-2006")


def test_a_trials_lifetimes_are_the_games():
    learners = {"A": ("sarsa-2006", {}), "B": ("olgarb-2006", {})}
    result = run_trial(Trial(learners, ("random", "do-nothing", "seek"), True, 400, 0))
    means = {name: np.mean(epochs) for name, epochs in result["lifetimes"].items()}
    assert means["random"] == pytest.approx(21, abs=3)
    assert means["seek"] > means["do-nothing"] > 2 * means["random"]
    assert result["steps"] > 400 * 10 * max(means.values())


def test_the_study_goes_on_from_its_finished_trials():
    sizes = {"figures": "7", "games": 100, "quiet": True, "out": "study"}
    Path("study").mkdir()
    Path("study/report.md").write_text("mine")
    reproduce_shootout(trials=1, **sizes)
    (first,) = Path("study/trials").iterdir()
    written = first.stat().st_mtime_ns
    report = reproduce_shootout(trials=2, **sizes)
    results = [json.loads(file.read_text())["lifetimes"] for file in first.parent.iterdir()]
    assert first.stat().st_mtime_ns == written
    assert results[0] != results[1]
    assert [Path("study", name).read_text() for name in ("report.md", "report-2.md")] == [
        "mine",
        report,
    ]
    assert f"| {np.mean([each['seek'][-5:] for each in results]):.0f} " in report.splitlines()[8]
    assert {"figure-7.png", "figure-7.csv"} < {file.name for file in Path("study").iterdir()}
    with pytest.raises(UsageError, match="unknown figure '3'"):
        reproduce_shootout(figures="3")


def test_the_findings_hold_on_the_published_figures_and_fail_on_their_reverse():
    def curves(level):
        def trial(published):
            lifetimes = {name: [level(value)] * 100 for name, value in published.items()}
            if len(lifetimes) > 1 and "Sarsa" in lifetimes:
                lifetimes["Sarsa"][:20] = [level(30)] * 20
            return {"lifetimes": lifetimes, "cpu": "any"}

        plans = study._PLAN["experiments"].items()
        return Curves({name: [trial(plan["published"])] * 3 for name, plan in plans}, 50_000)

    assert all(all(test(curves(lambda value: value))[0]) for test in FINDINGS.values())
    assert all(False in test(curves(lambda value: 300 - value))[0] for test in FINDINGS.values())
    assert "lead is 81 s over the first 2,000 games" in write_report(
        curves(lambda value: value), study._PLAN, Path()
    )
    assert len(list(Path().glob("figure-*.png"))) == 5
