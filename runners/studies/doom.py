"""`spacewar reproduce doom` as a function."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from runners.analysis import figures, grouping, records, tables
from runners.analysis.estimates import is_above, mean
from runners.analysis.grouping import Groups
from runners.analysis.records import Record
from runners.analysis.standings import as_interval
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

Verdict = tuple[list[bool | None], str]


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
    groups = grouping.by_learner(in_order)  # runs of one agent at other settings are not its seeds
    panels = [
        partial(figures.curves, groups, _KILLS, x, _SMOOTHING, "") for x in ("episodes", "minutes")
    ]
    renew(folder / "kills.png", figures.draw(panels, list(groups)).savefig)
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
        run | {"episodes": int(count), "minutes": round(time, 2), "kills": round(score, 2)}
        for count, time, score in zip(episodes, minutes, kills, strict=True)
    ]


def _row(name: str, group: list[Record]) -> dict[str, Any]:
    means = [_final_kills(record)["mean"] for record in group]
    kills: Any = as_interval(mean(means)) if len(group) > 1 else _final_kills(group[0])
    return {
        "Agent": name,
        "Published": _PUBLISHED.get(group[0].settings["algo"], ""),
        "Reproduced": tables.with_interval(kills["mean"], kills["low"], kills["high"], ".1f"),
        "Each seed": ", ".join(f"{each:.1f}" for each in means),
        "Steps": f"{group[0].columns['step'][-1]:,.0f}",
        "Minutes": f"{np.mean([record.columns['seconds'][-1] for record in group]) / 60:.1f}",
    }


def _curves(group: list[Record]) -> tuple[np.ndarray, np.ndarray]:
    return figures.on_one_grid([record.series(_KILLS, "episodes") for record in group], _SMOOTHING)


def _ddqn_is_quicker(groups: Groups) -> Verdict:
    """A run that never gets good counts as needing all its episodes."""
    needed = {}
    for algo in MAIN:
        episodes, runs = _curves(groups[algo])
        needed[algo] = mean([min(episodes[run >= _GOOD], default=episodes[-1]) for run in runs])
    listed = ", ".join(f"{algo} {each.value:,.0f}" for algo, each in needed.items())
    claims = [is_above(needed[algo], needed["ddqn"]) for algo in MAIN if algo != "ddqn"]
    return claims, f"episodes to {_GOOD} kills: {listed}"


def _ddqn_is_steadier(groups: Groups) -> Verdict:
    ddqn, a2c = (
        mean((np.maximum.accumulate(kills, axis=1) - kills).max(axis=1))
        for _, kills in (_curves(groups["ddqn"]), _curves(groups["a2c"]))
    )
    falls = f"ddqn {ddqn.value:.1f}, a2c {a2c.value:.1f}"
    return [is_above(a2c, ddqn)], f"deepest fall from an earlier peak: {falls}"


def _a2c_peaks_higher(groups: Groups) -> Verdict:
    a2c, ddqn = (mean(_curves(groups[algo])[1].max(axis=1)) for algo in ("a2c", "ddqn"))
    return [is_above(a2c, ddqn)], f"peaks in training: a2c {a2c.value:.1f}, ddqn {ddqn.value:.1f}"


def _improves(variant: str, groups: Groups) -> Verdict:
    new, old = (
        mean([_final_kills(record)["mean"] for record in groups[algo]])
        for algo in (variant, VARIANTS[variant])
    )
    return [is_above(new, old)], f"{new.value:.1f} against {old.value:.1f} kills"


_FINDINGS: dict[str, Callable[[Groups], Verdict]] = {
    "DDQN gets good in the fewest episodes": _ddqn_is_quicker,
    "DDQN is steadier than A2C": _ddqn_is_steadier,
    "A2C peaks higher than DDQN": _a2c_peaks_higher,
    **{f"{new} improves on {old}": partial(_improves, new) for new, old in VARIANTS.items()},
}
