"""The user's own algorithm, backbone or reward, by name or from a file."""

import hashlib
import os
import sys
import traceback
from collections.abc import Callable
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

from algos import Algorithm, registry
from algos.parts.encoders import ENCODERS
from runners.errors import UsageError, as_usage_errors, choose
from spacewar.rewards import REWARDS

KINDS = ("algo", "backbone", "reward")
MODULE_PREFIX = "spacewar_plugin_"


def is_file(name: str) -> bool:
    return name.lower().endswith(".py")


def resolve_name(kind: str, name: str) -> str:
    """The proper spelling of a built-in name, or a file's absolute path."""
    if is_file(name):
        return str(Path(os.path.expanduser(name)).absolute())  # noqa: PTH111 (takes any text)
    names = registry.available() if kind == "algo" else ENCODERS if kind == "backbone" else REWARDS
    return choose(kind, name, names, "a .py file")


def algorithm(name: str) -> type[Algorithm]:
    with as_usage_errors():
        return registry.defined_in(_load(name)) if is_file(name) else registry.load(name)


def encoder(name: str) -> Callable[..., Any]:
    return _function(name, "backbone") if is_file(name) else ENCODERS[name]


def reward(name: str) -> Any:
    return _function(name, "reward") if is_file(name) else REWARDS[name]


def digest(source: bytes) -> str:
    return hashlib.sha256(source).hexdigest()[:16]


def _function(path: str, name: str) -> Callable[..., Any]:
    function: Callable[..., Any] | None = getattr(_load(path), name, None)
    if not callable(function):
        raise UsageError(f"{path} must define a function named `{name}`")
    return function


def _load(path: str) -> ModuleType:
    """Run a file once for each content, under a name that can clash with no other module."""
    if not Path(path).is_file():
        raise UsageError(f"there is no file {path}")
    source = Path(path).read_bytes()
    name = MODULE_PREFIX + digest(source)
    if name not in sys.modules:
        spec: Any = spec_from_file_location(name, path)
        module = sys.modules[name] = module_from_spec(spec)
        try:
            exec(compile(source, path, "exec"), vars(module))  # leaves no __pycache__ beside it
        except Exception as error:
            del sys.modules[name]
            frames = traceback.extract_tb(error.__traceback__)
            line = "".join([f", line {f.lineno}" for f in frames if f.filename == path][-1:])
            raise UsageError(f"{path}{line}: {type(error).__name__}: {error}") from error
    return sys.modules[name]
