"""Looking at what was trained, and taking it elsewhere."""

import json
from typing import Annotated

import typer

from runners.cli.options import (
    PLAYERS,
    ConfigFile,
    Device,
    Games,
    Json,
    LowerIsBetter,
    Many,
    Metric,
    Opponents,
    Player,
    Seed,
    Sets,
    Text,
    Trust,
    gather,
    option,
)
from runners.errors import UsageError


def watch(
    player: Player,
    out: Annotated[Text, option("FILE.mp4|FILE.gif", "Record, with no window.")] = None,
    seconds: Annotated[Text, option("S", "By default the whole game, or 30 for a GIF.")] = None,
    seed: Seed = "0",
    opponents: Opponents = None,
    config: ConfigFile = None,
    sets: Sets = None,
    trust: Trust = False,
) -> None:
    """See a player play one game."""
    settings = gather(sets, opponents=opponents)
    from runners.analysis import watching

    watching.watch(
        player, settings, out=out, seed=seed, seconds=seconds, config=config, trust=trust
    )
    if out:
        print("Wrote", out)


def play(
    opponents: Opponents = None,
    seed: Annotated[Text, option("S", "By default, new games.")] = None,
    config: ConfigFile = None,
    sets: Sets = None,
    trust: Trust = False,
) -> None:
    """Fly a ship yourself, with the arrow keys and the space bar."""
    settings = gather(sets, opponents=opponents)
    from runners.tasks.spacewar import playing

    result = playing.play(settings, seed=seed, config=config, trust=trust)
    lifetimes = ", ".join(f"{each:.1f} s" for each in result["lifetimes"])
    print(f"You lasted {lifetimes}, at {result['frames_a_second']:.0f} frames a second.")


def compare(
    runs: Annotated[list[str], typer.Argument(help="Runs, or folders of runs.")],
    metric: Metric = None,
    lower_is_better: LowerIsBetter = False,
    label: Annotated[Many, option("NAME|DIR=LABEL", "For a group or a task; repeatable.")] = None,
    ranges: Annotated[
        Many, option("TASK=LOW:HIGH", "Scores to normalise to 0 and 1; repeatable.", "--range")
    ] = None,
    panel: Annotated[Many, option("steps|minutes|iqm|profile|TASK", "Draw only these.")] = None,
    smoothing: Annotated[str, option("SHARE", "Of a run, in the plot; default 0.05.")] = "0.05",
    out: Annotated[Many, option("FILE", "png, pdf, svg, csv, md or tex; repeatable.")] = None,
    as_json: Json = False,
) -> None:
    """Compare groups of runs, over their seeds."""
    labels = dict(map(_pair, label or ()))
    ends = {task: text.split(":") for task, text in map(_pair, ranges or ())}
    from runners.analysis import comparing

    result = comparing.compare(
        *runs,
        metric=metric,
        lower_is_better=lower_is_better,
        labels=labels,
        ranges=ends,
        panel=panel or (),
        smoothing=smoothing,
        out=out or (),
    )
    if as_json:
        print(json.dumps(result.as_json()))
        return
    print(result.text)
    print(f"Wrote {', '.join(out)}" if out else "For the learning curves, add --out curves.png")


def _pair(text: str) -> tuple[str, str]:
    """Names have equals signs of their own. To have some in the label too, part them by `==`."""
    name, equals, value = text.rpartition("==" if "==" in text else "=")
    if not equals:
        raise UsageError(f"--label and --range take NAME=VALUE, not {text!r}")
    return name, value


def league(
    players: Annotated[list[str], typer.Argument(help=PLAYERS)],
    games: Games = "1000",
    seed: Seed = "0",
    device: Device = None,
    config: ConfigFile = None,
    sets: Sets = None,
    as_json: Json = False,
    trust: Trust = False,
) -> None:
    """Rate players by who outlives whom in mixed games."""
    settings = gather(sets, device=device)
    from runners.cli import terminal
    from runners.tasks.spacewar import leagues

    rows = leagues.league(players, settings, games=games, seed=seed, config=config, trust=trust)
    if as_json:
        print(json.dumps(rows))
    else:
        terminal.print_league(rows)


def export(
    player: Player,
    out: Annotated[Text, option("FILE.onnx", "By default NAME.onnx.")] = None,
    trust: Trust = False,
) -> None:
    """Write a policy as ONNX."""
    from runners.runs import exporting

    print("Wrote", exporting.export(player, out, trust=trust))


def doctor() -> None:
    """Show what is installed, and how to get the rest."""
    from runners.cli import diagnosis

    for name, found, fix in diagnosis.doctor():
        print(f"{name:17} {found}")
        if fix:
            print(f"{'':17}   Fix: {fix}")
