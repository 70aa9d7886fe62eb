"""`spacewar compare` as a function."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from runners.analysis import figures, grouping, records, standings, tables
from runners.analysis.grouping import Groups
from runners.analysis.standings import Standings, as_interval
from runners.errors import UsageError, choose
from runners.outputs import new_file, unused

_KINDS = (".png", ".pdf", ".svg", ".csv", ".md", ".tex")


@dataclass(frozen=True)
class Comparison:
    """What `compare` found."""

    tasks: dict[str, Standings]
    overall: Standings | None
    panels: list[figures.Panel]

    @property
    def winner(self) -> str | None:
        """The best group; or with several tasks, the learner that is best over them all."""
        if len(self.tasks) == 1:
            return next(iter(self.tasks.values())).winner
        return self.overall.winner if self.overall else None

    @cached_property
    def groups(self) -> list[dict[str, Any]]:
        """By task, best first: `name`, `task`, `seeds`, `steps`, `minutes` and `score`."""
        return [
            {
                "name": name if len(self.tasks) == 1 else f"{name} on {task}",
                "task": task,
                "learner": name,
                "seeds": len(group),
                "steps": each.steps,
                "minutes": float(np.mean([_minutes(run, each.steps) for run in group])),
                "metric": each.metric,
                "score": as_interval(each.estimates.get(name)),
            }
            for task, each in self.tasks.items()
            for name, group in each.groups.items()
        ]

    @cached_property
    def differences(self) -> dict[str, list[Any]]:
        """Every setting that differs, with its value in each of `groups`."""
        groups = [group for each in self.tasks.values() for group in each.groups.values()]
        return grouping.differences([group[0].settings for group in groups])

    @cached_property
    def figure(self) -> Figure:
        """A Matplotlib figure."""
        return figures.draw(self.panels, list(dict.fromkeys(row["learner"] for row in self.groups)))

    @cached_property
    def text(self) -> str:
        """All of it, as Markdown."""
        parts = []
        for task, each in self.tasks.items():
            rows = [row for row in self.groups if row["task"] == task]
            parts += [f"## {task}\n"] * (len(self.tasks) > 1)
            parts += [_method(each), tables.markdown(map(_cells, rows)), *_findings(each)]
        if self.overall:
            parts += ["## Over all tasks\n", tables.markdown(self._overall_cells())]
            parts += _findings(self.overall)
        elif len(self.tasks) > 1:
            parts += [
                "These tasks differ and share no two learners, so nothing is ranked across them.\n"
            ]
        if self.differences:
            names = [row["name"] for row in self.groups]
            rows = [
                {"Setting that differs": key.removeprefix("learner.")}
                | {name: "" if x is None else x for name, x in zip(names, values, strict=True)}
                for key, values in self.differences.items()
            ]
            parts.insert(0, tables.markdown(rows))
        return "\n".join(parts)

    def as_json(self) -> dict[str, Any]:
        """What `--json` prints."""
        found: dict[str, Any] = {
            "groups": self.groups,
            "differences": self.differences,
            "winner": self.winner,
            "tasks": {task: _summary(each) for task, each in self.tasks.items()},
        }
        if self.overall:
            means = {name: as_interval(each) for name, each in self.overall.estimates.items()}
            found["overall"] = {"interquartile_means": means} | _summary(self.overall)
        return found

    def save(self, out: str | Path) -> None:
        """As .png, .pdf, .svg, .csv, .md or .tex. It never replaces a file."""
        kind = _kind(out)
        with new_file(out) as partial:
            if kind in (".md", ".tex"):
                partial.write_text(self.text if kind == ".md" else self._latex(), encoding="utf-8")
            elif kind == ".csv":
                keys = ("name", "seeds", "steps", "minutes")
                rows = [
                    {key: row[key] for key in keys}
                    | row["score"]
                    | {"metric": row["metric"], "task": row["task"]}
                    for row in self.groups
                ]
                tables.write_csv(rows, partial)
            else:
                self.figure.savefig(partial, format=kind[1:])

    def _latex(self) -> str:
        several = len(self.tasks) > 1
        rows = [
            {"Task": row["task"]} | _cells(row, "score") if several else _cells(row)
            for row in self.groups
        ]
        return tables.latex(rows) + (
            f"\n{tables.latex(self._overall_cells())}" if self.overall else ""
        )

    def _overall_cells(self) -> list[dict[str, Any]]:
        assert self.overall
        return [
            {"Group": name, "Interquartile mean, normalised": _shown(as_interval(each), ".3f")}
            for name, each in self.overall.estimates.items()
        ]


def compare(
    *runs: str | Path,
    metric: str | None = None,
    lower_is_better: bool = False,
    labels: Mapping[str, str] | None = None,
    ranges: Mapping[str, Sequence[float | str]] | None = None,
    panel: Iterable[str] | str = (),
    smoothing: float | str = 0.05,
    out: Iterable[str | Path] | str | Path = (),
) -> Comparison:
    """Group runs, or folders of runs, by their settings, and compare the groups over seeds.

    `labels` renames a group or a task, given by its name or its folder. `ranges` has, for a task,
    the scores that are normalised to 0 and 1. `panel` chooses among the figure's panels.
    """
    outs = [out] if isinstance(out, str | Path) else list(out)
    for each in outs:
        _kind(unused(each))
    if not 0 <= (share := _number(smoothing)) <= 1:
        raise UsageError(f"smoothing must be from 0 to 1, not {smoothing!r}")
    by_task = grouping.by_task(records.find(runs))
    grouped = _labelled(
        {task: grouping.by_learner(each) for task, each in by_task.items()}, labels or {}
    )
    sign = -1 if lower_is_better else 1
    tasks = {task: standings.on_one_task(each, metric, sign) for task, each in grouped.items()}
    ends = {choose("task", task, tasks): _ends(task, each) for task, each in (ranges or {}).items()}
    overall = standings.over_tasks(tasks, ends)
    panels = figures.panels_of(tasks, overall, share)
    chosen = [panel] if isinstance(panel, str) else list(panel) or list(panels)
    comparison = Comparison(tasks, overall, [panels[choose("panel", x, panels)] for x in chosen])
    for each in outs:
        comparison.save(each)
    return comparison


def _labelled(tasks: dict[str, Groups], labels: Mapping[str, str]) -> dict[str, Groups]:
    unused_labels = dict.fromkeys(labels)

    def label(name: str, group: list[records.Record]) -> str:
        for key, text in labels.items():
            folder = Path(key).expanduser().resolve()
            if name in (key, f"{key}.py") or (
                group and all(run.path.resolve().is_relative_to(folder) for run in group)
            ):
                unused_labels.pop(key, None)
                return text
        return name

    def renamed(named: dict[str, Any], are_groups: bool) -> dict[str, Any]:
        found = {label(name, each if are_groups else []): each for name, each in named.items()}
        if len(found) < len(named):
            raise UsageError(f"two of {', '.join(named)} would have the same label")
        return found

    result = renamed({task: renamed(groups, True) for task, groups in tasks.items()}, False)
    for key in unused_labels:
        if not Path(key).expanduser().is_dir():
            names = dict.fromkeys([*(name for each in tasks.values() for name in each), *tasks])
            raise UsageError(f"no group or task is named {key!r}; choose from {', '.join(names)}")
    return result


def _kind(out: str | Path) -> str:
    if (kind := Path(out).suffix.lower()) not in _KINDS:
        raise UsageError(f"--out must end in one of {', '.join(_KINDS)}, not {str(out)!r}")
    return kind


def _number(text: float | str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def _ends(task: str, given: Sequence[float | str]) -> tuple[float, float]:
    ends = list(map(_number, given))
    if len(ends) != 2 or not np.isfinite(ends).all() or ends[0] == ends[1]:
        raise UsageError(f"the range of {task} must be two unequal numbers, as in 0:500")
    return ends[0], ends[1]


def _minutes(run: records.Record, steps: int) -> float:
    return float(np.interp(steps, run.columns["step"], run.columns["seconds"])) / 60


def _method(each: Standings) -> str:
    score = f"its mean {each.metric} over the {records.LAST_SHARE:.0%} of steps before step"
    if each.metric.startswith("eval/"):
        score = f"its {each.metric.removeprefix('eval/')} on fresh games at step"
    return f"A run's score is {score} {each.steps:,}. Intervals are 95%, over seeds.\n"


def _shown(interval: dict[str, Any], style: str = "") -> str:
    """By default, all three to the place of the largest one's fourth digit."""
    largest = max(abs(each or 0) for each in interval.values()) or 1
    style = style or f".{max(3 - math.floor(math.log10(largest)), 0)}f"
    return tables.with_interval(**interval, style=style)


def _cells(row: dict[str, Any], measure: str = "") -> dict[str, Any]:
    measure = measure or row["metric"].removeprefix("eval/")
    return {
        "Group": row["learner"],
        "Seeds": row["seeds"],
        "Steps": f"{row['steps']:,}",
        "Minutes": f"{row['minutes']:.2f}",
        f"Mean {measure} (95% interval)": _shown(row["score"]),
    }


def _findings(each: Standings) -> list[str]:
    pairs = [
        {"A": pair["a"], "B": pair["b"], "A less B": _shown(pair["difference"])}
        | {"Pairs of runs that A wins": f"{pair['chance']:.0%}"}
        for pair in each.pairs()
    ]
    table = [tables.markdown(pairs)] if pairs else []
    return [*table, *(f"{line}\n" for line in (*each.notes, each.verdict))]


def _summary(each: Standings) -> dict[str, Any]:
    return {
        "winner": each.winner,
        "verdict": each.verdict,
        "notes": each.notes,
        "pairs": each.pairs(),
    }
