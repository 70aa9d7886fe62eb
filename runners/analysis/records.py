"""What runs logged, in groups of equal settings."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from runners.config import files
from runners.errors import UsageError
from runners.runs.folder import RunFolder
from runners.tasks.registry import task_settings

_FIRST_IN_A_NAME = ("algo", "env", "obs", "reward", "opponents", "backbone", "steps")


@dataclass(frozen=True)
class Record:
    path: Path
    settings: dict[str, Any]  # the run's identity; no plug-in is executed
    columns: dict[str, np.ndarray]  # of metrics.csv, with NaN where a line has no value

    @classmethod
    def read(cls, folder: RunFolder) -> "Record":
        settings = folder.experiment()
        settings["steps"] = files.read(folder.config_file).settings.get("steps")
        settings["code"] = "+".join(release["code"] for release in folder.releases())
        if "opponents" in settings:
            settings["opponents"] = ",".join(settings["opponents"])
        if not (rows := folder.read_metrics()):
            raise UsageError(f"{folder.metrics_file} is empty")
        tags = dict.fromkeys(tag for row in rows for tag in row)
        columns = {tag: np.array([row.get(tag, np.nan) for row in rows]) for tag in tags}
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
        return {key: value for key, value in self.settings.items() if key != "seed"}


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
    keys = [key for key in keys if key.partition(".")[0] in task_settings()]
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
    for key in dict.fromkeys([*_FIRST_IN_A_NAME, *sorted(table.keys() - {"code"}), "code"]):
        if key in table and (key == "algo" or any(each.get(key) != table[key] for each in rivals)):
            bare = key in ("algo", "env", "obs")
            parts.append(
                str(table[key]) if bare else f"{key.removeprefix('learner.')}={table[key]}"
            )
            rivals = [each for each in rivals if each.get(key) == table[key]]
    return " ".join(parts)
