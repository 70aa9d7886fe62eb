"""Train with the default presets, one run at a time, and score each on 1,000 fresh games.

    python benchmarks/scores.py                          the whole table
    python benchmarks/scores.py a2c:pixels:0,1,2 a2c:blank:0

Runs are kept under runs/scores, and a finished one is not trained again. Minutes are the whole
command's, for the slowest seed. Other tasks: blank, hard, cartpole.
"""

import json
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from timing import heading, print_machine, row

from algos.registry import BUILT_IN

BIN = Path(sys.executable).parent
FLAGS = {
    "vector": ["--obs", "vector"],
    "pixels": ["--obs", "pixels"],
    "blank": ["--obs", "pixels", "--set", "blank=true"],
    "hard": ["--obs", "vector", "--config", "hard"],
    "cartpole": ["--env", "CartPole-v1"],
}


def score(algo: str, task: str, seed: str) -> dict[str, Any]:
    folder = Path("runs/scores", f"{algo}-{task}-{seed}")
    record = folder / "score.json"
    if not record.exists():
        flags = ["--algo", algo, *FLAGS[task], "--seed", seed, "--out", folder]
        began, peak = time.perf_counter(), 0
        with psutil.Popen([BIN / "spacewar-train", *flags], stdout=subprocess.DEVNULL) as run:
            while run.poll() is None:
                peak = max(peak, run.memory_info().rss)
                time.sleep(0.2)
        whole = {"minutes": (time.perf_counter() - began) / 60, "gigabytes": peak / 1e9}
        games = "100" if task == "cartpole" else "1000"
        result = subprocess.check_output(
            [BIN / "spacewar", "eval", folder, "--games", games, "--json"]
        )
        summary = json.loads((folder / "summary.json").read_text())
        record.write_text(json.dumps(summary | whole | json.loads(result)))
    return json.loads(record.read_text())


def print_row(algo: str, task: str, seeds: str) -> None:
    runs = [score(algo, task, seed) for seed in seeds.split(",")]
    scores = [run.get("lifetime", run["return"]) for run in runs]
    row(
        f"`{algo}`",
        task,
        f"**{np.mean([each['mean'] for each in scores]):.0f}**",
        ", ".join(f"{each['mean']:.0f} ± {each['high'] - each['mean']:.0f}" for each in scores),
        f"{runs[0]['steps'] / 1e6:.2g}M",
        runs[0]["hardware"]["threads"],
        f"{max(run['minutes'] for run in runs):.1f}",
        f"{np.mean([run['steps'] / run['seconds'] for run in runs]):,.0f}",
        f"{max(run['gigabytes'] for run in runs):.2f}",
    )


if __name__ == "__main__":
    print_machine()
    heading(
        "Algorithm",
        "Task",
        "Mean",
        "Each seed",
        "Steps",
        "Cores",
        "Minutes",
        "Decisions/s",
        "Peak GB",
    )
    everything = [f"{algo}:{task}" for task in ("vector:0,1,2", "pixels:0") for algo in BUILT_IN]
    for request in sys.argv[1:] or [*everything, "a2c:blank:0"]:
        print_row(*request.split(":"))
