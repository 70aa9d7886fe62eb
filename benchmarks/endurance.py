"""Long runs, which fail if anything drifts.

python benchmarks/endurance.py game [STEPS]        a billion steps by default
python benchmarks/endurance.py training [MINUTES]  30 minutes from pixels by default
"""

import os
import subprocess
import sys
import time
from pathlib import Path

from timing import heading, print_machine, row

# isort: split
import numba
import numpy as np
import psutil

from runners.runs.folder import RunFolder
from spacewar.env import Spacewar
from spacewar.rules import Rules
from spacewar.seats import Seat

GAMES, MOST_OVERLAP = 512, 1e-3  # metres; float32 resolves 4e-6 at the arena's edge
MOST_GROWTH = 0.02
FILLED_BY = 1 / 6  # of the run; replay is full long before


@numba.njit(error_model="numpy")
def inspect(
    ships: np.ndarray, obstacles: np.ndarray, bullets: np.ndarray, width: float, height: float
) -> tuple[int, float]:
    """How many living bodies are outside or not finite, and the deepest overlap of solid ones."""
    astray, deepest = 0, 0.0
    for game in range(len(ships)):
        astray += _astray(ships[game], width, height) + _astray(obstacles[game], width, height)
        astray += _astray(bullets[game], width, height)
        for at, ship in enumerate(ships[game]):
            deepest = max(deepest, _overlap(ship, ships[game, :at], width, height))
            deepest = max(deepest, _overlap(ship, obstacles[game], width, height))
        for at, obstacle in enumerate(obstacles[game]):
            deepest = max(deepest, _overlap(obstacle, obstacles[game, :at], width, height))
    return astray, deepest


@numba.njit(inline="always")
def _astray(bodies: np.ndarray, width: float, height: float) -> int:
    count = 0
    for body in bodies:
        inside = abs(body.position.real) <= width / 2 and abs(body.position.imag) <= height / 2
        count += body.alive and not (inside and np.isfinite(body.velocity))
    return count


@numba.njit(inline="always")
def _overlap(body: np.void, others: np.ndarray, width: float, height: float) -> float:
    deepest = 0.0
    for other in others if body.alive else others[:0]:
        way, reach = other.position - body.position, body.radius + other.radius
        x, y = min(abs(way.real), width - abs(way.real)), min(abs(way.imag), height - abs(way.imag))
        if x * x + y * y < reach * reach and other.alive:
            deepest = max(deepest, reach - np.sqrt(x * x + y * y))
    return deepest


def game(steps: float = 1e9) -> bool:
    """Random actions against the four heuristics. Every body is inspected after every step."""
    rules, draws = Rules(), np.random.default_rng(0)
    env = Spacewar(GAMES, [Seat(repeat=1), "random", "do-nothing", "hide", "seek"], rules)
    step, world = env.reset(0)[0], env.world
    rounds, faults, deepest = -int(-steps // GAMES), 0, 0.0
    for _ in range(rounds):
        env.step({0: draws.integers(12, size=GAMES)})
        astray, overlap = inspect(
            world.ships, world.obstacles, world.bullets, rules.width, rules.height
        )
        faults += astray + (not np.isfinite(step.observation["vector"].sum() + step.reward.sum()))
        deepest = max(deepest, overlap)
    heading("Steps", "Games", "Escaped or not finite", "Deepest overlap, m")
    row(f"{rounds * GAMES:,}", f"{world.games['started'].sum():,}", faults, f"{deepest:.1e}")
    return faults == 0 and deepest < MOST_OVERLAP


def training(minutes: float = 30) -> bool:
    """`ddqn` from pixels, watched from outside. It saves and evaluates as often as its preset."""
    folder = RunFolder(Path("runs", f"endurance-{os.getpid()}"))
    flags = [
        "--algo",
        "ddqn",
        "--steps",
        "20M",
        "--minutes",
        str(minutes),
        "--out",
        str(folder.path),
    ]
    often = ["--set", "checkpoint_every=320k", "checkpoint_share=0.02", "eval_every=640k"]
    process = psutil.Popen(
        [sys.executable, "-m", "runners", "train", *flags, *often], stderr=subprocess.DEVNULL
    )
    sizes, saving = [], []
    while process.poll() is None:
        sizes.append(process.memory_info().rss / 1e9)
        saving.append((folder.path / "checkpoint.pt.partial").exists())
        time.sleep(0.1)
    medians = [np.median(part) for part in np.array_split(sizes, round(1 / FILLED_BY))]
    heading("Steps", "GB in each sixth of the run", "Peak GB", "Checkpoints", "Time in saving")
    row(
        f"{folder.read_summary()['steps']:,}",
        ", ".join(f"{each:.3f}" for each in medians),
        f"{max(sizes):.3f}",
        np.sum(np.diff(np.array(saving, int)) == 1),
        f"{np.mean(saving):.1%}",
    )
    return process.returncode == 0 and medians[-1] < medians[1] * (1 + MOST_GROWTH)


if __name__ == "__main__":
    print_machine()
    name, *size = sys.argv[1:]
    sys.exit(0 if {"game": game, "training": training}[name](*map(float, size)) else "FAILED")
