"""Files that a command is asked to make."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from runners.errors import UsageError


def unused(out: str | Path) -> Path:
    path = Path(out).expanduser()
    if path.exists():
        raise UsageError(f"{path} exists already; remove it or give another --out")
    return path


@contextmanager
def new_file(out: str | Path) -> Iterator[Path]:
    """Where to write. The file gets its name only once it is whole."""
    path = unused(out)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{path.name}.partial")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
