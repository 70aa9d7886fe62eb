"""A learner's scores on the suite, beside those of the shipped baselines."""

import csv
from collections import defaultdict
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from runners.analysis import aggregates, estimates, tables
from runners.analysis.estimates import FEWEST_FOR_A_VERDICT, Estimate
from runners.analysis.standings import Standings, as_interval
from runners.config.resolve import resolve
from runners.tasks.registry import task_for

Scores: TypeAlias = dict[str, dict[str, list[float]]]  # by task and then by player
OVERALL = "overall"
_WORDS = {True: "above", False: "below", None: "undecided"}


def baselines(name: str) -> Scores:
    """`vector`, `pixels` or `heuristics`."""
    text = (resources.files("configs") / "baselines" / f"{name}.csv").read_text("utf-8")
    scores: Scores = defaultdict(lambda: defaultdict(list))
    for row in csv.DictReader(text.splitlines()):
        scores[row["task"]][row["player"]].append(float(row["score"]))
    return scores


@cache
def _task(name: str) -> Any:
    return task_for(resolve({}, name))


def headline(task: str) -> str:
    return str(_task(task).headline)


def scale(task: str) -> tuple[float, float]:
    """The best heuristic's score, and the most that there is."""
    most = _task(task).config.rules.time_limit if headline(task) == "lifetime" else 1.0
    return max(score for (score,) in baselines("heuristics")[task].values()), most


def standings_on(scores: Scores) -> dict[str, Standings]:
    """On each task; and if there are several, over them all."""
    found, normalised = {}, defaultdict(list)
    for task, players in scores.items():
        arrays = {name: np.array(each) for name, each in players.items()}
        found[task] = Standings({name: estimates.mean(x) for name, x in arrays.items()}, arrays, 1)
        for name, each in arrays.items():
            normalised[name].append(aggregates.normalised(each, *scale(task)))
    if len(scores) > 1:
        means = {name: aggregates.interquartile_mean(each) for name, each in normalised.items()}
        found[OVERALL] = Standings(means, {k: np.array(x) for k, x in normalised.items()}, 1)
    return found


def rows_of(standings: dict[str, Standings]) -> list[dict[str, str]]:
    """Means with their 95% intervals, best first; and then the ends of each task's scale."""

    def shown(task: str, estimate: Estimate) -> str:
        style = ".2f" if task == OVERALL or scale(task)[1] == 1 else ".1f"
        high = estimate.bounds()[1]
        return f"{estimate.value:{style}}" + (f" ± {high - estimate.value:{style}}" if high else "")

    rows = [
        {"Learner": name} | {task: shown(task, x.estimates[name]) for task, x in standings.items()}
        for name in [*standings.values()][-1].estimates
    ]
    for end, name in enumerate(["The best heuristic", "The most possible"]):
        ends = {task: end if task == OVERALL else scale(task)[end] for task in standings}
        rows += [{"Learner": name} | {k: shown(k, Estimate(x, seeds=1)) for k, x in ends.items()}]
    return rows


class Placing:
    """What `benchmark` found."""

    def __init__(
        self, name: str, parent: str | None, own: dict[str, list[float]], others: Scores, path: Path
    ) -> None:
        self.name, self.scores, self.path = name, own, path
        self.standings = standings_on({task: {name: own[task], **others[task]} for task in own})
        self._whole = [*self.standings.values()][-1]
        self._parent = parent if parent in self._whole.estimates else None

    @property
    def rank(self) -> int:
        """Over all its tasks; 1 is the best."""
        return list(self._whole.estimates).index(self.name) + 1

    def against(self, task: str | None = None) -> dict[str, str]:
        """Whether it is `above` or `below` each baseline, or that is `undecided`."""
        rivals = dict((self.standings[task] if task else self._whole).estimates)
        own = rivals.pop(self.name)
        return {name: _WORDS[estimates.is_above(own, each)] for name, each in rivals.items()}

    @property
    def text(self) -> str:
        """All of it, as Markdown."""
        method = (
            "Mean scores on fresh games, with 95% intervals over seeds. Overall is their "
            "interquartile mean, from 0 for the best heuristic to 1 for the most possible."
        )
        table = tables.markdown(rows_of(self.standings))
        return "\n".join([method, "", table, *self._findings(), f"Its runs are in {self.path}\n"])

    def _findings(self) -> list[str]:
        lines = [f"{self.name} is number {self.rank} of {len(self._whole.estimates)}."]
        if self._whole.estimates[self.name].seeds < FEWEST_FOR_A_VERDICT:
            return [*lines, f"A verdict needs at least {FEWEST_FOR_A_VERDICT} seeds."]
        for word, phrase in zip(
            _WORDS.values(), ["It beats", "It loses to", "It cannot be told from"], strict=True
        ):
            if names := [name for name, found in self.against().items() if found == word]:
                lines.append(f"{phrase} {', '.join(names)}.")
        if self._parent:
            each = [f"{task} {self.against(task)[self._parent]}" for task in self.standings]
            lines.append(f"Beside {self._parent}, which it builds on: {', '.join(each)}.")
        return [*lines, self._whole.verdict]

    def as_json(self) -> dict[str, Any]:
        """What `--json` prints."""
        parts = {
            task: {
                "scores": {name: as_interval(x) for name, x in each.estimates.items()},
                "against": self.against(task),
                "winner": each.winner,
            }
            for task, each in self.standings.items()
        }
        return {
            "name": self.name,
            "rank": self.rank,
            "winner": self._whole.winner,
            "overall": parts.pop(OVERALL, None),
            "tasks": {task: part | {"own": self.scores[task]} for task, part in parts.items()},
            "path": str(self.path),
        }
