"""Runs that users stored with a released version must open in every later one.

`as-released.pt` holds observations for each run, with what 0.2.2 made of them.
"""

import shutil
import tomllib
from pathlib import Path

import pytest
import torch

from runners import evaluate, load, train
from runners.config.files import as_table
from runners.config.resolve import resolve
from runners.config.values import flatten
from runners.runs.folder import RunFolder
from runners.training.trainer import Trainer

FIXTURES = Path(__file__).parents[1] / "fixtures"
RELEASED = torch.load(FIXTURES / "as-released.pt", weights_only=True)
WHOLE_RUNS = [name for name in RELEASED if (FIXTURES / name / "metrics.csv").exists()]


@torch.no_grad()
def assert_acts_as_released(policy, name):
    inputs = RELEASED[name]["inputs"]
    assert torch.equal(policy(*inputs)[0], RELEASED[name]["actions"])
    # These were recorded in bfloat16, which not every CPU has.
    rounding = {"atol": 2e-3, "rtol": 0} if "nature" in name else {}
    torch.testing.assert_close(
        policy.network(*inputs[:3])[0], RELEASED[name]["outputs"], **rounding
    )


@pytest.mark.parametrize("name", RELEASED)
def test_a_stored_policy_acts_as_it_did_and_so_does_its_copy(name):
    run = RunFolder(FIXTURES / name)
    run.copy_policy(run.checkpoint_file, RunFolder("copy"))
    for folder in (run.path, "copy"):
        assert_acts_as_released(load(folder).policy, name)


@pytest.mark.parametrize("name", WHOLE_RUNS)
def test_a_stored_run_evaluates_and_resumes(name):
    run = RunFolder(shutil.copytree(FIXTURES / name, "run"))
    stored, rows = run.read_checkpoint(), run.read_metrics()
    trainer = Trainer(run.read_config())
    trainer.load_state_dict(stored)
    assert_acts_as_released(trainer.algorithm.policy, name)
    for key, value in trainer.algorithm.state_dict().items():
        if torch.is_tensor(value):  # nothing is lost, and only zeros are added
            before = stored["algorithm"][key]
            assert torch.equal(value[value != 0], before[before != 0])

    assert evaluate("run", games=4, device="cpu")["games"] == 4
    steps = 2 * stored["steps"]
    assert train(resume="run", steps=steps, quiet=True).summary["steps"] == steps
    assert run.read_metrics()[: len(rows)] == rows
    assert [each["step"] for each in run.releases()] == [0, stored["steps"]]


@pytest.mark.parametrize("name", RELEASED)
def test_a_stored_config_means_what_it_meant_even_on_a_gpu(name, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    file = FIXTURES / name / "config.toml"
    for config in (resolve({}, file), RunFolder(file.parent).read_config()):
        stored = flatten(tomllib.loads(file.read_text()))
        limit = stored.pop("episode_limit")
        assert getattr(config, "endless_limit", limit) == limit
        assert getattr(config.learner, "huber", 1) == 1
        assert flatten(as_table(config)).items() >= stored.items()
        assert config.learner.optimiser == "adam"
        assert not any(dict(config.network).values())
