"""The game and the two rasterisers on their own, and how long the commands take to start.

python benchmarks/simulator.py
"""

import itertools
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import runners  # noqa: F401 (first, for the commands' OpenMP setting)

# isort: split
import numba
import numpy as np
from timing import heading, print_machine, rate, row, spread

from spacewar.env import Spacewar
from spacewar.kernels.state import HEURISTICS
from spacewar.seats import Seat, View

ROUNDS, SECONDS = 5, 0.3


def game_rate(games: int, threads: int) -> list[float]:
    """One tick a decision, four heuristics, random actions and the 51-value vector."""
    numba.set_num_threads(threads)
    env = Spacewar(games, [Seat(repeat=1), *HEURISTICS])
    env.reset()
    actions = itertools.cycle(np.random.default_rng(0).integers(12, size=(97, games)))

    def step() -> None:
        env.step({0: next(actions)})

    for _ in range(min(200, 2**21 // games)):
        step()
    return [rate(step, games, SECONDS) for _ in range(ROUNDS)]


def frame_rate(renderer: str, games: int, view: View) -> list[float]:
    """From the game's state to stacked frames, 30 s into games of random play."""
    seat = Seat(obs="pixels", view=view, autopilot="random", repeat=100)
    with Spacewar(games, [seat, *HEURISTICS], renderer=renderer) as env:
        env.reset()
        for _ in range(3):
            env.step({})
        return [rate(env.screens[0].refresh, games, SECONDS) for _ in range(ROUNDS)]


def seconds_to_run(*arguments: str) -> list[float]:
    times = []
    for _ in range(1 + 3):  # the first warms the caches
        with tempfile.TemporaryDirectory() as folder:
            command = [Path(sys.executable).with_name("spacewar-train"), *arguments]
            began = time.perf_counter()
            subprocess.run(command, cwd=folder, check=True, capture_output=True)
            times.append(time.perf_counter() - began)
    return times[1:]


if __name__ == "__main__":
    print_machine()
    heading("Games", "Steps/s, 1 thread", "Steps/s, 2 threads", "Ratio")
    for games in (1, 64, 4096, 65_536):
        one, two = game_rate(games, 1), game_rate(games, 2)
        row(f"{games:,}", spread(one), spread(two), f"{np.median(two) / np.median(one):.2f}")

    heading("Frames", "View", "OpenGL, frames/s", "Kernel, frames/s")
    for games, options in [
        *((games, {}) for games in (1, 64, 256, 4096)),
        *((256, options) for options in ({"size": 128}, {"colour": "rgb"}, {"camera": "arena"})),
    ]:
        rates = [spread(frame_rate(name, games, View(**options))) for name in ("gl", "kernel")]
        row(f"{games:,}", ", ".join(f"{k} {v}" for k, v in options.items()) or "default", *rates)

    heading("Command", "Seconds")
    row("`--help`", spread(seconds_to_run("--help"), ".2f"))
    one_cycle = ("--steps", "1", "--set", "eval_games=0", "final_games=0")
    row("Start, one cycle from pixels, save and exit", spread(seconds_to_run(*one_cycle), ".2f"))
