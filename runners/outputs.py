"""The console, and files: none is ever half written, and none of the user's is replaced."""

import hashlib
import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from rich.console import Console

from runners.errors import RunError, UsageError


def plain_console(**options: Any) -> Console:
    """Prints text as it is: a path may hold brackets or colons."""
    return Console(markup=False, emoji=False, highlight=False, soft_wrap=True, **options)


@contextmanager
def replacing(path: Path, *, durable: bool = False) -> Iterator[Path]:
    """Where to write. The file gets its name only once it is whole."""
    partial = path.with_name(f"{path.name}.partial")
    try:
        yield partial
        if durable:
            with partial.open("rb+") as file:
                os.fsync(file.fileno())
        partial.replace(path)
    except (OSError, RuntimeError) as error:
        cause = error if isinstance(error, OSError) else error.__context__  # as torch.save wraps it
        if not isinstance(cause, OSError):
            raise
        raise RunError(f"cannot write {path}: {cause}") from error
    finally:
        partial.unlink(missing_ok=True)


def write(path: Path, content: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content)


def unused(out: str | Path) -> Path:
    path = Path(out).expanduser()
    if path.exists():
        raise UsageError(f"{path} exists already; remove it or give another --out")
    return path


@contextmanager
def new_file(out: str | Path) -> Iterator[Path]:
    path = unused(out)
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as partial:
        yield partial


def renew(path: Path, save: Callable[[Path], object]) -> Path:
    """Make a file again. If the one there is not as we left it, ours goes beside it."""
    ledger = path.with_name(".written")
    ours = set(ledger.read_text().split()) if ledger.exists() else set()
    fresh = path.with_name(f".new-{path.name}")
    try:
        save(fresh)
        ours.add(_digest(fresh))
        names = (path.with_stem(f"{path.stem}-{n}") if n > 1 else path for n in count(1))
        free = next(name for name in names if not name.exists() or _digest(name) in ours)
        write(ledger, "\n".join(sorted(ours)).encode())
        fresh.replace(free)
    finally:
        fresh.unlink(missing_ok=True)
    if free != path:
        logging.getLogger(__name__).warning("Kept your %s, and wrote %s", path, free.name)
    return free


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()[:16]
