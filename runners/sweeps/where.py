"""The flags that choose an executor."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import NamedTuple

from runners.config.values import at_least
from runners.errors import UsageError
from runners.stopping import caught_signals
from runners.sweeps.executors import Executor
from runners.sweeps.local import Local
from runners.sweeps.on_ray import OnRay

_MOST_TOGETHER = 32  # torch has this many streams


class Where(NamedTuple):
    workers: int | None
    together: int
    ray: str | None

    @classmethod
    def checked(cls, workers: int | str | None, together: int | str, ray: str | None) -> "Where":
        most = None if workers is None else at_least("workers", workers, 1)
        where = cls(most, at_least("together", together, 1, _MOST_TOGETHER), ray)
        if ray is not None and where.together > 1:
            raise UsageError("--together is for this machine, so leave out it or --ray")
        return where

    @contextmanager
    def executor(self) -> Iterator[Executor]:
        workers, together, ray = self
        opened = closing(Local(workers, together) if ray is None else OnRay(ray, workers))
        with caught_signals(first_interrupts=True), opened as executor:
            yield executor
