"""One look for every figure."""

from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

# Okabe and Ito's colours, which colour-blind readers can tell apart.
_COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#555555"]
_DASHES = ["-", "--", ":"]


def panels(count: int, rows: int = 1, share: bool = True) -> tuple[Figure, list[Any]]:
    across = -(-count // rows)
    figure = Figure(
        (4.2 * across if count > 1 else 5.6, 0.4 + 3.4 * rows), dpi=130, layout="constrained"
    )
    figure.get_layout_engine().set(wspace=0.05)  # type: ignore[union-attr, call-arg]
    axes = list(figure.subplots(rows, across, sharey=share, squeeze=False).flat)
    while len(axes) > count:
        axes.pop().remove()
    for each in axes:
        each.spines[["top", "right"]].set_visible(False)
        each.grid(alpha=0.25)
        each.margins(x=0)
    return figure, axes


def style(place: int) -> dict[str, str]:
    rounds, colour = divmod(place, len(_COLOURS))
    return {"color": _COLOURS[colour], "linestyle": _DASHES[rounds % len(_DASHES)]}


def counts_along(axes: Any, label: str) -> None:
    axes.set_xlabel(label)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))


def curve(
    axes: Any, x: Any, middle: Any, bounds: tuple[Any, Any] | None, label: str, **look: Any
) -> Any:
    """Returns its colour."""
    look = look or style(len(_labelled(axes)))
    (line,) = axes.plot(x, middle, label=label, linewidth=1.6, clip_on=False, **look)
    if bounds is not None:
        axes.fill_between(x, *bounds, color=line.get_color(), alpha=0.18, linewidth=0)
    return line.get_color()


def _labelled(*all_axes: Any) -> dict[str, Any]:
    lines = {line.get_label(): line for axes in all_axes for line in axes.lines}
    return {k: line for k, line in lines.items() if not k.startswith(("_child", "_nolegend_"))}


def legend(owner: Any, *all_axes: Any, **options: Any) -> None:
    """Labels are users' text: `$` starts no formula, and a leading `_` hides nothing."""
    if lines := _labelled(*all_axes):
        blanks = ["x"] * len(lines)
        made = owner.legend(lines.values(), blanks, frameon=False, fontsize="small", **options)
        for text, label in zip(made.texts, lines, strict=True):
            text.set(text=label, parse_math=False)
