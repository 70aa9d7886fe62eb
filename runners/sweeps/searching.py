"""`spacewar search` as a function."""

import copy
import json
from collections import deque
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import partial
from itertools import count, islice
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from runners.analysis import tables
from runners.analysis.comparing import Comparison, compare
from runners.analysis.records import Record
from runners.config import files
from runners.config.resolve import resolve
from runners.config.schema import Config
from runners.config.values import Flat, at_least, flatten, full_key, leaf_fields
from runners.errors import RunError, UsageError, canonical, choose
from runners.outputs import plain_console, renew, write
from runners.runs import identity, trust
from runners.runs.folder import RunFolder
from runners.sweeps import jobs
from runners.sweeps.api import sweep
from runners.sweeps.executors import Executor
from runners.sweeps.grid import MOST_RUNS, plan
from runners.sweeps.trials import Parts, Pruner, Space, Trial, distribution, ends_of
from runners.sweeps.where import Where
from runners.tasks.registry import task_for

_FIRST_FRESH_SEED = 1000


@dataclass(frozen=True)
class Search:
    settings: Flat  # the best trial's, of those that were searched
    config: Path  # all of its settings, for `--config`
    trials: list[dict[str, Any]]  # best first: trial, state, score, and its settings
    confirmation: Comparison | None  # of `best` with `defaults`, on fresh seeds


@trust.accepts_trust
def search(
    grid: Mapping[str, Any] | None = None,
    settings: Mapping[str, Any] | None = None,
    /,
    *,
    trials: int | str = 30,
    confirm: int | str = 5,
    metric: str | None = None,
    lower_is_better: bool = False,
    prune: bool = True,
    config: str | Path | None = None,
    out: str | Path = "runs/search",
    workers: int | str | None = None,
    together: int | str = 1,
    ray: str | None = None,
    quiet: bool = False,
    **more_settings: Any,
) -> Search:
    """Find good settings, as in `search({"learning_rate": "1e-4:1e-2", "cycle": [8, 16]})`."""
    wanted = at_least("trials", trials, 1, MOST_RUNS)
    fresh = at_least("confirm", confirm, 0, MOST_RUNS)
    where = Where.checked(workers, together, ray)
    axes, fixed, shared = plan(grid or {}, {**(settings or {}), **more_settings}, config)
    seeds = [at_least("seed", seed, 0) for seed in islice(axes.pop("seed"), MOST_RUNS)]
    searched = {key: each for key, each in axes.items() if len(each) > 1 or ends_of(each)}
    if not searched:
        raise UsageError("give a range or choices to search, as in --grid learning_rate=1e-4:1e-2")
    fixed = {key: value for key, value in fixed.items() if canonical(key) != "seed"}
    fixed |= {key: each[0] for key, each in axes.items() if key not in searched}
    # What the search is measured against. It cannot leave these out, so it takes the first.
    plain = fixed | {key: searched[key][0] for key in ("algo", "obs", "env") if key in searched}
    defaults = resolve(plain, shared)
    metric = metric or f"eval/{task_for(defaults).headline}"
    if metric.startswith("eval/") and not (defaults.eval_games or defaults.final_games):
        raise UsageError(f"{metric} needs final_games above 0; or give another --metric")
    kinds = {key: _distribution(key, searched, plain, shared) for key in searched}
    space = Space(searched, kinds, lower_is_better)

    folder = Path(out).expanduser()
    what = {
        "ranges": {
            key: [identity.experiment({key: x}) or x for x in searched[key]] for key in kinds
        },
        "settings": identity.experiment(defaults) | {"steps": defaults.steps},
        "code": identity.code(defaults),
        "seeds": seeds,
        "metric": [metric, lower_is_better],
    }
    searcher = _Searcher(folder, json.loads(json.dumps(what)), space, fixed, shared, quiet)
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(folder / ".lock", timeout=0), where.executor() as executor:
            gpu = defaults.device != "cpu"
            searcher.run(wanted, prune, executor, defaults.threads or 1, gpu)
    except Timeout:
        raise UsageError(f"another search is running in {folder}") from None

    best, rows = searcher.best(), searcher.rows()
    found = space.settings(best)
    toml = files.as_toml(resolve(fixed | found, shared))
    file = renew(folder / "best.toml", lambda path: path.write_text(toml, encoding="utf-8"))
    renew(folder / "trials.csv", partial(tables.write_csv, rows))
    if not fresh:
        return Search(found, file, rows, None)

    unseen = list(islice((seed for seed in count(_FIRST_FRESH_SEED) if seed not in seeds), fresh))
    rivals = {"best": (f"trial-{best.number}", fixed | found), "defaults": ("defaults", plain)}
    places = {label: folder / "confirmation" / name for label, (name, _) in rivals.items()}
    for label, (_, each) in rivals.items():
        options: Any = {"config": shared, "quiet": quiet} | where._asdict()
        for run in sweep({"seed": unseen}, each, out=places[label], **options):
            if run.error:
                raise RunError(f"{run.path} failed: {run.error}; the best settings are in {file}")
    confirmation = compare(
        *places.values(),
        metric=metric,
        lower_is_better=lower_is_better,
        labels={str(place): label for label, place in places.items()},
    )
    return Search(found, file, rows, confirmation)


