"""Training, evaluation, run folders and the command line.

from runners import evaluate, train
"""

from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from runners.checking.checks import check as check
    from runners.comparing.api import compare as compare
    from runners.diagnosis import doctor as doctor
    from runners.doom.study import reproduce_doom as reproduce_doom
    from runners.evaluation import evaluate as evaluate
    from runners.ratings import league as league
    from runners.runs.exporting import export as export
    from runners.runs.pilot import load as load
    from runners.shootout.study import reproduce_shootout as reproduce_shootout
    from runners.sweeps.api import sweep as sweep
    from runners.training.api import train as train
    from runners.watching.api import play as play
    from runners.watching.api import watch as watch

_HOMES = {
    "check": "runners.checking.checks",
    "compare": "runners.comparing.api",
    "doctor": "runners.diagnosis",
    "evaluate": "runners.evaluation",
    "export": "runners.runs.exporting",
    "league": "runners.ratings",
    "load": "runners.runs.pilot",
    "play": "runners.watching.api",
    "reproduce_doom": "runners.doom.study",
    "reproduce_shootout": "runners.shootout.study",
    "sweep": "runners.sweeps.api",
    "train": "runners.training.api",
    "watch": "runners.watching.api",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    """Import on first use, so that `--help` does not wait for torch."""
    if name not in _HOMES:
        raise AttributeError(name)
    return getattr(import_module(_HOMES[name]), name)


def _refuse_shadows() -> None:
    for name in ("algos", "configs", "render", "spacewar"):
        spec = find_spec(name)
        if spec and spec.origin and Path(spec.origin).parents[1] != Path(__file__).parents[1]:
            raise ImportError(f"{spec.origin} hides spacewar-rl's own `{name}`; please rename it")


_refuse_shadows()
import_module("render")  # before torch loads OpenMP
