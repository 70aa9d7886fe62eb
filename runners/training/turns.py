"""Several runs in one process. They take turns, a cycle each, and share no random generator.

On a GPU each has its own stream, so its cycle goes on there while the others queue theirs.
"""

import random
import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
import torch

Result = TypeVar("Result")
_own = threading.local()


class _Turn:
    def __init__(self, waiting: "deque[_Turn]", gpu: bool) -> None:
        self._waiting, self._has_come = waiting, threading.Semaphore(0)
        self._stream = torch.cuda.Stream() if gpu else None
        self._generator: Any = torch.Generator("cuda") if gpu else None
        waiting.append(self)

    def run(self, call: Callable[[], Result]) -> Result:
        _own.turn = self
        self._wait()
        try:
            with torch.cuda.stream(self._stream):
                return call()
        finally:
            self.wake_next()

    def pass_on(self) -> None:
        if self._waiting:
            states = random.getstate(), np.random.get_state(), torch.get_rng_state()
            self._waiting.append(self)
            self.wake_next()
            self._wait()
            random.setstate(states[0])
            np.random.set_state(states[1])
            torch.set_rng_state(states[2])

    def wake_next(self) -> None:
        if self._waiting:
            self._waiting.popleft()._has_come.release()

    def _wait(self) -> None:
        self._has_come.acquire()
        if self._generator:  # swapped and not copied, since a graph keeps the one that it captured
            torch.cuda.default_generators[0].graphsafe_set_state(self._generator)


def pass_on() -> None:
    """Let each other run of this process have a turn."""
    if turn := getattr(_own, "turn", None):
        turn.pass_on()


def in_turns(calls: Sequence[Callable[[], Result]], gpu: bool) -> list[Result]:
    """Each has a thread, and only one thread runs at a time."""
    if len(calls) == 1:
        return [calls[0]()]
    waiting = deque[_Turn]()
    turns = [_Turn(waiting, gpu) for _ in calls]
    with ThreadPoolExecutor(len(calls)) as threads:
        results = threads.map(_Turn.run, turns, calls)
        turns[0].wake_next()
        return list(results)
