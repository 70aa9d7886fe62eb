"""An executor calls one function on many jobs, each in a fresh process."""

import traceback
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

from runners.errors import RunError, UsageError


@dataclass(frozen=True)
class Outcome:
    index: int  # of the job
    result: Any = None
    error: str | None = None


class Executor(Protocol):
    shares_disk: bool
    cpus: int
    most_threads: int  # that one job can have

    def map(
        self, function: Callable[[Any], Any], jobs: Iterable[Any], threads: int, gpu: bool
    ) -> Iterator[Outcome]:
        """Outcomes as they come. `function` must be importable; `gpu` gives each job a card."""

    def close(self) -> None:
        """Stop whatever is still running."""


def attempt(function: Callable[[Any], Any], index: int, job: Any) -> Outcome:
    try:
        return Outcome(index, function(job))
    except (UsageError, RunError) as error:
        return Outcome(index, error=str(error))
    except Exception as error:
        traceback.print_exc()
        return Outcome(index, error=f"{type(error).__name__}: {error}")


def environment(threads: int) -> dict[str, str]:
    # A software OpenGL driver would start a thread for every core of the machine.
    return {"OMP_NUM_THREADS": str(threads), "LP_NUM_THREADS": str(threads if threads > 1 else 0)}
