"""`spacewar reproduce shootout` as a function."""

import hashlib
import json
import time
import tomllib
from collections.abc import Iterable
from datetime import timedelta
from importlib import resources
from pathlib import Path
from typing import Any

from runners.config import files
from runners.config.values import at_least, interpret
from runners.errors import RunError, UsageError, choose
from runners.outputs import plain_console, write
from runners.studies.shootout.curves import Curves
from runners.studies.shootout.report import write_report
from runners.studies.shootout.trial import EPOCHS, Trial, run_trial
from runners.sweeps.where import Where
from spacewar.kernels.state import HEURISTICS

_PLAN = tomllib.loads((resources.files("configs") / "studies/shootout.toml").read_text("utf-8"))
_FIGURES = {"2": "2", "4": "4", "5": "5", "6": "5", "7": "7"}  # 6 shows the trials of 5
_FULL = {"figures": ",".join(_FIGURES), "trials": 30, "games": 50_000}
_QUICK = {"figures": "7", "trials": 2, "games": 20_000}
_MOST_TRIALS, _MOST_GAMES = 1000, 10**8


def reproduce_shootout(
    *,
    figures: str | Iterable[int] | None = None,
    trials: int | str | None = None,
    games: int | str | None = None,
    quick: bool = False,
    seed: int | str = 0,
    out: str | Path = "runs/shootout",
    workers: int | str | None = None,
    ray: str | None = None,
    quiet: bool = False,
) -> str:
    """Run the trials that `out` lacks. Returns the report, on every finished trial there."""
    asked = {"figures": figures, "trials": trials, "games": games}
    sizes: dict[str, Any] = (_QUICK if quick else _FULL) | {
        key: value for key, value in asked.items() if value is not None
    }
    trials, games = (
        at_least("trials", sizes["trials"], 1),
        at_least("games", sizes["games"], EPOCHS),
    )
    if games % EPOCHS or games > _MOST_GAMES or trials > _MOST_TRIALS:
        raise UsageError(
            f"games must be a multiple of {EPOCHS} up to {_MOST_GAMES:,}, "
            f"and trials at most {_MOST_TRIALS:,}"
        )
    folder = _Trials(Path(out).expanduser() / "trials", games, at_least("seed", seed, 0))
    where = Where.checked(workers, 1, ray)
    names = _experiments(sizes["figures"])
    every = [(name, number) for number in range(trials) for name in names]
    waiting = [each for each in every if not folder.file(*each).exists()]
    console = plain_console(stderr=True, quiet=quiet)
    done = len(every) - len(waiting)
    console.print(f"{len(waiting)} trials of {games:,} games to run; {done} are finished already")
    if waiting:
        with where.executor() as executor:
            _run(waiting, folder, executor, where.workers or executor.cpus, console)
    found = {name: folder.finished(name) for name in _PLAN["experiments"]}
    curves = Curves({name: each for name, each in found.items() if each}, games)
    return write_report(curves, _PLAN, folder.path.parent)


def _experiments(figures: Any) -> list[str]:
    listed = [figures] if isinstance(figures, int) else figures
    numbers = interpret("figures", listed if isinstance(listed, str) else [*listed], list[str])
    if not numbers:
        raise UsageError(f"figures must name some of {', '.join(_FIGURES)}")
    chosen = [_PLAN["figures"][_FIGURES[choose("figure", str(n), _FIGURES)]] for n in numbers]
    names = [name for figure in chosen for panel in figure.values() for name in panel]
    return list(dict.fromkeys(names))


class _Trials:
    """One file for each finished trial, named by all that decides its result."""

    def __init__(self, path: Path, games: int, seed: int) -> None:
        self.path, self._games, self._seed = path, games, seed

    def trial(self, name: str, number: int) -> Trial:
        plan = _PLAN["experiments"][name]
        heuristics = tuple(plan.get("heuristics", HEURISTICS))
        seed = self._seed * _MOST_TRIALS + number
        return Trial(plan["learners"], heuristics, plan.get("plays_out", False), self._games, seed)

    def _stem(self, name: str) -> str:
        trial = self.trial(name, 0)
        presets = [files.read(preset).settings for preset, _ in trial.learners.values()]
        return f"{name}-{hashlib.sha256(repr((trial, presets)).encode()).hexdigest()[:8]}"

    def file(self, name: str, number: int) -> Path:
        return self.path / f"{self._stem(name)}-{number:03}.json"

    def finished(self, name: str) -> list[dict[str, Any]]:
        found = sorted(self.path.glob(f"{self._stem(name)}-*.json"))
        return [json.loads(file.read_bytes()) for file in found]


def _run(
    waiting: list[tuple[str, int]], folder: _Trials, executor: Any, at_once: int, console: Any
) -> None:
    folder.path.mkdir(parents=True, exist_ok=True)
    began, failures = time.monotonic(), []
    jobs = [folder.trial(*each) for each in waiting]
    with console.status(f"Running up to {at_once} at once"):
        for count, outcome in enumerate(executor.map(run_trial, jobs, threads=1, gpu=False), 1):
            name, number = waiting[outcome.index]
            if outcome.error:
                failures.append(f"{name} trial {number} failed: {outcome.error}")
            else:
                write(folder.file(name, number), json.dumps(outcome.result).encode() + b"\n")
            rounds, rounds_left = -(-count // at_once), (len(jobs) - count) // at_once
            left = timedelta(seconds=round((time.monotonic() - began) / rounds * rounds_left))
            note = failures[-1] if outcome.error else f"{name} trial {number}"
            console.print(f"{count} / {len(jobs)}  {note}  about {left} left")
    if failures:
        raise RunError(f"{failures[0]}; the finished trials are kept")
