"""What runs logged, and the score that each had reached at a step."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from runners.config import files
from runners.errors import UsageError
from runners.runs.folder import RunFolder
from runners.tasks.registry import kind_of

LAST_SHARE = 0.1  # of the steps, over which a training metric is averaged
_OVERSHOOT = 1.05  # runs end on a whole cycle; this near their budget, they count as at it


@dataclass(frozen=True)
class Record:
    path: Path
    settings: dict[str, Any]  # the run's identity; no plug-in is executed
    columns: dict[str, np.ndarray]  # of metrics.csv, with NaN where a line has no value

    @classmethod
    def read(cls, folder: RunFolder) -> "Record":
        """The final evaluation stands as the last line's `eval/` values."""
        settings, summary = folder.experiment(), folder.read_summary()
        settings["steps"] = files.read(folder.config_file).settings.get("steps")
        settings["code"] = "+".join(release["code"] for release in folder.releases())
        if "opponents" in settings:
            settings["opponents"] = ",".join(settings["opponents"])
        if not (rows := folder.read_metrics()):
            raise UsageError(f"{folder.metrics_file} is empty")
        final = summary.get("evaluation", {})
        for row in (row for row in rows if row["step"] == summary.get("steps")):
            row |= {
                f"eval/{k}": each["mean"] for k, each in final.items() if isinstance(each, dict)
            }
        tags = dict.fromkeys(tag for row in rows for tag in row)
        columns = {tag: np.array([row.get(tag, np.nan) for row in rows]) for tag in tags}
        return cls(folder.path, settings, columns)

    @property
    def headline(self) -> str:
        return kind_of(self.settings["env"]).headline_of(self.settings)

    def series(self, metric: str, along: str = "steps") -> tuple[np.ndarray, np.ndarray]:
        """`along` is `steps`, `minutes` or `episodes`."""
        columns = self.columns
        if along == "episodes":
            x = np.nancumsum(columns.get("episode/count", 0 * columns["step"]))
        else:
            x = columns["seconds"] / 60 if along == "minutes" else self._steps
        values = columns.get(metric, np.full(len(x), np.nan))
        return x[np.isfinite(values)], values[np.isfinite(values)]

    @property
    def _steps(self) -> np.ndarray:
        steps, budget = self.columns["step"], self.settings["steps"]
        return np.where(steps <= budget * _OVERSHOOT, np.minimum(steps, budget), steps)

    def reached(self, metric: str) -> int:
        """The last step at which it can be scored."""
        steps = self.series(metric)[0]
        return int(steps[-1] if len(steps) and _is_evaluation(metric) else self._steps[-1])

    def score(self, metric: str, step: int) -> float | None:
        """An evaluation is read between its two nearest. Other metrics are averaged up to there."""
        steps, values = self.series(metric)
        if not len(steps) or steps[0] > step:
            return None
        if _is_evaluation(metric):
            return float(np.interp(step, steps, values))
        first, last = np.searchsorted(steps, [step * (1 - LAST_SHARE), step], "right")
        return float(values[min(first, last - 1) : last].mean())


def _is_evaluation(metric: str) -> bool:
    return metric.startswith("eval/")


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
