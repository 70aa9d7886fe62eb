"""What makes two runs the same experiment: their settings, and the contents of what those name."""

import hashlib
import inspect
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from runners.config.files import as_table
from runners.config.schema import BOOKKEEPING, Config
from runners.config.values import Flat, flatten
from runners.runs import formats, plugins, sources
from runners.tasks import player_names
from runners.tasks.registry import kind_of

MAY_CHANGE = {"steps", *BOOKKEEPING}
_ROOT = Path(__file__).parents[2]
_SHARED_CODE = (
    *("algos/contracts.py", "algos/parts/*.py", "algos/fused/*.py"),
    *("runners/training/trainer.py", "runners/training/collector.py"),
)


def experiment(settings: Config | Mapping[str, Any]) -> Flat:
    """The settings that decide what is learned, with a hash beside each file's name.

    This executes nothing.
    """
    flat = flatten(as_table(settings) if isinstance(settings, Config) else settings)
    return {key: _content(key, value) for key, value in flat.items() if key not in MAY_CHANGE}


def _content(key: str, value: Any) -> Any:
    if key == "opponents" and isinstance(value, list):
        return [_opponent(str(name)) for name in value]
    if key == "init_from" and Path(str(value)).is_file():
        return f"{Path(value).parent.name} {_weights_digest(Path(value))}"
    if key in plugins.KINDS and plugins.is_file(str(value)) and Path(value).is_file():
        return f"{Path(value).name} {sources.version(Path(value))}"
    return value


def _opponent(name: str) -> str:
    if name in player_names.BUILT_IN or not player_names.weights(name).is_file():
        return name
    return f"{player_names.label(name)} {_weights_digest(player_names.weights(name))}"


def _weights_digest(file: Path) -> str:
    policy = formats.read(file, lazily=True)["policy"]
    tensors = (each for each in policy.values() if torch.is_tensor(each))
    weights = b"".join(each.flatten().view(torch.uint8).numpy().tobytes() for each in tensors)
    return sources.digest(weights)[:8]


def difference(one: Flat, other: Flat) -> str | None:
    """The first setting in which they differ."""
    return next((key for key in one | other if one.get(key) != other.get(key)), None)


def code(config: Config) -> str:
    """A hash of the code that learns: the algorithm's classes, what they share, and the envs.

    Plug-ins are hashed among the settings. Shipped opponents change with releases, as code does.
    """
    patterns = *_SHARED_CODE, *kind_of(config.env).code
    files = [file for pattern in patterns for file in sorted(_ROOT.glob(pattern))]
    for kind in plugins.algorithm(config.algo).__mro__:
        is_kept = plugins.is_file(config.algo) and not sources.is_installed(inspect.getmodule(kind))
        if not (is_kept or kind.__module__.startswith(("torch.", "builtins"))):
            files.append(Path(inspect.getfile(kind)))
    shipped = sorted(set(player_names.opponents_in(config)) & set(player_names.SHIPPED))
    files += map(player_names.weights, shipped)
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:8]


def this_release(config: Config) -> dict[str, Any]:
    folders = {"commit": _ROOT if (_ROOT / ".git").exists() else None, "working_commit": Path()}
    commits = {key: found for key, path in folders.items() if path and (found := _commit(path))}
    return {"version": version("spacewar-rl"), "code": code(config)} | commits


def _commit(folder: Path) -> str:
    with suppress(OSError, subprocess.CalledProcessError):
        command = ["git", "rev-parse", "--verify", "HEAD"]
        return subprocess.check_output(command, cwd=folder, stderr=subprocess.DEVNULL).decode()[:-1]
    return ""
