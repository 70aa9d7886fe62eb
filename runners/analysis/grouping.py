"""Runs by task, and within a task by learner. Each is named by what tells it from the others."""

import re
from collections.abc import Callable
from typing import Any, TypeAlias

from runners.analysis.records import Record
from runners.config.values import Flat
from runners.tasks.registry import task_settings

Groups: TypeAlias = dict[str, list[Record]]
_ABSENT_UNLESS_GIVEN = ("options.", "weights.", "held_out.")
_FIRST_IN_A_NAME = ("algo", "env", "obs", "reward", "opponents", "backbone", "steps")


def by_task(records: list[Record]) -> Groups:
    keys = task_settings() - {"layout"}  # which says only how the learner reads
    tables = [record.settings for record in records]

    def task(record: Record) -> Flat:
        # An older run lacks the newer settings, but an option that is absent was not given.
        peers = [table for table in tables if table["env"] == record.settings["env"]]
        return {
            key: value
            for key, value in record.settings.items()
            if key.partition(".")[0] in keys
            and (key.startswith(_ABSENT_UNLESS_GIVEN) or all(key in each for each in peers))
        }

    return _grouped(records, task, "env")


def by_learner(records: list[Record]) -> Groups:
    return _grouped(records, lambda record: record.settings | {"seed": None}, "algo")


def differences(tables: list[Flat]) -> dict[str, list[Any]]:
    """Every setting but the seed that is not the same in all, with None where one lacks it."""
    keys = dict.fromkeys(key for table in tables for key in table if key != "seed")
    values = {key: [table.get(key) for table in tables] for key in keys}
    return {key: each for key, each in values.items() if each.count(each[0]) < len(each)}


def _grouped(records: list[Record], table_of: Callable[[Record], Flat], always: str) -> Groups:
    tables: list[Flat] = []
    groups: list[list[Record]] = []
    for record in records:
        if (table := table_of(record)) not in tables:
            tables.append(table)
            groups.append([])
        groups[tables.index(table)].append(record)
    return {_name(table, tables, always): each for table, each in zip(tables, groups, strict=True)}


def _name(table: Flat, tables: list[Flat], always: str) -> str:
    parts, rivals = [], tables
    others = sorted({key for each in tables for key in each} - {"code"})
    for key in dict.fromkeys([always, *_FIRST_IN_A_NAME, *others, "code"]):
        value = table.get(key)
        if key == always:
            versions = {each[key] for each in tables if _unhashed(each[key]) == _unhashed(value)}
            parts.append(str(value) if len(versions) > 1 else _unhashed(value))
        elif any(each.get(key) != value for each in rivals):
            shown = "unset" if value is None else str(value)
            parts.append(shown if key == "obs" else f"{key.removeprefix('learner.')}={shown}")
        rivals = [each for each in rivals if each.get(key) == value]
    return " ".join(parts)


def _unhashed(name: Any) -> str:
    return re.sub(r"(?<=\.py) [0-9a-f]{8}$", "", name)
