"""Training, evaluation, run folders and the command line.

from runners import evaluate
from runners import train
"""

from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from runners.analysis.comparing import compare as compare
    from runners.analysis.evaluation import evaluate as evaluate
    from runners.analysis.watching import watch as watch
    from runners.cli.diagnosis import doctor as doctor
    from runners.runs.exporting import export as export
    from runners.runs.pilot import load as load
    from runners.studies.checks import check as check
    from runners.studies.doom import reproduce_doom as reproduce_doom
    from runners.studies.env_checks import check_env as check_env
    from runners.studies.shootout.study import reproduce_shootout as reproduce_shootout
    from runners.studies.suite import benchmark as benchmark
    from runners.sweeps.api import sweep as sweep
    from runners.sweeps.searching import search as search
    from runners.tasks.spacewar.leagues import league as league
    from runners.tasks.spacewar.playing import play as play
    from runners.training.api import train as train

PACKAGES = ("algos", "configs", "render", "runners", "spacewar")
_HOMES = {
    "benchmark": "runners.studies.suite",
    "check": "runners.studies.checks",
    "check_env": "runners.studies.env_checks",
    "compare": "runners.analysis.comparing",
    "doctor": "runners.cli.diagnosis",
    "evaluate": "runners.analysis.evaluation",
    "export": "runners.runs.exporting",
    "league": "runners.tasks.spacewar.leagues",
    "load": "runners.runs.pilot",
    "play": "runners.tasks.spacewar.playing",
    "reproduce_doom": "runners.studies.doom",
    "reproduce_shootout": "runners.studies.shootout.study",
    "search": "runners.sweeps.searching",
    "sweep": "runners.sweeps.api",
    "train": "runners.training.api",
    "watch": "runners.analysis.watching",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    """Import on first use, so that `--help` does not wait for torch."""
    if name not in _HOMES:
        raise AttributeError(name)
    return getattr(import_module(_HOMES[name]), name)


def _refuse_shadows() -> None:
    for name in PACKAGES:
        spec = find_spec(name)
        if spec and spec.origin and Path(spec.origin).parents[1] != Path(__file__).parents[1]:
            raise ImportError(f"{spec.origin} hides spacewar-rl's own `{name}`; please rename it")


_refuse_shadows()
import_module("render")  # before torch loads OpenMP
