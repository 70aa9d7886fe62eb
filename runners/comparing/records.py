"""What runs logged, in groups of equal settings."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from runners import plugins
from runners.config import files, player_names
from runners.config.schema import BOOKKEEPING, SPACEWAR_ONLY
from runners.errors import UsageError
from runners.run_folder import RunFolder

_TASK = {"env", "episode_limit", "doom", *SPACEWAR_ONLY} - {"renderer"}
_FIRST_IN_A_NAME = ("algo", "env", "obs", "reward", "opponents", "backbone", "steps")


@dataclass(frozen=True)
class Record:
    path: Path
    settings: dict[str, Any]  # read as they are stored, so that no plug-in is executed
    columns: dict[str, np.ndarray]  # of metrics.csv, with NaN where a line has no value

    @classmethod
    def read(cls, folder: RunFolder) -> "Record":
        settings = dict(files.read(folder.config_file).settings)
        for kind in plugins.KINDS:
            if plugins.is_file(name := settings.get(kind, "")):
                settings[kind] = f"{Path(name).name} {plugins.digest(Path(name).read_bytes())[:4]}"
        if "opponents" in settings:
            settings["opponents"] = ",".join(map(player_names.label, settings["opponents"]))
        try:
            rows = folder.read_metrics()
            columns = {key: np.array([float(row[key] or "nan") for row in rows]) for key in rows[0]}
        except (ValueError, IndexError) as error:
            raise UsageError(f"{folder.metrics_file} is not a table of numbers: {error}") from error
        return cls(folder.path, settings, columns)

    def series(self, metric: str, along: str) -> tuple[np.ndarray, np.ndarray]:
        """`along` is `step`, `minutes` or `episodes`."""
        columns = self.columns
        if along == "episodes":
            x = np.nancumsum(columns["episode/count"])
        else:
            x = columns["seconds"] / 60 if along == "minutes" else columns[along]
        logged = np.isfinite(columns[metric])
        return x[logged], columns[metric][logged]

    @property
    def experiment(self) -> dict[str, Any]:
        """The settings that decide what is learned, apart from the seed."""
        ignored = {"seed", *BOOKKEEPING}
        return {key: value for key, value in self.settings.items() if key not in ignored}


def find(paths: Iterable[str | Path]) -> list[Record]:
    """Runs, and the runs within other folders. One that has logged nothing yet is left out."""
    folders: dict[Path, RunFolder] = {}
    for path in paths:
        logs = sorted(Path(path).expanduser().rglob("metrics.csv"))
        if not (runs := [run for log in logs if (run := RunFolder(log.parent)).is_run]):
            raise UsageError(f"{path} holds no run that has logged anything")
        folders |= {run.path.resolve(): run for run in runs}
    if not folders:
        raise UsageError("name at least one run, or a folder of runs")
    return [Record.read(folder) for folder in folders.values()]


def differing(tables: list[dict[str, Any]]) -> list[str]:
    """Of the keys that all have: an older run lacks the newer settings."""
    shared = [key for key in tables[0] if all(key in table for table in tables)]
    return [key for key in shared if any(table[key] != tables[0][key] for table in tables)]


def task_differences(records: list[Record]) -> list[str]:
    keys = differing([record.settings for record in records])
    keys = [key for key in keys if key.partition(".")[0] in _TASK]
    return [key for key in keys if "reward" not in keys or not key.startswith("weights.")]


def grouped(records: list[Record]) -> dict[str, list[Record]]:
    """By a name made of just enough settings to tell each group from the others."""
    groups: list[list[Record]] = []
    for record in records:
        alike = [each for each in groups if not differing([each[0].experiment, record.experiment])]
        if alike:
            alike[0].append(record)
        else:
            groups.append([record])
    tables = [group[0].experiment for group in groups]
    return {_name(table, tables): group for table, group in zip(tables, groups, strict=True)}


def _name(table: dict[str, Any], tables: list[dict[str, Any]]) -> str:
    parts, rivals = [], tables
    for key in dict.fromkeys([*_FIRST_IN_A_NAME, *sorted(table)]):
        if key in table and (key == "algo" or any(each.get(key) != table[key] for each in rivals)):
            bare = key in ("algo", "env", "obs")
            parts.append(
                str(table[key]) if bare else f"{key.removeprefix('learner.')}={table[key]}"
            )
            rivals = [each for each in rivals if each.get(key) == table[key]]
    return " ".join(parts)
