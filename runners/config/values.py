"""Settings as people type them: loose keys, `2M`, `a,b,c`."""

import re
import tomllib
import typing
from collections.abc import Mapping
from decimal import Decimal
from typing import Any, Literal, TypeAlias

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from runners.errors import UsageError, canonical, choose

Flat: TypeAlias = dict[str, Any]  # by dotted key

_COUNT = re.compile(r"([+-]?\d{1,20}(?:\.\d{0,20})?(?:e[+-]?\d{1,2})?)([kmb]?)", re.IGNORECASE)
_SUFFIXES = {"": 1, "k": 10**3, "m": 10**6, "b": 10**9}


def flatten(tree: Mapping[str, Any], prefix: str = "") -> Flat:
    flat: Flat = {}
    for key, value in tree.items():
        if isinstance(value, Mapping):
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def nest(flat: Flat) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for key, value in flat.items():
        *tables, name = key.split(".")
        branch = tree
        for table in tables:
            branch = branch.setdefault(table, {})
        branch[name] = value
    return tree


def leaf_fields(model: type[BaseModel], prefix: str = "") -> dict[str, FieldInfo]:
    fields: dict[str, FieldInfo] = {}
    for name, field in model.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel):
            fields |= leaf_fields(field.annotation, f"{prefix}{name}.")
        else:
            fields[f"{prefix}{name}"] = field
    return fields


def full_key(key: str, fields: Mapping[str, FieldInfo]) -> str:
    """`gamma` means `learner.gamma`, so long as no other table has one."""
    exact = [known for known in fields if canonical(known) == canonical(key)]
    found = exact or [known for known in fields if canonical(known).endswith(f".{canonical(key)}")]
    # One that is unset by default, as a held-out rule is, gives way to its namesake.
    found = [known for known in found if fields[known].default is not None] or found
    if len(found) > 1 and f"network.{canonical(key)}" in found:
        return found[0]  # a learner's own comes before the network's, and that before the arena's
    if len(found) > 1:
        raise UsageError(f"setting {key!r} is ambiguous; choose from {', '.join(found)}")
    if found:
        return found[0]
    table = canonical(key).rpartition(".")[0]
    siblings = [known for known in fields if known.startswith(f"{table}.")]
    return choose("setting", key, siblings or [known.rpartition(".")[2] for known in fields])


def split_list(text: str) -> list[str]:
    """`a, b` or `["a", "b"]`."""
    bracketed = re.fullmatch(r"\s*\[([^\[\]]*)\]\s*", text)
    items = (bracketed[1] if bracketed else text).split(",")
    return [item.strip(" '\"") for item in items if item.strip()]


def interpret(key: str, value: Any, kind: Any) -> Any:
    """Turn typed text into the value that it means. Pydantic judges the result."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (tuple, list):
        if isinstance(value, str):
            value = split_list(value)
        if isinstance(value, tuple | list) and arguments:
            return [interpret(key, item, arguments[0]) for item in value]
    if origin is Literal and all(isinstance(argument, str) for argument in arguments):
        return choose(key, str(value), arguments)
    if kind in (int, float) and isinstance(value, bool):
        raise UsageError(f"{key} must be a number, not {value!r}")
    if kind is int and isinstance(value, str):
        match = _COUNT.fullmatch(value.strip().replace("_", ""))
        count = Decimal(match[1]) * _SUFFIXES[match[2].lower()] if match else None
        if count is None or count != int(count):
            raise UsageError(f"{key} must be a whole number such as 64, 2e6 or 2M, not {value!r}")
        return int(count)
    return value


def typed(key: str, text: str) -> Any:
    """An env's options have no declared types, so their text is read as TOML where it can be."""
    if not canonical(key).startswith("options."):
        return text
    try:
        value = tomllib.loads(f"value = {text.lower() if text in ('True', 'False') else text}")
    except tomllib.TOMLDecodeError:
        return text
    return value["value"] if isinstance(value["value"], str | int | float | list | dict) else text


def at_least(name: str, value: int | str, least: int, most: int = 2**63 - 1) -> int:
    number = interpret(name, value, int)
    if not isinstance(number, int) or number < least:
        raise UsageError(f"{name} must be a whole number from {least}, not {value!r}")
    if number > most:
        raise UsageError(f"{name} must be at most {most:,}, not {value!r}")
    return number


def above_zero(name: str, value: float | str) -> float:
    try:
        number = float(value)
    except ValueError:
        number = 0
    if not number > 0:
        raise UsageError(f"{name} must be a number above 0, not {value!r}")
    return number
