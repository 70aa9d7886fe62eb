"""Whose code a run may execute: what this user has named themselves, or allowed by `--trust`.

The record is kept in the user's home, since whoever makes a run folder can write anything in it.
"""

import hashlib
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from contextvars import ContextVar
from functools import wraps
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeVar, cast

from runners.errors import UsageError, canonical
from runners.runs import plugins, sources
from runners.tasks.registry import OWN_MODULES

Function = TypeVar("Function", bound=Callable[..., Any])
_granted = ContextVar("granted", default=False)
_unrecorded: set[Path] = set()  # where the home cannot be written


def accepts_trust(function: Function) -> Function:
    """Adds the keyword `trust`, which holds for every run that the call opens."""

    @wraps(function)
    def call(*arguments: Any, trust: bool = False, **keywords: Any) -> Any:
        if not isinstance(trust, bool):
            raise UsageError(f"trust must be True or False, not {trust!r}")
        before = _granted.set(trust or _granted.get())
        try:
            return function(*arguments, **keywords)
        finally:
            _granted.reset(before)

    return cast(Function, call)


def vouch_for(settings: Iterable[tuple[str, Any]]) -> None:
    """For the code in settings that the user gave."""
    for mark in _marks(settings).values():
        try:
            mark.parent.mkdir(parents=True, exist_ok=True)
            mark.touch()
        except OSError:
            _unrecorded.add(mark)


def admit(settings: Iterable[tuple[str, Any]], run: Path) -> None:
    """Refuse a run's settings if they name code that the user has not vouched for."""
    if _granted.get():
        vouch_for(settings)
        return
    marks = _marks(settings).items()
    if unknown := [name for name, mark in marks if not (mark in _unrecorded or mark.exists())]:
        raise UsageError(
            f"{run} would execute {', '.join(unknown)}, which you have not run before; "
            "read that code, and add --trust to allow it"
        )


def _marks(settings: Iterable[tuple[str, Any]]) -> dict[str, Path]:
    """Any value that is a Python file counts, so that no spelling of a key slips past."""
    contents = {}
    for key, value in settings:
        text = str(value)
        if plugins.is_file(text):
            with suppress(OSError, ValueError):  # what cannot be read cannot be executed
                if files := sources.with_imports(Path(plugins.resolve_name("algo", text))):
                    contents[" with ".join([text, *list(files)[1:]])] = sources.joined(files)
        elif canonical(key) == "env" and (module := text.rpartition(":")[0]) not in (
            "",
            *OWN_MODULES,
        ):
            contents[f"the module {module}"] = f"{module} in {_home_of(module)}".encode()
    state = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state")
    folder = state / "spacewar-rl" / "trusted"
    return {name: folder / hashlib.sha256(each).hexdigest() for name, each in contents.items()}


def _home_of(module: str) -> str:
    """A module is known by its place, so that its author can go on editing it."""
    sources.look_in_working_folder(module)
    with suppress(ImportError, ValueError):
        if spec := find_spec(module.partition(".")[0]):  # for a top-level name, this runs nothing
            return str(spec.origin or list(spec.submodule_search_locations or ()))
    return "no place"
