"""The user's own algorithm, backbone, reward or env, by name or from a file."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from algos import Algorithm, registry
from algos.parts.encoders import ENCODERS
from runners.errors import UsageError, as_usage_errors, canonical, choose
from runners.runs import pickling, sources

KINDS = ("algo", "backbone", "reward", "env")


def is_file(name: str) -> bool:
    return name.lower().endswith(".py")


def resolve_name(kind: str, name: str) -> str:
    """The proper spelling of a built-in name, or a file's absolute path."""
    if is_file(name):
        return str(Path(os.path.expanduser(name)).absolute())  # noqa: PTH111 (takes any text)
    return choose(kind, name, registry.available() if kind == "algo" else ENCODERS, "a .py file")


def algorithm(name: str) -> type[Algorithm]:
    with as_usage_errors():
        return registry.defined_in(sources.load(name)) if is_file(name) else registry.load(name)


def encoder(name: str) -> Callable[..., Any]:
    return function_in(name, "backbone") if is_file(name) else ENCODERS[name]


def function_in(path: str, name: str) -> Callable[..., Any]:
    function: Callable[..., Any] | None = getattr(sources.load(path), name, None)
    if not callable(function):
        raise UsageError(f"{path} must define a function named `{name}`")
    return function


def as_named(settings: Mapping[str, Any]) -> dict[str, Any]:
    """A class or a function becomes a file, which a run can keep."""

    def named(kind: str, value: Any) -> Any:
        if kind == "algo" and isinstance(value, type) and issubclass(value, Algorithm):
            return registry.name_of(value) or pickling.file_for_class(value)
        return pickling.file_for_env(value) if kind == "env" and callable(value) else value

    return {key: named(canonical(key), value) for key, value in settings.items()}
