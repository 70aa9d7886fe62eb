"""One look for every figure."""

from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

# Okabe and Ito's colours, which colour-blind readers can tell apart.
_COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#555555"]
_DASHES = ["-", "--", ":"]


def panels(count: int) -> tuple[Figure, list[Any]]:
    figure = Figure((4.2 * count if count > 1 else 6.4, 3.9), dpi=130, layout="constrained")
    figure.get_layout_engine().set(wspace=0.05)  # type: ignore[union-attr, call-arg]
    axes = list(figure.subplots(1, count, sharey=True, squeeze=False)[0])
    for each in axes:
        each.spines[["top", "right"]].set_visible(False)
        each.grid(alpha=0.25)
        each.margins(x=0)
        each.set_prop_cycle(
            color=_COLOURS * len(_DASHES), linestyle=[dash for dash in _DASHES for _ in _COLOURS]
        )
    return figure, axes


def counts_along(axes: Any, label: str) -> None:
    axes.set_xlabel(label)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))


def curve(axes: Any, x: Any, middle: Any, bounds: tuple[Any, Any] | None, label: str) -> Any:
    """Returns its colour."""
    (line,) = axes.plot(x, middle, label=label, linewidth=1.6)
    if bounds is not None:
        axes.fill_between(x, *bounds, color=line.get_color(), alpha=0.18, linewidth=0)
    return line.get_color()


def legend(owner: Any, axes: Any, **options: Any) -> None:
    """Labels are users' text: `$` starts no formula, and a leading `_` hides nothing."""
    lines = [line for line in axes.lines if not line.get_label().startswith("_child")]
    labels = [line.get_label() for line in lines]
    made = owner.legend(lines, ["x"] * len(lines), frameon=False, fontsize="small", **options)
    for text, label in zip(made.texts, labels, strict=True):
        text.set(text=label, parse_math=False)


def footnote(figure: Figure, text: str) -> None:
    figure.supxlabel(text, fontsize="x-small", color="#555555", parse_math=False)
