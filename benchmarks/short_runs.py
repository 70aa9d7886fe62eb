"""A sweep of ten runs that train for about five seconds each: its wall time over their training.

python benchmarks/short_runs.py [FLAG ...]      such as --together 5, or --device cuda
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from timing import heading, print_machine, row

from runners import hardware

SWEEP = "-m runners sweep --algo a2c --obs vector --seeds 0-9 --steps 300k --set threads=1"
SCORING = {
    "None": "eval_games=0 final_games=0 clips=false",
    "At the end": "eval_games=0 clips=false",
    "The default": "",
}

if __name__ == "__main__":
    print_machine()
    heading("Scoring", "Workers", "Training, s", "Wall, s", "Ratio")
    for name, workers in [("None", 1), *((name, min(hardware.cpus(), 10)) for name in SCORING)]:
        with tempfile.TemporaryDirectory() as out:
            flags = f"{SWEEP} {SCORING[name]} --workers {workers}".split()
            began = time.perf_counter()
            command = [sys.executable, *flags, "--out", out, *sys.argv[1:]]
            subprocess.run(command, check=True, capture_output=True)
            wall = time.perf_counter() - began
            summaries = [json.loads(file.read_bytes()) for file in Path(out).glob("*/summary.json")]
        training = sum(each["seconds"] for each in summaries) / workers
        row(name, workers, f"{training:.1f}", f"{wall:.1f}", f"{wall / training:.2f}")
