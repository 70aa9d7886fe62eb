"""The panels that `compare` draws. Captions are left to the paper."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from matplotlib.figure import Figure

from runners.analysis import aggregates, plots
from runners.analysis.grouping import Groups
from runners.analysis.intervals import margin
from runners.analysis.standings import Standings

Panel: TypeAlias = Callable[[Any, list[str]], None]  # draws on these axes, in these names' colours
_AXES = {"steps": "Steps", "minutes": "Minutes of training", "episodes": "Episodes"}
_METRICS = {"lifetime": "Lifetime{} (s)", "kills": "Kills{}", "return": "Return{}"}
_SOURCES = {"eval": " in evaluation", "episode": " in training"}
_MOST_ACROSS, _MOST_POINTS, _MOST_MARKED = 3, 100, 20


def panels_of(
    tasks: dict[str, Standings], overall: Standings | None, smoothing: float
) -> dict[str, Panel]:
    if len(tasks) == 1:
        (only,) = tasks.values()
        return {
            x: partial(curves, only.groups, only.metric, x, smoothing, "")
            for x in ("steps", "minutes")
        }
    panels: dict[str, Panel] = {
        task: partial(curves, each.groups, each.metric, "steps", smoothing, task)
        for task, each in tasks.items()
    }
    if overall:
        panels |= {"iqm": partial(_means, overall), "profile": partial(_profiles, overall)}
    return panels


def draw(panels: Sequence[Panel], names: list[str]) -> Figure:
    rows = -(-len(panels) // _MOST_ACROSS)
    figure, all_axes = plots.panels(len(panels), rows, share=False)
    for axes, panel in zip(all_axes, panels, strict=True):
        panel(axes, names)
    plots.legend(
        figure, *all_axes, loc="outside upper center", ncols=min(len(names), len(panels) + 1)
    )
    return figure


def curves(
    groups: Groups,
    metric: str,
    along: str,
    smoothing: float,
    title: str,
    axes: Any,
    names: list[str],
) -> None:
    """Means over seeds, with a 95% band if there are three. The runs decide the scale."""
    extent: list[float] = []
    for name, group in groups.items():
        series = [each for run in group if len((each := run.series(metric, along))[0])]
        if series:
            points = min(max(len(x) for x, _ in series), _MOST_POINTS)
            grid, runs = on_one_grid(series, smoothing, points)
            middle = runs.mean(axis=0)
            band = (middle - margin(runs), middle + margin(runs)) if len(runs) > 2 else None
            look = plots.style(names.index(name)) | {"marker": "." * (points <= _MOST_MARKED)}
            plots.curve(axes, grid, middle, band, name, **look)
            extent += [runs.min(), runs.max()]
    if extent and (spare := 0.1 * np.ptp(extent)):
        axes.set_ylim(min(extent) - spare, max(extent) + spare)
    if along == "minutes":
        axes.set_xlabel(_AXES[along])
    else:
        plots.counts_along(axes, _AXES[along])
    source, _, score = metric.partition("/")
    is_known = source in _SOURCES and score in _METRICS
    axes.set_ylabel(
        _METRICS[score].format(_SOURCES[source]) if is_known else metric, parse_math=False
    )
    axes.set_title(title, fontsize="medium", parse_math=False)
    axes.set_xlim(left=0)


def _means(overall: Standings, axes: Any, names: list[str]) -> None:
    for row, (name, estimate) in enumerate(reversed(overall.estimates.items())):
        low, _ = estimate.bounds()
        half, colour = (
            None if low is None else estimate.value - low,
            plots.style(names.index(name))["color"],
        )
        axes.errorbar(estimate.value, row, xerr=half, fmt="o", capsize=4, color=colour)
    axes.set_yticks(range(len(overall.estimates)), [*reversed(overall.estimates)], parse_math=False)
    axes.set(xlabel="Interquartile mean of normalised scores", xmargin=0.05, ymargin=0.3)


def _profiles(overall: Standings, axes: Any, names: list[str]) -> None:
    every = np.hstack([each.ravel() for each in overall.scores.values()])
    thresholds = np.linspace(min(every.min(), 0), max(every.max(), 1), 101)
    for name in overall.estimates:
        shares, (low, high) = aggregates.profile(list(overall.scores[name]), thresholds)
        plots.curve(axes, thresholds, shares, (low, high), name, **plots.style(names.index(name)))
    axes.set(xlabel="Normalised score", ylabel="Share of runs above it")


def on_one_grid(
    series: list[tuple[np.ndarray, np.ndarray]], smoothing: float, points: int = 100
) -> tuple[np.ndarray, np.ndarray]:
    """The grid and [runs, points], over the range that all the runs cover.

    Each run's value is the mean of those that it logged in the last `smoothing` of that range.
    """
    start, end = max(x[0] for x, _ in series), min(x[-1] for x, _ in series)
    grid, curves = np.linspace(min(start, end), end, points), []
    for x, y in series:
        since, sums = np.searchsorted(x, x - smoothing * end), np.cumsum([0, *y])
        means = (sums[1:] - sums[since]) / (np.arange(1, len(x) + 1) - since)
        curves.append(np.interp(grid, x, means))
    return grid, np.array(curves)
