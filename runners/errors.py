"""Errors that the user can put right. The command line prints each as one line."""

import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from importlib.util import find_spec
from pathlib import Path


class UsageError(ValueError):
    """A request that cannot work, found before anything is written."""


class CannotOpen(UsageError):
    """An env raised an error as it was made."""


class RunError(RuntimeError):
    """A run that had to stop. Its last checkpoint is whole."""


class WorkerDied(RunError):
    """A process that holds envs has ended."""


@contextmanager
def as_usage_errors() -> Iterator[None]:
    """The game and the algorithms refuse settings with `ValueError`, knowing nothing of us."""
    try:
        yield
    except ValueError as error:
        raise UsageError(str(error)) from error


def one_line(error: BaseException) -> str:
    """An error from the user's own code, with where it was raised."""
    if isinstance(error, UsageError | RunError):
        return str(error)
    place = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {error} ({Path(place.filename).name}, line {place.lineno})"


def require(module: str, extra: str, purpose: str) -> None:
    if find_spec(module) is None:
        raise UsageError(f'{purpose} needs the {extra} extra: pip install "spacewar-rl[{extra}]"')


def canonical(name: str) -> str:
    return name.strip().lower().replace("-", "_")


def choose(what: str, name: str, choices: Iterable[str], otherwise: str = "") -> str:
    """The choice that `name` means, ignoring case and `-` against `_`."""
    by_canonical = {canonical(choice): choice for choice in choices}
    if canonical(name) in by_canonical:
        return by_canonical[canonical(name)]
    nearest = get_close_matches(canonical(name), by_canonical, n=1)
    hint = f" (did you mean {by_canonical[nearest[0]]!r}?)" if nearest else ""
    listed = ", ".join(by_canonical.values()) + (f", or {otherwise}" if otherwise else "")
    raise UsageError(f"unknown {what} {name!r}{hint}; choose from {listed}")
