"""Runs that users stored with a released version must open in every later one."""

import shutil
from pathlib import Path

import pytest

from runners import evaluate, train
from runners.run_folder import RunFolder

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.mark.parametrize("name", ["format-1-a2c", "format-1-drqn", "format-2-self-play"])
def test_a_stored_run_evaluates_and_resumes(name):
    shutil.copytree(FIXTURES / name, "run")
    steps, rows = RunFolder("run").read_checkpoint()["steps"], Path("run/metrics.csv").read_text()
    assert evaluate("run", games=4, device="cpu")["lifetime"]["mean"] > 0
    assert train(resume="run", steps=2 * steps, quiet=True).summary["steps"] == 2 * steps
    assert Path("run/metrics.csv").read_text().startswith(rows)
