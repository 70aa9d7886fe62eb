"""Learners on one task, scored at one step; and the same learners over several tasks."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from runners.analysis import aggregates, estimates
from runners.analysis.estimates import FEWEST_FOR_A_VERDICT, Estimate
from runners.analysis.grouping import Groups
from runners.analysis.records import Record
from runners.errors import choose


@dataclass
class Standings:
    """Everything is by learner, best first. One that has no score is only in `groups`."""

    estimates: dict[str, Estimate]
    scores: dict[str, np.ndarray]  # [seeds]; or over tasks, normalised, [tasks, seeds]
    sign: int  # -1 if lower is better
    groups: Groups = field(default_factory=dict)
    metric: str = ""
    steps: int = 0
    notes: list[str] = field(default_factory=list)
    is_whole: bool = True  # every run has a score

    def __post_init__(self) -> None:
        order = sorted(self.estimates, key=lambda name: -self._signed(name).value)
        self.estimates = {name: self.estimates[name] for name in order}
        self.groups = {name: self.groups[name] for name in order if self.groups} | self.groups

    def _signed(self, name: str) -> Estimate:
        return self.estimates[name]._replace(value=self.sign * self.estimates[name].value)

    @property
    def winner(self) -> str | None:
        signed = {name: self._signed(name) for name in self.estimates}
        return estimates.winner(signed) if self.is_whole and signed else None

    @property
    def verdict(self) -> str:
        if not self.is_whole:
            return "No winner: the runs that have no score might change the order."
        leader, *rivals = self.estimates
        if not rivals:
            return "All these runs have the same settings, so there is no winner to name."
        if self.winner:
            return f"{leader} is best: its lead over each other is more than seeds would explain."
        if (fewest := min(each.seeds for each in self.estimates.values())) < FEWEST_FOR_A_VERDICT:
            return (
                f"Too few seeds to name a winner: a group has {fewest}, "
                f"and each needs {FEWEST_FOR_A_VERDICT}."
            )
        own = self._signed(leader)
        close = [name for name in rivals if not estimates.is_above(own, self._signed(name))]
        needed = [estimates.seeds_needed(own, self._signed(name)) for name in close]
        advice = "The gap is so small that 1,000 seeds each would probably not decide."
        if all(needed):
            advice = (
                f"If the gap is real, about {max(filter(None, needed))} seeds each would show it."
            )
        return f"No winner: these seeds cannot tell {leader} from {' or '.join(close)}. {advice}"

    def pairs(self) -> list[dict[str, Any]]:
        names, found = list(self.estimates), []
        for place, a in enumerate(names):
            for b in names[place + 1 :]:
                tasks = (np.atleast_2d(self.sign * self.scores[name]) for name in (a, b))
                chance = np.mean(list(map(estimates.chance_of_beating, *tasks)))
                gap = as_interval(self.estimates[a].minus(self.estimates[b]))
                found.append({"a": a, "b": b, "difference": gap, "chance": float(chance)})
        return found


def as_interval(estimate: Estimate | None) -> dict[str, float | None]:
    values = (estimate.value, *estimate.bounds()) if estimate else (None, None, None)
    return dict(zip(("mean", "low", "high"), values, strict=True))


def on_one_task(groups: Groups, metric: str | None, sign: int) -> Standings:
    notes: list[str] = []
    groups = {name: _one_a_seed(name, each, notes) for name, each in groups.items()}
    runs = [record for group in groups.values() for record in group]
    if metric:
        metric = choose("metric", metric, dict.fromkeys(tag for run in runs for tag in run.columns))
    else:
        metric = f"eval/{runs[0].headline}"
        training = f"episode/{runs[0].headline}"
        if not _scores_all(runs, metric) and _scores_all(runs, training):
            notes.append(
                "Not every run was evaluated by that step, so these are training episodes."
            )
            metric = training
    steps = min(run.reached(metric) for run in runs)

    scores = {}
    for name, group in groups.items():
        found = [score for run in group if (score := run.score(metric, steps)) is not None]
        if found:
            scores[name] = np.array(found)
        if len(found) < len(group):
            notes.append(f"{name}: {len(group) - len(found)} of its runs have no {metric} by then.")
        if max(run.reached(metric) for run in group) > 1.05 * steps:
            notes.append(f"{name} is cut at step {steps:,}, the last that every run has reached.")
    means = {name: estimates.mean(each) for name, each in scores.items()}
    is_whole = sum(map(len, scores.values())) == len(runs)
    return Standings(means, scores, sign, groups, metric, steps, notes, is_whole)


def _scores_all(runs: list[Record], metric: str) -> bool:
    steps = min(run.reached(metric) for run in runs)
    return all(run.score(metric, steps) is not None for run in runs)


def _one_a_seed(name: str, group: list[Record], notes: list[str]) -> list[Record]:
    longest_last = sorted(group, key=lambda record: record.columns["step"][-1])
    by_seed = {record.settings["seed"]: record for record in longest_last}
    if len(by_seed) < len(group):
        notes.append(f"{name}: runs with the same seed are no more evidence, and count once.")
    return [by_seed[seed] for seed in sorted(by_seed)]


def over_tasks(
    tasks: dict[str, Standings], ranges: dict[str, tuple[float, float]]
) -> Standings | None:
    """Of the learners that have scores on every task, if there are two.

    A task's scores go from 0 to 1 over its range: by default, from its worst run to its best.
    """
    first, *_ = each_task = list(tasks.values())
    shared = [name for name in first.scores if all(name in each.scores for each in each_task)]
    if len(shared) < 2 or len(tasks) < 2:
        return None
    ends = {}
    for task, each in tasks.items():
        every = np.hstack([each.scores[name] for name in shared])
        ends[task] = ranges.get(task) or (every.min(), every.max())[:: first.sign]
    scores, notes = {}, []
    for name in shared:
        seeds = min(len(each.scores[name]) for each in each_task)
        if any(len(each.scores[name]) > seeds for each in each_task):
            notes.append(f"{name}: its first {seeds} seeds on each task count, so all weigh alike.")
        scores[name] = np.array(
            [aggregates.normalised(tasks[task].scores[name][:seeds], *ends[task]) for task in tasks]
        )
    notes += [
        f"0 is {low:.4g} and 1 is {high:.4g} on {task}." for task, (low, high) in ends.items()
    ]
    means = {name: aggregates.interquartile_mean(list(each)) for name, each in scores.items()}
    return Standings(
        means, scores, 1, notes=notes, is_whole=all(each.is_whole for each in each_task)
    )
