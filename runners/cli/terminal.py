"""Results as people read them."""

import shlex
from pathlib import Path
from typing import Any

from rich.table import Table

from runners.outputs import plain_console

_LEAST_FOR_TEXT = 30
_HEADLINES = ("outlived", "lifetime", "kills", "return")


def print_table(rows: list[dict[str, str]]) -> None:
    table = Table(*rows[0], box=None, padding=(0, 1))
    for column in table.columns[:-1]:
        column.no_wrap = True
    for row in rows:
        table.add_row(*row.values())
    console = plain_console()
    whole = sum(2 + max(len(key), *(len(row[key]) for row in rows)) for key in list(rows[0])[:-1])
    console.width = max(console.width, whole + _LEAST_FOR_TEXT)  # or values would be cut short
    console.print(table, soft_wrap=False)


def print_evaluation(player: str, result: dict[str, Any]) -> None:
    console = plain_console()
    how = ", played greedily" * ("greedy" in result)
    console.print(f"Means over {result['games']:,} fresh games{how}, with 95% intervals:")
    if "lifetime" in result:
        table = Table("Player", box=None, padding=(0, 2))
        table.add_column("Lifetime (s)", justify="right")
        table.add_column("")
        table.columns[0].overflow = "fold"
        table.add_row(player, *_figure(result["lifetime"], ".1f"), style="bold")
        for opponent in sorted(result["opponents"], key=lambda each: -each["lifetime"]["mean"]):
            table.add_row(opponent["name"], *_figure(opponent["lifetime"], ".1f"))
        console.print(table)
        console.print("Games survived:", *_figure(result["survived"], ".1%"))
    if "outlived" in result:
        console.print("Opponents outlived:", *_figure(result["outlived"], ".1%"))
    if "kills" in result:
        console.print("Kills:", *_figure(result["kills"], ".2f"))
    console.print("Return:", *_figure(result["return"], ".4g"))
    if "cut" in result:
        console.print(f"{result['cut']:,} games were cut off by endless_limit or episode_limit.")
    if "independent_games" in result:
        console.print(
            "Copies of the env play alike, whatever their seeds, so the interval counts "
            f"{result['independent_games']:,} independent games."
        )


def _figure(interval: dict[str, float | None], style: str) -> tuple[str, str]:
    mean, low, high = interval["mean"], interval["low"], interval["high"]
    return f"{mean:{style}}", "" if low is None else f"({low:{style}} to {high:{style}})"


def print_outcome(path: Path, algo: str, summary: dict[str, Any]) -> None:
    console, folder = plain_console(), shlex.quote(str(path))
    steps, seconds = summary["steps"], summary["seconds"]
    verb = "Trained" if summary["finished"] else "Stopped and saved after"
    console.print(f"{verb} {steps:,} steps in {seconds:.0f} s.")
    if not summary["finished"]:
        console.print(f"To go on:\n  spacewar-train --resume {folder}")
        return
    if "evaluation" in summary:
        print_evaluation(Path(algo).name, summary["evaluation"])
    console.print(f"Next:\n  spacewar eval {folder}\n  tensorboard --logdir {folder}")
    console.print(f"  spacewar watch {folder}\n  spacewar algos")


def print_sweep(runs: list[Any]) -> None:
    console = plain_console()
    table = Table("Run", "Score", "95% interval over its games", box=None, padding=(0, 2))
    table.columns[0].overflow = "fold"
    for run in runs:
        evaluation = run.summary.get("evaluation", {})
        score = next(filter(None, map(evaluation.get, _HEADLINES)), None)
        cells = _figure(score, ".4g") if score else ("failed" if run.error else "done", "")
        table.add_row(run.path.name, *cells)
    console.print(table, soft_wrap=False)
    for run in runs:
        if run.error:
            console.print(f"{run.path.name} failed: {run.error}")


def print_search(search: Any) -> None:
    def shown(value: Any) -> str:
        return f"{value:.4g}" if isinstance(value, float) else str(value)

    finished = [row for row in search.trials if row["state"] == "finished"]
    print_table([{k: shown(v) for k, v in row.items() if k != "state"} for row in finished[:5]])
    print("\nThe best trial's score was picked from many, so it flatters.")
    if search.confirmation:
        print(f"On fresh seeds, beside the defaults:\n\n{search.confirmation.text}")
    else:
        print("To test it on fresh seeds, run this again with --confirm 5.")
    print(
        f"To train with its settings:\n  spacewar-train --config {shlex.quote(str(search.config))}"
    )


def print_league(rows: list[dict[str, Any]]) -> None:
    table = Table("Player", "Rating", "95% interval", "Lifetime (s)", "Games", box=None)
    table.columns[0].overflow = "fold"
    for row in rows:
        rating = _figure(row["rating"], ".0f")
        table.add_row(row["name"], *rating, f"{row['lifetime']:.0f}", f"{row['games']:,}")
    console = plain_console()
    console.print(table, soft_wrap=False)
    console.print("A lead of 100 means outliving the other in 64% of games.")
