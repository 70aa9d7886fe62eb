"""The executor for this machine."""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path
from queue import SimpleQueue
from threading import Thread
from typing import Any

import torch

from runners import hardware
from runners.sweeps.executors import Outcome, attempt, environment


class Local:
    """Runs at most `workers` jobs at once; by default, as many as the cores or cards allow."""

    shares_disk = True

    def __init__(self, workers: int | None) -> None:
        self.cpus = self.most_threads = hardware.cpus()
        self._workers = workers
        self._running: dict[int, tuple[subprocess.Popen[bytes], int]] = {}
        self._mail = tempfile.TemporaryDirectory(prefix="spacewar-")

    def map(
        self, function: Callable[[Any], Any], jobs: Iterable[Any], threads: int, gpu: bool
    ) -> Iterator[Outcome]:
        cards = _cards() if gpu else []
        slots = self._workers or len(cards) or max(self.cpus // threads, 1)
        waiting, ended = enumerate(jobs), SimpleQueue[int]()

        def start(slot: int) -> None:
            for index, job in islice(waiting, 1):
                letter = Path(self._mail.name, str(index))
                letter.write_bytes(pickle.dumps(sys.path) + pickle.dumps((function, index, job)))
                card = {"CUDA_VISIBLE_DEVICES": cards[slot % len(cards)]} if cards else {}
                # Its own session, so that Ctrl-C reaches it once, by way of `close`.
                process = subprocess.Popen(
                    [sys.executable, "-P", "-m", __name__, letter],
                    env=os.environ | environment(threads) | card,
                    stdin=subprocess.PIPE,
                    start_new_session=True,
                )
                self._running[slot] = process, index
                Thread(target=_report_end, args=(process, slot, ended), daemon=True).start()

        for slot in range(slots):
            start(slot)
        while self._running:
            process, index = self._running.pop(slot := ended.get())
            process.communicate()
            start(slot)
            if process.returncode:
                yield Outcome(index, error=f"its process ended with status {process.returncode}")
            else:
                yield pickle.loads(Path(self._mail.name, str(index)).read_bytes())

    def close(self) -> None:
        for process, _ in self._running.values():
            process.stdin.close()  # type: ignore[union-attr]
        for process, _ in self._running.values():
            process.wait()
        self._mail.cleanup()


def _report_end(process: subprocess.Popen[bytes], slot: int, ended: SimpleQueue[int]) -> None:
    process.wait()
    ended.put(slot)


def _cards() -> list[str]:
    count, visible = torch.cuda.device_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
    return visible.split(",")[:count] if visible else [str(card) for card in range(count)]


def _work(letter: Path) -> None:
    def stop_with_the_parent() -> None:
        os.read(0, 1)  # returns when the parent closes this pipe, or dies
        os.kill(os.getpid(), signal.SIGTERM)

    Thread(target=stop_with_the_parent, daemon=True).start()
    with letter.open("rb") as file:
        sys.path[:] = pickle.load(file)
        call = pickle.load(file)
    letter.write_bytes(pickle.dumps(attempt(*call)))


if __name__ == "__main__":
    _work(Path(sys.argv[1]))
