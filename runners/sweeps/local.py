"""The executor for this machine."""

import os
import signal
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from functools import partial
from itertools import islice
from threading import Thread
from typing import Any

import torch

from runners import hardware
from runners.errors import WorkerDied
from runners.sweeps.executors import Outcome, attempt, environment
from runners.workers import Worker, close_all


class Local:
    """Runs at most `workers` jobs at once; by default, as many as the cores or cards allow."""

    shares_disk = True

    def __init__(self, workers: int | None) -> None:
        self.cpus = self.most_threads = hardware.cpus()
        self._workers = workers
        self._running: dict[Future[Outcome], tuple[Worker, int, int]] = {}

    def map(
        self, function: Callable[[Any], Any], jobs: Iterable[Any], threads: int, gpu: bool
    ) -> Iterator[Outcome]:
        cards = _cards() if gpu else []
        slots = self._workers or len(cards) or max(self.cpus // threads, 1)
        waiting, listeners = enumerate(jobs), ThreadPoolExecutor(slots)

        def start(slot: int) -> None:
            for index, job in islice(waiting, 1):
                card = {"CUDA_VISIBLE_DEVICES": cards[slot % len(cards)]} if cards else {}
                make = partial(_Job, function, index, job)
                worker = Worker("the job", make, **environment(threads) | card)
                worker.send("run")
                self._running[listeners.submit(worker.receive)] = worker, slot, index

        while True:
            # After each outcome has been taken, since a search chooses its next jobs by them.
            for slot in set(range(slots)) - {slot for _, slot, _ in self._running.values()}:
                start(slot)
            if not self._running:
                return
            ended = wait(self._running, return_when=FIRST_COMPLETED).done.pop()
            worker, _, index = self._running.pop(ended)
            close_all([worker])
            try:
                yield ended.result()
            except WorkerDied as death:
                yield Outcome(index, error=str(death))

    def close(self) -> None:
        workers = [worker for worker, _, _ in self._running.values()]
        for worker in workers:
            worker.process.stdin.close()
        wait(self._running)  # for as long as they take to save
        close_all(workers)


class _Job:
    def __init__(self, *call: Any) -> None:
        self._call, self._is_done = call, False

    def run(self) -> Outcome:
        Thread(target=self._stop_with_the_parent, daemon=True).start()
        outcome = attempt(*self._call)
        self._is_done = True
        return outcome

    def _stop_with_the_parent(self) -> None:
        os.read(0, 1)  # returns when the parent closes this pipe, or dies
        if not self._is_done:
            os.kill(os.getpid(), signal.SIGTERM)

    def close(self) -> None:
        pass


def _cards() -> list[str]:
    count, visible = torch.cuda.device_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
    return visible.split(",")[:count] if visible else [str(card) for card in range(count)]
