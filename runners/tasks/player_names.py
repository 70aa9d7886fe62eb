"""What a player's name stands for: a heuristic, a shipped policy, a run or its best weights."""

import os
from importlib import resources
from pathlib import Path

from runners.config.schema import Config
from runners.errors import canonical, choose
from spacewar.kernels.state import HEURISTICS

SELF, LAST, BEST = "self", "checkpoint.pt", "best.pt"
SCRIPTED = HEURISTICS
SHIPPED = ("ace-vector", "ace-pixels")
BUILT_IN = (*HEURISTICS, *SHIPPED, SELF)


def player(name: str) -> str:
    """The proper spelling of a built-in name, or an absolute path."""
    return _absolute(name) or choose("player", name, (*HEURISTICS, *SHIPPED), "a run folder")


def opponent(name: str) -> str:
    """Here a built-in name comes first, so that a stored config means the same everywhere."""
    path = None if _is_built_in(name) else _absolute(name)
    return path or choose("opponent", name, BUILT_IN, "a run folder")


def opponents_in(config: Config) -> tuple[str, ...]:
    return getattr(config, "opponents", ())


def is_run_within(folder: Path, name: str) -> bool:
    return not _is_built_in(name) and bool(_absolute(str(folder / os.path.expanduser(name))))  # noqa: PTH111


def locate(name: str) -> tuple[Path, bool]:
    """Its run folder, and whether the best weights are meant."""
    if name in SHIPPED:
        return Path(str(resources.files("configs") / "policies" / name)), False
    return (Path(name).parent, True) if Path(name).name == BEST else (Path(name), False)


def weights(name: str) -> Path:
    folder, is_best = locate(name)
    return folder / (BEST if is_best else LAST)


def weights_file(name: str) -> str:
    """Of a player, unless this is such a file already."""
    path = os.path.expanduser(name)  # noqa: PTH111
    if path.endswith(".pt") and os.path.isfile(path):  # noqa: PTH113
        return str(Path(path).absolute())
    return str(weights(_absolute(name) or choose("player", name, SHIPPED, "a run folder")))


def listed(text: str) -> list[str]:
    """The names in `a,b,c`, where a run's own name may have commas."""
    pieces, names = text.split(","), []
    while pieces:
        joined = [",".join(pieces[:end]).strip() for end in range(2, len(pieces) + 1)]
        taken = max((end for end, each in enumerate(joined, 2) if _absolute(each)), default=1)
        names.append(",".join(pieces[:taken]))
        pieces = pieces[taken:]
    return [
        name.strip(" '\"[]") if not _absolute(name) else name for name in names if name.strip(" []")
    ]


def label(name: str) -> str:
    folder, is_best = locate(name)
    return f"{folder.name}-best" if is_best else folder.name


def _is_built_in(name: str) -> bool:
    return canonical(name) in map(canonical, BUILT_IN)


def _absolute(name: str) -> str | None:
    # `os.path` takes any text, where `Path` raises for an unknown user or a long name.
    path = os.path.abspath(os.path.expanduser(name)) if "\0" not in name else ""  # noqa: PTH100, PTH111
    found = name.strip() and path and os.path.isfile(locate(path)[0] / "config.toml")  # noqa: PTH113
    return path if found else None
