"""From the values of each varied setting to the named points of a sweep."""

import hashlib
import itertools
import math
import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from runners.config.files import ConfigFile, ConfigSource, read
from runners.config.values import Flat, flatten, typed
from runners.errors import UsageError, canonical
from runners.runs import plugins, trust

MOST_RUNS = 10_000
_UNSAFE = re.compile(r"[^\w.,=+-]")
_LONGEST_NAME = 200  # bytes; file systems allow 255


def plan(
    grid: Mapping[str, Any], settings: Mapping[str, Any], config: ConfigSource
) -> tuple[Flat, Flat, ConfigFile]:
    """The values of each varied setting, the fixed settings, and the config without its grid."""
    grid, fixed = flatten(grid), plugins.as_named(flatten(settings))
    if both := grid.keys() - without(grid, fixed).keys():
        raise UsageError(f"{min(both)} is both varied and set; leave one out")
    shared, table = split_off_grid(read(config or ConfigFile()))
    if shared.run:
        entries = [(key, each) for key, values in axes_of(table).items() for each in values]
        trust.admit(entries, shared.run)
    seed = {k: v for k, v in (shared.settings | fixed).items() if canonical(k) == "seed"}
    axes = axes_of(seed, without(table, fixed), grid)
    algos = [Path(str(algo)).stem for algo in axes.get("algo", ())]
    return axes, fixed, replace(shared, plugins=(*shared.plugins, *algos))


def split_off_grid(file: ConfigFile) -> tuple[ConfigFile, Flat]:
    """A config without its `[grid]` table, and that table."""
    inside = {key: value for key, value in file.settings.items() if canonical(key)[:5] == "grid."}
    rest = {key: value for key, value in file.settings.items() if key not in inside}
    return replace(file, settings=rest), {key[5:]: value for key, value in inside.items()}


def without(grid: Mapping[str, Any], keys: Collection[str]) -> Flat:
    """The axes that none of these settings stands for, with or without its table's name."""

    def is_same(one: str, other: str) -> bool:
        short, long = sorted([_key(one), _key(other)], key=len)
        return short == long or (long.endswith(f".{short}") and long != "rules.width")

    return {axis: each for axis, each in grid.items() if not any(is_same(axis, k) for k in keys)}


def _key(written: str) -> str:
    return "seed" if canonical(written) == "seeds" else canonical(written)


def axes_of(*grids: Mapping[str, Any]) -> Flat:
    """Later grids win."""
    axes: Flat = {"seed": [0]}
    for written, values in itertools.chain(*(flatten(grid).items() for grid in grids)):
        key = written if _key(written).startswith("options.") else _key(written)
        axes = without(axes, [key]) | {key: _values(written, values)}
    return axes


def points(*grids: Mapping[str, Any]) -> dict[str, Flat]:
    """Every combination, by a folder name that depends on it alone."""
    axes = axes_of(*grids)
    if (count := math.prod(map(len, axes.values()))) > MOST_RUNS:
        raise UsageError(f"this sweep has {count:,} runs; at most {MOST_RUNS:,} are allowed")
    keys = sorted(axes, key=lambda key: (key == "seed", key != "algo", key != "obs", key))
    combinations = itertools.product(*(axes[key] for key in keys))
    every = [dict(zip(keys, values, strict=True)) for values in combinations]
    named: dict[str, Flat] = {}
    for point in every:
        if named.setdefault(name := _name(point), point) is not point:
            raise UsageError(f"two runs of this sweep would both be {name}")
    return named


def _values(written: str, values: Any) -> Any:
    key = _key(written)
    if isinstance(values, str):
        if key == "seed" and (ends := re.fullmatch(r"\s*(\d{1,18})-(\d{1,18})\s*", values)):
            values = range(int(ends[1]), int(ends[2]) + 1)
        else:
            values = [typed(written, value.strip()) for value in values.split(",") if value.strip()]
    if not isinstance(values, list | tuple | range):
        values = [values]
    if not values:
        raise UsageError(f"the sweep has no values for {key}")
    return (
        values if isinstance(values, range) else [plugins.as_named({key: x})[key] for x in values]
    )


def _name(point: Flat) -> str:
    def part(key: str, value: Any) -> str:
        text = ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
        text = Path(text).stem if plugins.is_file(text) else text.lower()
        return {"algo": text, "obs": text, "seed": f"seed{text}"}.get(key, f"{key}={text}")

    name = "-".join(part(*entry) for entry in point.items())
    safe = _UNSAFE.sub("_", name).encode()[:_LONGEST_NAME].decode(errors="ignore")
    return name if safe == name else f"{safe}-{hashlib.sha256(name.encode()).hexdigest()[:6]}"
