"""From finished trials to figures, CSV and the table of published against reproduced."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from runners.analysis import plots, tables
from runners.outputs import renew
from runners.studies.shootout.curves import LAST_EPOCHS, Curves, bounds
from runners.studies.shootout.findings import FINDINGS
from runners.studies.shootout.trial import EPOCHS
from spacewar.kernels.state import HEURISTICS

Panels = dict[str, dict[str, str]]  # by title: each experiment's label


def write_report(curves: Curves, plan: dict[str, Any], folder: Path) -> str:
    published = {name: each["published"] for name, each in plan["experiments"].items()}
    rows: dict[tuple[str, str], dict[str, Any]] = {}
    for number, panels in plan["figures"].items():
        if not any(name in curves.trials for panel in panels.values() for name in panel):
            continue
        renew(folder / f"figure-{number}.png", _draw_means(curves, panels, published).savefig)
        points = list(_points(curves, panels))
        renew(folder / f"figure-{number}.csv", partial(tables.write_csv, points))
        if number == "5":
            renew(folder / "figure-6.png", _draw_deviations(curves, panels).savefig)
        for title, panel in panels.items():
            for name, player, label in _lines(curves, panel):
                shown = f"{title.partition(' by ')[0]}, {label}" if panel[name] else label
                row = _row(curves, name, player, published[name][player])
                rows.setdefault((name, player), {"Figure": number, "Curve": shown} | row)

    verdicts = []
    for finding, test in FINDINGS.items():
        with suppress(KeyError):
            verdicts.append(tables.verdict(finding, *test(curves)))
    cpus = sorted({trial["cpu"] for trials in curves.trials.values() for trial in trials})
    last = curves.games // EPOCHS * LAST_EPOCHS
    text = (
        f"Mean lifetime in seconds over the last {last:,} of {curves.games:,} games, with the 95% "
        f"interval over trials, on {' and '.join(cpus)}. Published figures are for 50,000 games."
        f"\n\n{tables.markdown(rows.values())}\n{tables.markdown(verdicts) if verdicts else ''}"
    )
    renew(folder / "report.md", lambda file: file.write_text(text, encoding="utf-8"))
    return text


def _lines(curves: Curves, panel: dict[str, str]) -> Iterator[tuple[str, str, str]]:
    """Each curve's experiment, player and label."""
    for name, label in panel.items():
        for player in curves.players(name) if name in curves.trials else ():
            own = player.upper().replace("-", " ") if player in HEURISTICS else player
            yield name, player, label or own


def _row(curves: Curves, name: str, player: str, published: float) -> dict[str, Any]:
    ends = curves.ends(name, player)
    interval: Any = bounds(ends) or (None, None)
    return {
        "Published": published,
        "Reproduced": tables.with_interval(ends.mean(), interval[0], interval[1], ".0f"),
        "Difference": f"{ends.mean() / published - 1:+.0%}",
        "Trials": len(ends),
    }


def _points(curves: Curves, panels: Panels) -> Iterator[dict[str, Any]]:
    lines = {line[:2]: None for panel in panels.values() for line in _lines(curves, panel)}
    for name, player in lines:
        for games, epoch in zip(curves.epoch_ends, curves.of(name, player).T, strict=True):
            spread = [*(bounds(epoch) or ("", "")), epoch.std(ddof=1) if len(epoch) > 1 else ""]
            values = ["" if value == "" else f"{value:.1f}" for value in (epoch.mean(), *spread)]
            row = {"experiment": name, "player": player, "trials": len(epoch), "games": games}
            yield row | dict(zip(("mean", "low", "high", "deviation"), values, strict=True))


def _draw_means(curves: Curves, panels: Panels, published: dict[str, Any]) -> Any:
    figure, all_axes = plots.panels(len(panels))
    for axes, (title, panel) in zip(all_axes, panels.items(), strict=True):
        for name, player, label in _lines(curves, panel):
            trials = curves.of(name, player)
            colour = plots.curve(
                axes, curves.epoch_ends, trials.mean(axis=0), bounds(trials), label
            )
            if curves.games == 50_000:
                axes.plot(curves.games, published[name][player], "D", color=colour, clip_on=False)
        _finish(axes, title)
    all_axes[0].set(ylabel="Mean lifetime (s)", ylim=(0, None))
    return figure


def _draw_deviations(curves: Curves, panels: Panels) -> Any:
    figure, all_axes = plots.panels(len(panels))
    for axes, (title, panel) in zip(all_axes, panels.items(), strict=True):
        for name, player, label in _lines(curves, panel):
            if len(trials := curves.of(name, player)) > 1:
                plots.curve(axes, curves.epoch_ends, trials.std(axis=0, ddof=1), None, label)
        _finish(axes, title)
    all_axes[0].set(ylabel="Standard deviation over trials (s)", ylim=(0, None))
    return figure


def _finish(axes: Any, title: str) -> None:
    axes.set_title(title, fontsize="medium")
    plots.counts_along(axes, "Games")
    if axes.lines:
        is_alone = len(axes.figure.axes) == 1
        beside = {"loc": "center left", "bbox_to_anchor": (1.02, 0.5)} if is_alone else {}
        plots.legend(axes, axes, **beside)
