"""The tests that need a GPU, and every GPU timing, into one file within eight minutes.

    python benchmarks/gpu.py [gpu-results.md]

Each part is a process with a time limit, so one that fails or hangs costs only its own results.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).parents[1]
SECONDS = 470


def parts(scratch: str) -> dict[str, tuple[int, list[str]]]:
    """Each one's time limit and arguments to Python."""
    timings = [str(ROOT / "benchmarks/interfaces.py"), "--device", "cuda"]
    train = ["-m", "runners", "train", "--device", "cuda", "--minutes", "0.5"]

    def learning(obs: str) -> tuple[int, list[str]]:
        return 60, [*train, "--obs", obs, "--out", f"{scratch}/{obs}", "--set", "final_games=1000"]

    return {
        "Tests": (
            200,
            ["-m", "pytest", "-q", "-m", "gpu", "--numprocesses=4", str(ROOT / "tests")],
        ),
        "The game and drawing": (60, [*timings, "game", "drawing"]),
        "A2C from vectors": learning("vector"),
        "A2C from pixels": learning("pixels"),
        "Training": (120, [*timings, "training"]),
        "Evaluation and checkpoints": (60, [*timings, "evaluation", "checkpoints"]),
    }


def main(results: Path) -> bool:
    deadline, passed = time.monotonic() + SECONDS, True
    with results.open("w", buffering=1) as file, tempfile.TemporaryDirectory() as scratch:
        for title, (limit, arguments) in parts(scratch).items():
            print(title, flush=True)
            file.write(f"\n## {title}\n\n```\n")
            began = time.monotonic()
            try:
                status: int | str = subprocess.call(
                    [sys.executable, *arguments],
                    stdout=file,
                    stderr=file,
                    timeout=max(min(limit, deadline - began), 0),
                )
            except subprocess.TimeoutExpired:
                status = "out of time"
            file.write(f"```\n\nExit status: {status}, after {time.monotonic() - began:.0f} s.\n")
            passed &= status == 0
    return passed


if __name__ == "__main__":
    import torch

    if not torch.cuda.is_available():
        sys.exit("torch finds no GPU here")
    sys.exit(not main(Path(sys.argv[1] if sys.argv[1:] else "gpu-results.md")))
