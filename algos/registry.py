"""Algorithms by name: ours, and those that installed packages add."""

import os
import sys
from functools import lru_cache
from importlib.metadata import EntryPoint, EntryPoints, entry_points
from pathlib import Path
from types import ModuleType

from algos.algorithm import Algorithm
from algos.contracts import ActionKind

ENTRY_POINT_GROUP = "spacewar.algorithms"
FAMILIES = ("policy-gradient", "replay", "traces")
BUILT_IN = {
    "a2c": "algos.a2c:A2C",
    "a2c-lstm": "algos.a2c_lstm:A2CLSTM",
    "ppo": "algos.ppo:PPO",
    "reinforce": "algos.reinforce:Reinforce",
    "ddqn": "algos.ddqn:DDQN",
    "dueling": "algos.dueling:Dueling",
    "c51": "algos.c51:C51",
    "drqn": "algos.drqn:DRQN",
    "iqn": "algos.iqn:IQN",
    "pqn": "algos.pqn:PQN",
    "sarsa": "algos.sarsa:Sarsa",
    "olgarb": "algos.olgarb:Olgarb",
    "sac": "algos.sac:SAC",
}


def available() -> dict[str, EntryPoint]:
    """A package cannot replace a built-in name."""
    ours = {name: EntryPoint(name, path, ENTRY_POINT_GROUP) for name, path in BUILT_IN.items()}
    folders = map(Path, filter(os.path.exists, sys.path))  # `Path.exists` raises if denied
    theirs = _installed(tuple((folder, folder.stat().st_mtime_ns) for folder in folders))
    return ours | {point.name: point for point in theirs if point.name not in ours}


@lru_cache(maxsize=1)
def _installed(_folders_and_times: object) -> EntryPoints:
    """The search reads every package's files, so it is repeated only after an installation."""
    return entry_points(group=ENTRY_POINT_GROUP)


def load(name: str) -> type[Algorithm]:
    return available()[name].load()


def name_of(kind: type) -> str | None:
    path = f"{kind.__module__}:{kind.__qualname__}"
    return next((name for name, point in available().items() if point.value == path), None)


def lineage(kind: type[Algorithm]) -> list[str]:
    """The names whose presets it takes, from its nearest built-in ancestor's to its own."""
    names: list[str] = []
    for name in filter(None, map(name_of, kind.__mro__)):
        names.insert(0, name)
        if name in BUILT_IN:
            break
    return names


def suited_to(kind: ActionKind) -> list[str]:
    """The built-in algorithms that take these actions."""
    return [name for name in BUILT_IN if kind in load(name).action_kinds]


def defined_in(module: ModuleType) -> type[Algorithm]:
    """The one algorithm that a file defines, not counting those that it builds on."""
    classes = {
        value
        for value in vars(module).values()
        if isinstance(value, type)
        and issubclass(value, Algorithm)
        and value.__module__ == module.__name__
    }
    leaves = [each for each in classes if not classes.intersection(each.__subclasses__())]
    if len(leaves) != 1:
        raise ValueError(
            f"{module.__file__} must define one subclass of algos.Algorithm, not {len(leaves)}"
        )
    return leaves[0]
