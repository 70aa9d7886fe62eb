"""The executor for this machine."""

import multiprocessing
import os
import pickle
import select
import signal
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import nullcontext, suppress
from functools import partial
from itertools import islice
from typing import Any

import cloudpickle
import torch
from numba.core.registry import cpu_target

from runners import hardware
from runners.errors import WorkerDied
from runners.stopping import caught_signals
from runners.sweeps.executors import Outcome, attempt, environment
from runners.tasks.registry import kinds
from runners.training.turns import in_turns
from runners.workers import Worker, close_all


class Local:
    """At most `workers` processes work at once; by default, as many as the cores or cards allow.

    Each has `together` jobs, which take turns.
    """

    shares_disk = True

    def __init__(self, workers: int | None, together: int = 1) -> None:
        self.cpus = self.most_threads = hardware.cpus()
        self._workers, self._together = workers, together
        self._slots: dict[int, Worker] = {}
        self._running: dict[Future[list[Outcome]], tuple[int, list[int]]] = {}

    def map(
        self, function: Callable[[Any], Any], jobs: Iterable[Any], threads: int, gpu: bool
    ) -> Iterator[Outcome]:
        cards = _cards() if gpu else []
        slots = self._workers or len(cards) or max(self.cpus // threads, 1)
        waiting, listeners = enumerate(jobs), ThreadPoolExecutor(slots)

        def start(slot: int) -> None:
            if group := dict(islice(waiting, self._together)):
                if slot not in self._slots:
                    card = {"CUDA_VISIBLE_DEVICES": cards[slot % len(cards)]} if cards else {}
                    self._slots[slot] = Worker("the job", _Slot, **environment(threads) | card)
                letters = {index: cloudpickle.dumps(job) for index, job in group.items()}
                self._slots[slot].send("run", cloudpickle.dumps(function), letters, bool(cards))
                self._running[listeners.submit(self._slots[slot].receive)] = slot, list(group)

        while True:
            # After each outcome has been taken, since a search chooses its next jobs by them.
            for slot in set(range(slots)) - {slot for slot, _ in self._running.values()}:
                start(slot)
            if not self._running:
                return self.close()
            ended = wait(self._running, return_when=FIRST_COMPLETED).done.pop()
            slot, indices = self._running.pop(ended)
            try:
                yield from ended.result()
            except WorkerDied as death:
                close_all([self._slots.pop(slot)])
                yield from (Outcome(index, error=str(death)) for index in indices)

    def close(self) -> None:
        workers, self._slots = list(self._slots.values()), {}
        for worker in workers:
            with suppress(BrokenPipeError):
                worker.process.stdin.close()
        wait(self._running)  # for as long as they take to save
        close_all(workers)


class _Slot:
    """Imports everything once, and forks for each job, so that no job sees another's leftovers.

    It never computes, so it has no thread pool, OpenGL or CUDA state that a fork would break.
    """

    def __init__(self) -> None:
        kinds()
        cpu_target.target_context.refresh()  # or each job would, on loading its first kernel

    def run(self, function: bytes, jobs: dict[int, bytes], gpu: bool) -> list[Outcome]:
        call, (receiving, sending) = pickle.loads(function), multiprocessing.Pipe(duplex=False)
        if not (child := os.fork()):
            try:
                calls = [partial(attempt, call, n, pickle.loads(job)) for n, job in jobs.items()]
                with caught_signals() if len(calls) > 1 else nullcontext():
                    sending.send(in_turns(calls, gpu))
            finally:
                sys.stdout.flush()
                os._exit(0)
        sending.close()
        if receiving not in select.select([receiving, sys.stdin], [], [])[0]:
            os.kill(child, signal.SIGTERM)  # our parent has closed that pipe, or has died
        with receiving, suppress(EOFError):
            outcomes: list[Outcome] = receiving.recv()
            os.waitpid(child, 0)
            return outcomes
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        return [Outcome(n, error=f"the job's process died with status {status}") for n in jobs]

    def close(self) -> None:
        pass


def _cards() -> list[str]:
    count, visible = torch.cuda.device_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
    return visible.split(",")[:count] if visible else [str(card) for card in range(count)]
