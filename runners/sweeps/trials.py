"""A search's trials, and what Optuna makes of them: the next to try, and which to give up."""

import re
from dataclasses import dataclass, field
from typing import Any, Literal

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.trial import TrialState, create_trial

from runners.config.values import Flat, interpret
from runners.errors import UsageError

optuna.logging.set_verbosity(optuna.logging.WARNING)

_NUMBER = r"([+-]?\.?\d[\d_]*(?:\.\d+)?(?:e[+-]?\d+)?[kmb]?)"
_RANGE = re.compile(rf"{_NUMBER}\s*(?::|\.\.)\s*{_NUMBER}(?::(\w+))?", re.IGNORECASE)
PARTS = 5  # a run may be given up at the end of each but the last


@dataclass
class Trial:
    number: int
    draws: dict[str, Any]  # a number from each range, and a place in each list of choices
    state: Literal["running", "finished", "pruned", "failed"] = "running"
    score: float | None = None
    curve: list[float | None] = field(default_factory=list)  # its score after each part


def ends_of(values: list[Any]) -> tuple[str, str, str] | None:
    """`LOW:HIGH`, or `LOW:HIGH:SCALE`, as an axis's only value."""
    found = len(values) == 1 and _RANGE.fullmatch(str(values[0]))
    return (found[1], found[2], found[3] or "") if found else None


def distribution(key: str, values: list[Any], is_whole: bool) -> BaseDistribution:
    if not (ends := ends_of(values)):
        return CategoricalDistribution(range(len(values)))
    low, high = (interpret(key, end, int) if is_whole else _real(key, end) for end in ends[:2])
    if ends[2] not in ("", "log", "linear") or low >= high or (ends[2] == "log" and low <= 0):
        raise UsageError(
            f"{key}={values[0]} must be LOW:HIGH with LOW below HIGH, "
            "and may end in :linear, or if LOW is above 0 in :log"
        )
    log = ends[2] == "log" if ends[2] else low > 0 and high >= 10 * low
    kind: Any = IntDistribution if is_whole else FloatDistribution
    return kind(low, high, log=log)


def _real(key: str, text: str) -> float:
    return float(interpret(key, text, int) if text[-1].isalpha() else text)


@dataclass
class Space:
    axes: Flat
    distributions: dict[str, BaseDistribution]
    lower_is_better: bool

    def settings(self, trial: Trial) -> Flat:
        return {
            key: draw if ends_of(self.axes[key]) else self.axes[key][draw]
            for key, draw in trial.draws.items()
        }

    def suggest(self, trials: list[Trial]) -> Trial:
        study = self._study(trials)
        study.sampler = optuna.samplers.TPESampler(seed=len(trials))
        return Trial(len(trials), study.ask(self.distributions).params)

    def gives_up(self, curve: list[float | None], trials: list[Trial]) -> bool:
        """Whether its best so far is behind the median of the finished trials at this point."""
        trial = self._study(trials).ask()
        for part, score in _reports(curve).items():
            trial.report(score, part)
        return trial.should_prune()

    def _study(self, trials: list[Trial]) -> optuna.Study:
        """Made afresh from the trials, which are thus all that a search has to keep."""
        direction: Any = "minimize" if self.lower_is_better else "maximize"
        study = optuna.create_study(direction=direction, pruner=optuna.pruners.MedianPruner())
        states = {"running": TrialState.RUNNING, "finished": TrialState.COMPLETE}
        study.add_trials(
            create_trial(
                state=states.get(trial.state, TrialState.PRUNED),  # so that failures are avoided
                value=trial.score if trial.state == "finished" else None,
                params=trial.draws,
                distributions=self.distributions,
                intermediate_values=_reports(trial.curve),
            )
            for trial in trials
        )
        return study


def _reports(curve: list[float | None]) -> dict[int, float]:
    return {part: score for part, score in enumerate(curve) if score is not None}


class Pruner:
    """An `on_log` that stops a run. It judges by the trials that had ended when the run began."""

    def __init__(self, space: Space, trials: list[Trial], metric: str, steps: int) -> None:
        self._space, self._trials, self._parts = space, trials, Parts(metric, steps)

    def __call__(self, scalars: dict[str, float]) -> bool:
        return self._parts.add(scalars) and self._space.gives_up(self._parts.curve, self._trials)


class Parts:
    """The metric's mean in each part of a run."""

    def __init__(self, metric: str, steps: int) -> None:
        self._metric, self._steps = metric, steps
        self._values: list[float] = []
        self.curve: list[float | None] = []

    def add(self, scalars: dict[str, float]) -> bool:
        """Whether this line ends a part that has a score, and is not the run's last."""
        self._values += [scalars[self._metric]] if self._metric in scalars else []
        ended = int(scalars["step"]) // max(self._steps // PARTS, 1)
        if not (len(self.curve) < ended < PARTS and self._values):
            return False
        self.curve += [None] * (ended - len(self.curve) - 1)
        self.curve.append(sum(self._values) / len(self._values))
        self._values = []
        return True
