"""Whole runs of the default presets, one at a time, each scored on 1,000 fresh games.

    python benchmarks/scores.py                          the whole table
    python benchmarks/scores.py a2c:pixels:10,11,12 a2c:blank:10
    python benchmarks/scores.py --device cuda

Each run is the `spacewar-train` command, and its wall time is from start to exit. Runs are kept
under runs/scores, and a finished one is not trained again. The times are the longest among the
seeds that had the most threads. Other tasks: blank (black frames),
the presets hard and pixels-best, and any Gymnasium id.
"""

import argparse
import json
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from timing import heading, print_machine, row

# isort: split
import torch

from algos.registry import suited_to
from runners.analysis.intervals import interval
from runners.runs.folder import RunFolder

TASKS = {
    "vector": "--obs vector",
    "pixels": "--obs pixels",
    "blank": "--obs pixels --set blank=true",
    "hard": "--obs vector --config hard",
    "pixels-best": "--config pixels-best",
}
GAMES = dict.fromkeys(TASKS, 1000) | {"Blackjack-v1": 10_000}


def whole_run(algo: str, task: str, seed: str, device: str) -> dict[str, Any]:
    folder = Path("runs/scores", device, task, f"{algo}-seed{seed}")
    record = folder / "timed.json"
    if not record.exists():
        shutil.rmtree(folder, ignore_errors=True)  # a run that was cut short has no wall time
        command = [sys.executable, "-m", "runners", "train", "--algo", algo, "--seed", seed]
        command += [*TASKS.get(task, f"--env {task}").split(), "--device", device]
        command += ["--out", str(folder), "--set", f"final_games={GAMES.get(task, 100)}"]
        began = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True)
        wall = {"wall": time.perf_counter() - began}
        record.write_text(json.dumps(RunFolder(folder).read_summary() | wall))
    return json.loads(record.read_text())


def with_interval(scores: list[dict[str, float]]) -> str:
    """Over seeds; or for a single seed, over its games."""
    means = torch.tensor([each["mean"] for each in scores])
    found = interval(means) if len(scores) > 1 else scores[0]
    style = ".2f" if abs(found["mean"]) < 5 else ".0f"
    return f"**{found['mean']:{style}}** ± {found['high'] - found['mean']:{style}}"


def print_rows(algos: str, task: str, seeds: str, device: str) -> None:
    for algo in algos.split(","):
        runs = [whole_run(algo, task, seed, device) for seed in seeds.split(",")]
        scores = [run["evaluation"].get("lifetime", run["evaluation"]["return"]) for run in runs]
        threads = max(run["hardware"]["threads"] for run in runs)
        timed = [run for run in runs if run["hardware"]["threads"] == threads]
        row(
            f"`{algo}`",
            task,
            with_interval(scores),
            ", ".join(f"{each['mean']:.1f}" for each in scores),
            f"{runs[0]['steps'] / 1e6:.2g}M",
            threads,
            *(f"{max(run[clock] for run in timed):.0f}" for clock in ("seconds", "wall")),
        )


if __name__ == "__main__":
    zoo = ",".join(suited_to("discrete"))
    table = [
        f"{zoo}:vector:10,11,12",
        "a2c:pixels:10,11,12",
        f"{zoo.removeprefix('a2c,')}:pixels:10",
    ]
    table += ["a2c:pixels-best:10,11,12", "a2c:blank:10", "a2c:hard:10"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("requests", nargs="*", default=table)
    asked = parser.parse_args()
    print_machine(asked.device)
    heading("Algorithm", "Task", "Mean", "Each seed", "Steps", "Threads", "Training, s", "Wall, s")
    for request in asked.requests:
        print_rows(*request.split(":"), asked.device)