def _distribution(key: str, searched: Flat, plain: Flat, shared: files.ConfigFile) -> Any:
    """Refuses a setting, or an end or a choice, that none of the algorithms can take."""
    ends, is_whole = ends_of(searched[key]), False
    for value in ends[:2] if ends else searched[key]:
        typed = json.loads(value) if ends and key.startswith("options.") else value
        configs, errors = [], []
        for algo in searched.get("algo", [None]):
            try:
                configs.append(
                    resolve(plain | ({"algo": algo} if algo else {}) | {key: typed}, shared)
                )
            except UsageError as error:
                errors.append(error)
        if not configs:
            raise errors[0]
        is_whole = type(_value_of(key, configs[0])) is int
    return distribution(key, searched[key], is_whole)


def _value_of(key: str, config: Config) -> Any:
    values = flatten(files.as_table(config))
    return values.get(key if key in values else full_key(key, leaf_fields(type(config))))


class _Searcher:
    """An iterator of jobs, each chosen when a worker is free. `search.json` is all its state."""

    def __init__(
        self,
        folder: Path,
        what: Flat,
        space: Space,
        fixed: Flat,
        shared: files.ConfigFile,
        quiet: bool,
    ) -> None:
        self._folder, self._what, self._space = folder, what, space
        self._fixed, self._shared = fixed, shared
        self._console = plain_console(stderr=True, quiet=quiet)
        self._metric, self._file = what["metric"][0], folder / "search.json"
        self._trials: list[Trial] = []
        if self._file.exists():
            stored = json.loads(self._file.read_bytes())
            if key := identity.difference(flatten(stored["what"]), flatten(what)):
                raise UsageError(f"{folder} holds a search with other {key}; give another --out")
            self._trials = [Trial(**each) for each in stored["trials"]]
        self._waiting: deque[tuple[Trial, int]] = deque()
        self._started: list[tuple[Trial, int]] = []
        self._errors: dict[int, list[str | None]] = {}  # of each trial's runs that have ended

    def run(self, wanted: int, prunes: bool, executor: Executor, threads: int, gpu: bool) -> None:
        self._wanted, self._prunes, self._executor, self._threads = (
            wanted,
            prunes,
            executor,
            threads,
        )
        for trial in self._trials:
            if trial.state == "running":
                self._queue(trial)
        for key, kind in self._space.distributions.items():
            values = self._space.axes[key]
            scale = ("log" if kind.log else "linear") if ends_of(values) else "choices"  # type: ignore[attr-defined]
            self._console.print(f"Searching {key}: {', '.join(map(str, values))} ({scale})")
        for outcome in executor.map(jobs.perform, self, threads, gpu):
            trial, seed = self._started[outcome.index]
            error = jobs.collect(self._run(trial, seed), outcome)
            if error == jobs.STOPPED:
                self._waiting.append((trial, seed))
                continue
            errors = self._errors.setdefault(trial.number, [])
            errors.append(error)
            if len(errors) == len(self._what["seeds"]):
                self._conclude(trial, next(filter(None, errors), None))

    def __iter__(self) -> "_Searcher":
        return self

    def __next__(self) -> jobs.Job | Exception:
        if not self._waiting:
            if len(self._trials) >= self._wanted:
                raise StopIteration
            self._trials.append(self._space.suggest(self._trials))
            self._queue(self._trials[-1])
            self._save()
        trial, seed = self._waiting.popleft()
        self._started.append((trial, seed))
        folder, asked = self._run(trial, seed), self._fixed | self._space.settings(trial)
        try:
            config = jobs.config_for(folder, asked | {"seed": seed}, self._shared)
        except UsageError as error:
            return error
        pruner = Pruner(self._space, copy.deepcopy(self._trials), self._metric, config.steps)
        on_log = pruner if self._prunes else None
        return jobs.prepare(folder, config, self._threads, self._executor, on_log)

    def _queue(self, trial: Trial) -> None:
        self._waiting += [(trial, seed) for seed in self._what["seeds"]]

    def _run(self, trial: Trial, seed: int) -> RunFolder:
        return RunFolder(self._folder / "trials" / f"{trial.number}-seed{seed}")

    def _conclude(self, trial: Trial, error: str | None) -> None:
        runs = [self._run(trial, seed) for seed in self._what["seeds"]]
        if not error:
            records = [Record.read(run) for run in runs]
            scores = [each.score(self._metric, each.reached(self._metric)) for each in records]
            if None in scores:
                if not any(each.score is not None for each in self._trials):
                    choose("metric", self._metric, records[0].columns)
                error = f"it logged no {self._metric}"
        if error:
            trial.state = "failed"
        else:
            curves = [self._curve(*pair) for pair in zip(runs, records, strict=True)]
            trial.curve = [_mean(part) for part in zip(*curves, strict=False)]
            trial.score = _mean(scores)
            trial.state = (
                "finished" if all(r.read_summary()["finished"] for r in runs) else "pruned"
            )
        self._save()
        shown = " ".join(f"{k}={_short(v)}" for k, v in self._space.settings(trial).items())
        ending = (
            f"failed: {error}" if error else f"{trial.state} with {self._metric} {trial.score:.4g}"
        )
        ended = sum(each.state != "running" for each in self._trials)
        self._console.print(f"{ended} / {self._wanted}  trial {trial.number} {ending}  {shown}")

    def _curve(self, run: RunFolder, record: Record) -> list[float | None]:
        parts = Parts(self._metric, record.settings["steps"])
        for row in run.read_metrics():
            parts.add(row)
        return parts.curve

    def _save(self) -> None:
        state = {"what": self._what, "trials": list(map(asdict, self._trials))}
        write(self._file, json.dumps(state, indent=1).encode())

    def _ranked(self) -> list[Trial]:
        sign = 1 if self._space.lower_is_better else -1
        order = ("finished", "pruned", "running", "failed")
        return sorted(self._trials, key=lambda t: (order.index(t.state), sign * (t.score or 0)))

    def best(self) -> Trial:
        if (best := self._ranked()[0]).state != "finished":
            raise RunError(f"no trial in {self._folder} has finished")
        return best

    def rows(self) -> list[dict[str, Any]]:
        return [
            {"trial": each.number, "state": each.state, "score": each.score}
            | self._space.settings(each)
            for each in self._ranked()
        ]


def _mean(values: Any) -> float | None:
    return None if None in values else float(np.mean(values))


def _short(value: Any) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value)
