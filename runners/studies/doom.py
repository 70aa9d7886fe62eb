"""`spacewar reproduce doom` as a function."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from runners.analysis import records, tables
from runners.analysis.comparing import draw
from runners.analysis.estimates import on_one_grid
from runners.analysis.intervals import interval
from runners.analysis.records import Record
from runners.config.values import at_least
from runners.errors import RunError, require
from runners.outputs import renew
from runners.runs.folder import RunFolder
from runners.sweeps.api import sweep

MAIN = ("ddqn", "reinforce", "a2c")
VARIANTS = {"dueling": "ddqn", "drqn": "ddqn", "c51": "ddqn", "a2c-lstm": "a2c"}  # and originals
_PUBLISHED = {"ddqn": 11, "reinforce": 4, "a2c": 12, "c51": 11}  # the peaks of the post's plots
_KILLS, _SMOOTHING = "episode/kills", 0.05
_GOOD = 7  # kills; between the post's REINFORCE and its DDQN

Groups = dict[str, list[Record]]
Verdict = tuple[bool, str]


def reproduce_doom(
    settings: Mapping[str, Any] | None = None,
    /,
    *,
    seeds: int | str = 3,
    variants: bool = False,
    out: str | Path = "runs/doom",
    workers: int | str | None = None,
    ray: str | None = None,
    quiet: bool = False,
    **more_settings: Any,
) -> str:
    """Train the runs that `out` lacks. Returns the report, on every finished run there."""
    require("vizdoom", "doom", "this study")
    folder, settings = Path(out).expanduser(), {**(settings or {}), **more_settings, "env": "doom"}
    grid = {
        "algo": [*MAIN, *(VARIANTS if variants else ())],
        "seed": range(at_least("seeds", seeds, 1)),
    }
    for run in sweep(grid, settings, out=folder, workers=workers, ray=ray, quiet=quiet):
        if run.error:
            raise RunError(f"{run.path} failed: {run.error}; the finished runs are kept")
    return write_report(folder)


def write_report(folder: Path) -> str:
    finished = [each for each in records.find([folder]) if _final_kills(each)]
    if not finished:
        raise RunError(f"no run in {folder} has a final evaluation")
    in_order = [r for algo in (*MAIN, *VARIANTS) for r in finished if r.settings["algo"] == algo]
    groups = records.grouped(in_order)  # runs of one agent at other settings are not its seeds
    renew(folder / "kills.png", draw(groups, _KILLS, _SMOOTHING, ("episodes", "minutes")).savefig)
    points = [row for each in finished for row in _points(each)]
    renew(folder / "kills.csv", partial(tables.write_csv, points))
    verdicts = []
    for finding, test in _FINDINGS.items():
        with suppress(KeyError):
            verdicts.append(tables.verdict(finding, *test(groups)))
    text = (
        "Mean kills in fresh episodes, with the 95% interval over seeds, or for one seed over its "
        f"episodes.\n\n{tables.markdown(_row(*each) for each in groups.items())}\n"
        + (tables.markdown(verdicts) if verdicts else "")
    )
    renew(folder / "report.md", lambda file: file.write_text(text, encoding="utf-8"))
    return text


def _final_kills(record: Record) -> dict[str, float]:
    return dict(RunFolder(record.path).read_summary().get("evaluation", {}).get("kills", {}))


def _points(record: Record) -> list[dict[str, Any]]:
    (episodes, kills), (minutes, _) = (record.series(_KILLS, x) for x in ("episodes", "minutes"))
    run = {key: record.settings[key] for key in ("algo", "seed")}
    return [
        run | {"episodes": int(count), "minutes": round(time, 2), "kills": round(mean, 2)}
        for count, time, mean in zip(episodes, minutes, kills, strict=True)
    ]


def _row(name: str, group: list[Record]) -> dict[str, Any]:
    means = [_final_kills(record)["mean"] for record in group]
    kills: Any = interval(torch.tensor(means)) if len(group) > 1 else _final_kills(group[0])
    return {
        "Agent": name,
        "Published": _PUBLISHED.get(group[0].settings["algo"], ""),
        "Reproduced": tables.with_interval(kills["mean"], kills["low"], kills["high"], ".1f"),
        "Each seed": ", ".join(f"{mean:.1f}" for mean in means),
        "Steps": f"{group[0].columns['step'][-1]:,.0f}",
        "Minutes": f"{np.mean([record.columns['seconds'][-1] for record in group]) / 60:.1f}",
    }


def _curves(group: list[Record]) -> tuple[np.ndarray, np.ndarray]:
    return on_one_grid([record.series(_KILLS, "episodes") for record in group], _SMOOTHING)


def _ddqn_is_quicker(groups: Groups) -> Verdict:
    needed = {}
    for algo in MAIN:
        episodes, kills = _curves(groups[algo])
        needed[algo] = min(episodes[kills.mean(axis=0) >= _GOOD], default=np.inf)
    listed = ", ".join(f"{a} {f'{n:,.0f}' if n < np.inf else 'never'}" for a, n in needed.items())
    return needed.pop("ddqn") < min(needed.values()), f"episodes to {_GOOD} kills: {listed}"


def _ddqn_is_steadier(groups: Groups) -> Verdict:
    ddqn, a2c = (
        (np.maximum.accumulate(kills, axis=1) - kills).max(axis=1).mean()
        for _, kills in (_curves(groups["ddqn"]), _curves(groups["a2c"]))
    )
    return ddqn < a2c, f"deepest fall from an earlier peak: ddqn {ddqn:.1f}, a2c {a2c:.1f}"


def _a2c_peaks_higher(groups: Groups) -> Verdict:
    a2c, ddqn = (_curves(groups[algo])[1].max(axis=1).mean() for algo in ("a2c", "ddqn"))
    return a2c > ddqn, f"peaks in training: a2c {a2c:.1f}, ddqn {ddqn:.1f}"


def _improves(variant: str, groups: Groups) -> Verdict:
    new, old = (
        np.mean([_final_kills(record)["mean"] for record in groups[algo]])
        for algo in (variant, VARIANTS[variant])
    )
    return bool(new > old), f"{new:.1f} against {old:.1f} kills"


_FINDINGS: dict[str, Callable[[Groups], Verdict]] = {
    "DDQN gets good in the fewest episodes": _ddqn_is_quicker,
    "DDQN is steadier than A2C": _ddqn_is_steadier,
    "A2C peaks higher than DDQN": _a2c_peaks_higher,
    **{f"{new} improves on {old}": partial(_improves, new) for new, old in VARIANTS.items()},
}
