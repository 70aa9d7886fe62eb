"""Nothing that a user has is lost, and nothing stale is taken for fresh."""

import json
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
import torch

from runners import compare, evaluate, sweep, train
from runners.analysis.games import play
from runners.config.resolve import resolve
from runners.errors import RunError, UsageError
from runners.outputs import renew
from runners.runs import identity
from runners.runs.folder import RunFolder
from runners.training import loop

QUICK = {"quiet": True, "device": "cpu", "obs": "vector", "steps": 1024, "envs": 8}
QUICK |= {"time_limit": 3, "eval_games": 0, "final_games": 4}
ALGORITHM = """
import numpy as np
import torch
from algos.a2c import A2C

class Mine(A2C):
    def __init__(self, settings, setup):
        super().__init__(settings, setup)
        self.extra = torch.nn.Parameter(torch.ones(3))
        self.own = [torch.optim.Adam([self.extra], lr=0.1)]
        self.schedules = {{"own": torch.optim.lr_scheduler.StepLR(self.own[0], 3, 0.5)}}
        {start}

    def learn(self, rollout):
        self.extra.grad = self.extra.detach().sin()
        self.own[0].step()
        self.schedules["own"].step()
        {cycle}
        return super().learn(rollout)
"""


def plugin(start="", cycle=""):
    Path("mine.py").write_text(ALGORITHM.format(start=start, cycle=cycle))
    return "mine.py"


def contents(folder):
    return {file: file.read_bytes() for file in Path(folder).rglob("[!.]*") if file.is_file()}


def edit(file, old, new):
    assert old in Path(file).read_text()
    Path(file).write_text(Path(file).read_text().replace(old, new))


@pytest.fixture
def run():
    return RunFolder(train(out="run", **QUICK).path)


def test_a_run_without_its_checkpoint_is_not_trained_again(run):
    run.checkpoint_file.unlink()
    before = contents("run")
    with pytest.raises(UsageError, match=r"checkpoint\.pt is missing"):
        train(resume="run", **QUICK)
    assert contents("run") == before


@pytest.mark.parametrize("name", ["config.toml", "identity.json", "plugins/algo/own.py"])
def test_a_users_own_file_is_no_run(name):
    Path("mine", name).parent.mkdir(parents=True)
    Path("mine", name).write_text("gamma = 0.5  # mine")
    for settings in ({}, QUICK):
        with pytest.raises(UsageError, match=r"holds no run|is not a run's|not an empty"):
            train(resume="mine", **settings)
    assert list(contents("mine").values()) == [b"gamma = 0.5  # mine"]


def test_a_study_replaces_only_what_it_wrote_itself():
    Path("report.md").write_text("my paper")
    for text in ("first", "second"):
        renew(Path("report.md"), lambda file, text=text: file.write_text(text))
    assert contents(".") == {Path("report.md"): b"my paper", Path("report-2.md"): b"second"}
    Path("report-2.md").write_text("second, with my notes")
    renew(Path("report.md"), lambda file: file.write_text("third"))
    assert sorted(contents(".").values()) == [b"my paper", b"second, with my notes", b"third"]


def test_an_interrupted_evaluation_keeps_the_earlier_one(run, monkeypatch):
    earlier = run.read_summary()["evaluation"]
    with monkeypatch.context() as patch:
        patch.setattr(
            loop,
            "play",
            lambda *a, **k: signal.raise_signal(signal.SIGINT) or play(*a, **k),
        )
        assert train(resume="run", final_games=8, quiet=True).signal
    assert run.read_summary()["evaluation"] == earlier
    assert train(resume="run", quiet=True).summary["evaluation"]["games"] == 8
    assert "evaluation" not in train(resume="run", steps=2048, final_games=0, quiet=True).summary


def test_a_run_is_not_made_shorter(run):
    with pytest.raises(UsageError, match="cannot be made shorter"):
        train(resume="run", steps=512)
    assert run.read_config().steps == 1024


def test_zeros_anywhere_in_a_checkpoint_are_noticed(run):
    whole = run.checkpoint_file.read_bytes()
    for start in range(0, len(whole) - 16_384, 10_007):
        run.checkpoint_file.write_bytes(whole[:start] + bytes(16_384) + whole[start + 16_384 :])
        with pytest.raises(UsageError, match="damaged"):
            evaluate("run", games=1)


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("gamma = 0.99", "gamma = 0.5", "learner.gamma = 0.99, but now has 0.5"),
        ("envs = 8", "envs = 9", "envs = 8"),
        ("obstacles = 6\n", "", "rules.obstacles = 6, but now has None"),
        ("[learner]", "[for.any.vector]\ngamma = 0.5\n[learner]", "for.any.vector.gamma"),
        ("[learner]", "[learner", "cannot read"),
    ],
)
def test_an_edited_config_is_refused_by_name(run, old, new, named):
    edit(run.config_file, old, new)
    for use in (evaluate, compare, lambda path: train(resume=path)):
        with pytest.raises(UsageError, match=named):
            use("run")


def test_an_edit_that_only_the_checkpoint_can_tell_is_refused(run):
    run.identity_file.unlink()
    edit(run.config_file, "envs = 8", "envs = 9")
    with pytest.raises(UsageError, match="does not fit its config"):
        train(resume="run")


