"""Train with the default presets, score each run on 1,000 fresh games, then time each preset.

    python benchmarks/scores.py                          the whole table
    python benchmarks/scores.py a2c:pixels:0,1,2 a2c:blank:0
    python benchmarks/scores.py --device cuda            with the `gpu` preset

Runs train side by side, on one core each. They are kept under runs/scores, and a finished one is
not trained again. Then each preset is timed alone on all cores, unless `--untimed` is given.
Minutes are the steps at that rate. Other tasks: blank (black frames), hard, and any Gymnasium id.
"""

import argparse
import json
from contextlib import closing
from pathlib import Path
from typing import Any

from timing import heading, preset, print_machine, rate, row

# isort: split
import numpy as np
import torch

from algos.registry import BUILT_IN
from runners import evaluate, sweep
from runners.config.resolve import resolve
from runners.evaluation import interval
from runners.training.trainer import Trainer

TASKS: dict[str, dict[str, Any]] = {
    "vector": {"obs": "vector"},
    "pixels": {"obs": "pixels"},
    "blank": {"obs": "pixels", "blank": True},
    "hard": {"obs": "vector", "config": "hard"},
}
GAMES = dict.fromkeys(TASKS, 1000) | {"Blackjack-v1": 10_000}
ROUNDS, SECONDS = 3, 1.5
_RUNS_ON_A_CARD = 5  # one starts up or waits for the host while another learns


def score(folder: Path, games: int, device: str) -> dict[str, float]:
    record = folder / "score.json"
    if not record.exists():
        record.write_text(json.dumps(evaluate(folder, games=games, device=device)))
    result = json.loads(record.read_text())
    return result.get("lifetime", result["return"])


def speed(algo: str, settings: dict[str, Any]) -> float:
    """Decisions a second on all cores, a few seconds into a run."""
    flags = {key: value for key, value in settings.items() if key != "config"}
    with closing(Trainer(resolve(flags | {"algo": algo}, settings.get("config")))) as trainer:
        trainer.cycle()
        rates = [rate(trainer.cycle, trainer.cycle_steps, SECONDS) for _ in range(1 + ROUNDS)]
    return np.median(rates[1:])


def with_interval(scores: list[dict[str, float]]) -> str:
    """Over seeds; or for a single seed, over its games."""
    means = torch.tensor([each["mean"] for each in scores])
    found = interval(means) if len(scores) > 1 else scores[0]
    style = ".2f" if abs(found["mean"]) < 5 else ".0f"
    return f"**{found['mean']:{style}}** ± {found['high'] - found['mean']:{style}}"


def print_rows(algos: str, task: str, seeds: str, timed: bool, device: str) -> None:
    settings = {"device": device, "config": preset(device)} | TASKS.get(task, {"env": task})
    grid, out = {"algo": algos, "seed": seeds}, Path("runs/scores", device, task)
    workers = None if device == "cpu" else _RUNS_ON_A_CARD
    swept = sweep(grid, out=out, workers=workers, threads=1, eval_games=0, quiet=True, **settings)
    for algo in algos.split(","):
        runs = [run for run in swept if run.settings["algo"] == algo]
        if errors := [run.error for run in runs if run.error]:
            row(f"`{algo}`", task, errors[0])
            continue
        scores = [score(run.path, GAMES.get(task, 100), device) for run in runs]
        steps = runs[0].summary["steps"]
        cells = [
            with_interval(scores),
            ", ".join(f"{each['mean']:.3g}" for each in scores),
            f"{steps / 1e6:.3g}M",
        ]
        if timed:
            decisions = speed(algo, settings)
            seconds = steps / decisions
            length = f"{seconds / 60:.1f}" if device == "cpu" else f"{seconds:.0f}"
            cells += [f"{decisions:,.0f}", length]
        row(f"`{algo}`", task, *cells)


if __name__ == "__main__":
    zoo = ",".join(BUILT_IN)
    table = [f"{zoo}:vector:0-2", f"{zoo}:pixels:0", "a2c:blank:0"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--untimed", action="store_true")
    parser.add_argument("requests", nargs="*", default=table)
    asked = parser.parse_args()
    print_machine(asked.device)
    alone = ["Decisions/s", "Minutes" if asked.device == "cpu" else "Seconds"]
    heading("Algorithm", "Task", "Mean", "Each seed", "Steps", *([] if asked.untimed else alone))
    for request in asked.requests:
        print_rows(*request.split(":"), not asked.untimed, asked.device)
