"""All that needs a GPU, in order of worth, into one file within nine minutes.

    python benchmarks/gpu.py [--out gpu-results.md] [PART ...]
    python benchmarks/gpu.py --rehearse      the same commands on a CPU, at toy sizes

A part's commands run side by side under a time limit, so one that fails or hangs costs only its
own results.
"""

import argparse
import os
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import TextIO

ROOT = Path(__file__).parents[1]
SECONDS = 540
ZOO = "a2c-lstm ppo reinforce ddqn dueling c51 drqn iqn pqn sarsa olgarb"
PROFILED = ["obs=vector", "obs=pixels", "obs=vector algo=ddqn"]
CANDIDATES = [
    *(f"obs=vector {each}" for each in ("envs=32768", "envs=131072", "recompute=false", "compile")),
    *(f"obs=vector envs=32768 {each}" for each in ("tf32", "precision=bfloat16")),
    *(f"obs=pixels {each}" for each in ("envs=4096", "envs=16384", "steady=false", "compile")),
    "obs=pixels backbone=nature envs=4096",
]


def parts(scratch: str, rehearses: bool) -> dict[str, tuple[int, list[str]]]:
    """Each one's time limit, and its commands as arguments to Python."""
    device = f"--device {'cpu' if rehearses else 'cuda'}"
    toy = "envs=8 time_limit=1" if rehearses else ""
    games = 2 if rehearses else 1000

    def some(cases: list[str]) -> list[str]:
        return cases[:1] if rehearses else cases

    def train(algo: str, obs: str, steps: str = "--steps 64" * rehearses) -> str:
        flags = f"--algo {algo} --obs {obs} --seed 10 {steps} {device}"
        folder = tempfile.mkdtemp(dir=scratch)
        return f"-m runners train {flags} --out {folder} --set final_games={games} {toy}"

    def seeds(count: int) -> str:
        flags = f"--obs vector --seeds 0-{count - 1} --together {count} {device}"
        flags += " --steps 64" * rehearses
        folder = tempfile.mkdtemp(dir=scratch)
        return f"-m runners sweep {flags} --out {folder} --set eval_games=0 final_games=0 {toy}"

    def cycles(flags: str, candidates: list[str]) -> str:
        quoted = shlex.join(f"{each} {toy}" for each in some(candidates))
        return f"benchmarks/cycles.py {device} {flags} {quoted}"

    workers = "--collect-only --numprocesses=0" if rehearses else "--numprocesses=8"
    only_flags = "--help" * rehearses
    return {
        "compiling": (120, [train("a2c", obs, "--steps 1") for obs in some(["pixels", "vector"])]),
        "pixels": (90, [train("a2c", "pixels")]),
        "vector": (60, [train("a2c", "vector")]),
        "tests": (200, [f"-m pytest -q -m gpu {workers} --tb=short tests"]),
        "profile": (60, [cycles("--profile", PROFILED)]),
        "candidates": (120, [cycles("", CANDIDATES)]),
        "seeds": (90, [seeds(2 if rehearses else 16)]),
        "zoo": (200, [train(algo, "vector") for algo in some(ZOO.split())]),
        "peer": (90, [f"benchmarks/versus_sb3.py {device} a2c {only_flags}"]),
        "drawing": (60, [f"benchmarks/interfaces.py {device} game drawing {only_flags}"]),
    }


def run_part(commands: list[str], deadline: float, results: TextIO) -> bool:
    began, running, passed = time.monotonic(), [], True
    for command in commands:
        output = tempfile.TemporaryFile("w+")  # noqa: SIM115 (closed below)
        process = subprocess.Popen(
            [sys.executable, "-u", *shlex.split(command)],
            stdout=output,
            stderr=output,
            cwd=ROOT,
            process_group=0,
        )
        running.append((command, process, output))
    for command, process, output in running:
        try:
            status: int | str = process.wait(max(deadline - time.monotonic(), 0))
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            status = "out of time"
        with output:
            output.seek(0)
            results.write(f"\n```\n$ python {command}\n{output.read()}```\n")
        results.write(f"\nExit status: {status}, by {time.monotonic() - began:.0f} s.\n")
        passed &= status == 0
    return passed


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default="gpu-results.md")
    parser.add_argument("--rehearse", action="store_true")
    parser.add_argument("parts", nargs="*")
    asked = parser.parse_args()
    end, failed = time.monotonic() + SECONDS, []
    with asked.out.open("w", buffering=1) as results, tempfile.TemporaryDirectory() as scratch:
        known = parts(scratch, asked.rehearse)
        for name in asked.parts or known:
            print(name, flush=True)
            results.write(f"\n## {name}\n")
            limit, commands = known[name]
            if not run_part(commands, min(time.monotonic() + limit, end), results):
                failed.append(name)
    sys.exit(f"Failed: {', '.join(failed)}; see {asked.out}" if failed else 0)
