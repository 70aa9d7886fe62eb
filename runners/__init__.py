"""Training, evaluation, run folders and the command line.

from runners import evaluate, train
"""

from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from runners.checking.checks import check
    from runners.evaluation import evaluate
    from runners.sweeps.api import sweep
    from runners.training.api import train

__all__ = ["check", "evaluate", "sweep", "train"]
_HOMES = {
    "check": "runners.checking.checks",
    "evaluate": "runners.evaluation",
    "sweep": "runners.sweeps.api",
    "train": "runners.training.api",
}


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