def test_files_as_a_spreadsheet_or_a_full_disk_leaves_them(run):
    rows, text = run.read_metrics(), run.metrics_file.read_text()
    saved = text.replace(",", ";").replace(".", ",").replace("\n", "\r\n")
    run.metrics_file.write_bytes(saved.encode("utf-8-sig"))
    run.summary_file.write_text("")
    assert compare("run").groups[0]["steps"] == 1024
    assert train(resume="run", steps=2048, quiet=True).summary["finished"]
    assert run.read_metrics()[: len(rows)] == rows
    for file in (run.metrics_file, run.summary_file):
        file.write_text("my notes\nare here\n")
        with pytest.raises(UsageError, match=file.name):
            train(resume="run")


def test_optimisers_in_lists_schedulers_and_numpy_scalars_are_saved():
    numpy = "self.own[0].param_groups[0]['lr'] *= np.float64(0.99)"
    settings = QUICK | {"algo": plugin(cycle=numpy), "schedule_steps": 1024}
    train(out="whole", **settings)
    train(out="parts", **settings | {"steps": 448})
    train(resume="parts", steps=1024, quiet=True)
    whole, parts = (RunFolder(each).read_checkpoint()["algorithm"] for each in ("whole", "parts"))
    assert torch.equal(whole["extra"], parts["extra"])
    assert not torch.equal(whole["extra"], torch.ones(3))


def test_what_cannot_be_saved_is_refused_by_name_at_the_start():
    odd = "self.own[0].param_groups[0]['note'] = object()"
    with pytest.raises(UsageError, match=r"own\.0\.param_groups\.note cannot be saved.* object"):
        train(algo=plugin(start=odd), out="run", **QUICK)
    with pytest.raises(UsageError, match="own cannot be saved: a set"):
        train(algo=plugin(start="self.own = set(self.own)"), out="run", **QUICK)
    assert not Path("run").exists()
    with pytest.raises(RunError, match="cannot be saved"):
        train(algo=plugin(cycle=odd), out="run", **QUICK | {"steps": 10**12})


def test_derived_intervals_follow_a_new_budget_and_given_ones_stay(run):
    fresh = resolve({key: QUICK[key] for key in QUICK if key != "quiet"} | {"steps": 500_000})
    assert resolve({"steps": 500_000}, run.config_file) == fresh
    longer = run.read_config({"steps": 500_000})
    assert longer == fresh.model_copy(update={"schedule_steps": 1024})
    assert run.read_config({"checkpoint_every": 7}).checkpoint_share == 1
    train(out="given", eval_every=300, checkpoint_every=102, **QUICK)
    kept = resolve({"steps": 500_000}, "given/config.toml")
    assert (kept.eval_every, kept.checkpoint_every, kept.log_every) == (300, 102, 2500)


def test_a_sweep_reuses_only_the_same_settings_and_code(monkeypatch):
    train(out="sw/seed0", gamma=0.5, obstacles=0, **QUICK)
    assert sweep(out="sw", gamma=0.5, obstacles=0, **QUICK)[0].summary["finished"]
    with pytest.raises(UsageError, match=r"gamma is 0\.5"):
        sweep(out="sw", **QUICK)
    with pytest.raises(UsageError, match="cannot be made shorter"):
        sweep(out="sw", gamma=0.5, obstacles=0, **QUICK | {"steps": 512})
    monkeypatch.setattr(identity, "code", lambda _: "edited")
    with pytest.raises(UsageError, match="trained by other code"):
        sweep(out="sw", gamma=0.5, obstacles=0, **QUICK)


def test_opponents_and_plugins_are_known_by_their_contents():
    for seed in (0, 1):
        train(out=f"{seed}/rival", seed=seed, **QUICK)
        train(out=f"against/{seed}", opponents=f"{seed}/rival", seed=seed, **QUICK)
        train(out=f"edited/{seed}", algo=plugin(start=f"self.n = {seed}"), seed=seed, **QUICK)
    assert [len(compare(folder).groups) for folder in ("against", "edited")] == [2, 2]
    assert len(compare("0", "1").groups) == 1
    with pytest.raises(UsageError, match="opponents is"):
        train(resume="against/0", opponents="1/rival")
    with pytest.raises(UsageError, match=r"algo is 'mine\.py "):
        train(resume="edited/0", algo="mine.py")
    shutil.copy("1/rival/checkpoint.pt", "against/0/opponents/0/rival")
    with pytest.raises(UsageError, match="was trained with opponents"):
        evaluate("against/0")


def test_an_edit_to_an_installed_algorithm_is_recorded_and_told_apart(monkeypatch):
    Path("site/own-1.dist-info").mkdir(parents=True)
    Path("site/own-1.dist-info/METADATA").write_text("Name: own\nVersion: 1\n")
    Path("site/own-1.dist-info/entry_points.txt").write_text(
        "[spacewar.algorithms]\nown = own_algo:Mine"
    )
    source = Path(plugin()).rename("site/own_algo.py")
    monkeypatch.syspath_prepend("site")
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com"]
    subprocess.run([*git, "init", "-q"], check=True)
    subprocess.run([*git, "commit", "-q", "--allow-empty", "-m", "Begin"], check=True)
    train(algo="own", out="runs/0", **QUICK)
    edit(source, "0.5", "0.6")
    train(algo="own", out="runs/1", seed=1, **QUICK)
    assert all("code=" in group["name"] for group in compare("runs").groups)
    for steps in (1024, 2048, 3072):
        train(resume="runs/0", steps=steps, quiet=True)
    first, second = json.loads(Path("runs/0/identity.json").read_text())["releases"]
    assert (first["step"], second["step"]) == (0, 1024)
    assert first["code"] != second["code"] == RunFolder("runs/1").releases()[0]["code"]
    assert first["working_commit"] == subprocess.getoutput("git rev-parse HEAD")
