"""`spacewar compare` as a function."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from runners.analysis import estimates, plots, records, tables
from runners.analysis.estimates import bounds, chance_of_beating, interquartile_mean
from runners.analysis.records import Record
from runners.errors import UsageError, choose
from runners.outputs import new_file, unused
from runners.tasks import registry

_LAST_SHARE = 0.1  # of a run's steps, over which its score is the mean
_AXES = {"step": "Steps", "minutes": "Minutes of training", "episodes": "Episodes"}
_KINDS = (".png", ".pdf", ".svg", ".csv", ".md")
Groups = dict[str, list[Record]]


@dataclass(frozen=True)
class Comparison:
    figure: Figure
    groups: list[dict[str, Any]]  # best first: name, seeds, steps, minutes, iqm, low, high
    pairs: list[dict[str, Any]]  # a, b, chance, low, high
    winner: str | None
    text: str  # all of it, as Markdown

    def save(self, out: str | Path) -> None:
        kind = _kind(out)
        with new_file(out) as partial:
            if kind == ".md":
                partial.write_text(self.text, encoding="utf-8")
            elif kind == ".csv":
                tables.write_csv(self.groups, partial)
            else:
                self.figure.savefig(partial, format=kind[1:])


def compare(
    *runs: str | Path,
    metric: str | None = None,
    smoothing: float | str = 0.05,
    lower_is_better: bool = False,
    out: Iterable[str | Path] | str | Path = (),
) -> Comparison:
    """Group runs, or folders of runs, by their settings, and compare the groups over seeds."""
    outs = [out] if isinstance(out, str | Path) else list(out)
    for each in outs:
        _kind(unused(each))
    smoothing = _share(smoothing)
    found = records.find(runs)
    logged = [key for key in found[0].columns if all(_has(record, key) for record in found)]
    metric = choose("metric", metric or _headline(found), logged)
    notes: list[str] = []
    groups = {name: _one_a_seed(name, each, notes) for name, each in records.grouped(found).items()}
    if differences := records.task_differences(found):
        notes.append(f"These runs' tasks differ, in {', '.join(differences)}.")

    sign = -1 if lower_is_better else 1
    scores = {name: _scores(each, metric) for name, each in groups.items()}
    order = sorted(scores, key=lambda name: -sign * interquartile_mean(scores[name]))
    rows = [_row(name, groups[name], scores[name]) for name in order]
    pairs = [
        {"a": a, "b": b}
        | _estimate("chance", chance_of_beating, sign * scores[a], sign * scores[b])
        for a, b in combinations(order, 2)
    ]
    for row in rows[:-1]:
        row |= {"chance_over_next": next(p["chance"] for p in pairs if p["a"] == row["name"])}
    winner, verdict = _verdict(rows, pairs)
    figure = draw({name: groups[name] for name in order}, metric, smoothing)
    text = _as_text(metric, rows, pairs, [*notes, verdict])
    comparison = Comparison(figure, rows, pairs, winner, text)
    for each in outs:
        comparison.save(each)
    return comparison


def draw(
    groups: Groups, metric: str, smoothing: float, along: Sequence[str] = ("step", "minutes")
) -> Figure:
    figure, all_axes = plots.panels(len(along))
    for axes, axis in zip(all_axes, along, strict=True):
        for name, group in groups.items():
            grid, runs = estimates.on_one_grid([r.series(metric, axis) for r in group], smoothing)
            label = f"{name} ({len(group)} seed{'s' * (len(group) > 1)})"
            plots.curve(
                axes, grid, interquartile_mean(runs), bounds(interquartile_mean, runs), label
            )
        if axis == "minutes":
            axes.set_xlabel(_AXES[axis])
        else:
            plots.counts_along(axes, _AXES[axis])
        axes.set_xlim(left=0)
    titles = {f"episode/{kind.headline}": kind.headline_title for kind in registry.kinds()}
    all_axes[0].set_ylabel(titles.get(metric, metric), parse_math=False)
    plots.legend(figure, all_axes[0], loc="outside upper center", ncols=min(len(groups), 3))
    plots.footnote(
        figure,
        "Interquartile mean over seeds, with a 95% bootstrap band if there are at least three. "
        f"Smoothed by a trailing mean over {100 * smoothing:g}% of the run.",
    )
    return figure


def _headline(found: list[Record]) -> str:
    names = {registry.kind_of(record.settings["env"]).headline for record in found}
    return f"episode/{names.pop() if len(names) == 1 else 'return'}"


def _kind(out: str | Path) -> str:
    if (kind := Path(out).suffix.lower()) not in _KINDS:
        raise UsageError(f"--out must end in one of {', '.join(_KINDS)}, not {str(out)!r}")
    return kind


def _share(smoothing: float | str) -> float:
    try:
        if 0 <= float(smoothing) <= 1:
            return float(smoothing)
    except ValueError:
        pass
    raise UsageError(f"smoothing must be from 0 to 1, not {smoothing!r}")


def _has(record: Record, metric: str) -> bool:
    return bool(np.isfinite(record.columns.get(metric, np.nan)).any())


def _one_a_seed(name: str, group: list[Record], notes: list[str]) -> list[Record]:
    longest_last = sorted(group, key=lambda record: record.columns["step"][-1])
    by_seed = {record.settings["seed"]: record for record in longest_last}
    if len(by_seed) < len(group):
        notes.append(f"{name}: runs with the same seed are no more evidence, and count once.")
    if (reached := _common_steps(list(by_seed.values()))) < group[0].settings["steps"]:
        notes.append(f"{name}: a run is unfinished, so all its seeds are cut at step {reached:,}.")
    return list(by_seed.values())


def _common_steps(group: list[Record]) -> int:
    return int(min(record.columns["step"][-1] for record in group))


def _scores(group: list[Record], metric: str) -> np.ndarray:
    end, scores = _common_steps(group), []
    for steps, values in (record.series(metric, "step") for record in group):
        last = max(int(np.searchsorted(steps, end, "right")), 1)
        first = min(int(np.searchsorted(steps, end * (1 - _LAST_SHARE), "right")), last - 1)
        scores.append(values[first:last].mean())
    return np.array(scores)


def _estimate(name: str, estimate: Any, *samples: np.ndarray) -> dict[str, Any]:
    low, high = map(float, found) if (found := bounds(estimate, *samples)) else (None, None)
    return {name: float(estimate(*samples)), "low": low, "high": high}


def _row(name: str, group: list[Record], scores: np.ndarray) -> dict[str, Any]:
    steps = _common_steps(group)
    seconds = [np.interp(steps, each.columns["step"], each.columns["seconds"]) for each in group]
    row = {
        "name": name,
        "seeds": len(group),
        "steps": steps,
        "minutes": float(np.mean(seconds)) / 60,
    }
    return row | _estimate("iqm", interquartile_mean, scores) | {"chance_over_next": None}


def _verdict(rows: list[dict[str, Any]], pairs: list[dict[str, Any]]) -> tuple[str | None, str]:
    best, fewest = rows[0]["name"], min(row["seeds"] for row in rows)
    if len(rows) == 1:
        return None, "All these runs have the same settings, so there is no winner to name."
    if fewest < (needed := estimates.FEWEST_FOR_A_WINNER):
        return (
            None,
            f"Too few seeds to name a winner: a group has {fewest}, and each needs {needed}.",
        )
    if all(pair["low"] > 0.5 for pair in pairs if pair["a"] == best):
        return best, f"{best} is best: each interval of its chance of improvement is above 50%."
    return None, "No winner: an interval of the leader's chance of improvement includes 50%."


def _as_text(
    metric: str, rows: list[dict[str, Any]], pairs: list[dict[str, Any]], notes: list[str]
) -> str:
    groups = tables.markdown(
        {
            "Group": row["name"],
            "Seeds": row["seeds"],
            "Steps": f"{row['steps']:,}",
            "Minutes": f"{row['minutes']:.1f}",
            "Interquartile mean": tables.with_interval(row["iqm"], row["low"], row["high"], ".4g"),
        }
        for row in rows
    )
    chances = [
        {"A": pair["a"], "B": pair["b"]}
        | {
            "Chance that A beats B": tables.with_interval(
                pair["chance"], pair["low"], pair["high"], ".0%"
            )
        }
        for pair in pairs
    ]
    opening = (
        f"A run's score is its mean {metric} over the last {_LAST_SHARE:.0%} of its steps. "
        "Intervals are 95%, by a bootstrap over seeds.\n"
    )
    parts = [opening, groups, *([tables.markdown(chances)] if chances else [])]
    return "\n".join([*parts, *(f"{note}\n" for note in notes)])
