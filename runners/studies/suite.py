"""`spacewar benchmark` as a function: one learner's runs on the suite."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib import resources
from pathlib import Path
from typing import Any

from algos import registry
from runners.config import files
from runners.config.resolve import resolve
from runners.config.schema import Config
from runners.config.values import Flat, flatten, split_list
from runners.errors import RunError, UsageError, choose
from runners.runs import identity, plugins, sources
from runners.runs.trust import accepts_trust
from runners.studies.placing import Placing, baselines, headline
from runners.sweeps.api import Request, SweptRun, train_runs
from runners.sweeps.grid import axes_of
from runners.sweeps.where import Where
from runners.tasks.registry import task_settings
from runners.training.agent import refuse_unsuited
from spacewar import SUITE

GAMES = 500  # on which each run is scored
STEPS = {"vector": 500_000, "pixels": 1_000_000}
_SLOW_TO_LEARN = ("memory-v1",)  # which have twice the steps
_PRESET = Path(str(resources.files("configs") / "studies" / "suite.toml"))


@accepts_trust
def benchmark(
    algo: Any,
    settings: Mapping[str, Any] | None = None,
    *,
    obs: str = "vector",
    tasks: str | Sequence[str] = SUITE,
    seeds: str | Sequence[int] = range(5),
    out: str | Path = "runs/benchmark",
    workers: int | str | None = None,
    together: int | str = 1,
    ray: str | None = None,
    quiet: bool = False,
    **more_settings: Any,
) -> Placing:
    """Train on each task and seed that `out` lacks, and place the scores among the baselines'.

    `algo` is a name, a file or a class. Settings may change the learner, but no task or budget.
    """
    obs, tasks = choose("obs", obs, STEPS), _named(tasks)
    seeds = list(dict.fromkeys(axes_of({"seed": seeds})["seed"]))
    own = plugins.as_named(flatten({**(settings or {}), **more_settings, "algo": algo}))
    plans = {task: _plan(task, obs, own) for task in tasks}
    config = resolve(*_plan(SUITE[0], obs, own))
    refuse_unsuited(config, "discrete")
    name = Path(config.algo).name
    folder = Path(out).expanduser() / f"{name.removesuffix('.py')}-{obs}-{_version(config)}"
    runs = {
        task: [SweptRun(folder / f"{task}-seed{seed}", {"seed": seed}) for seed in seeds]
        for task in tasks
    }
    requests = [Request(run, *plans[task]) for task in tasks for run in runs[task]]
    train_runs(requests, folder, Where.checked(workers, together, ray), quiet)
    for run, *_ in requests:
        if run.error:
            raise RunError(f"{run.path} failed: {run.error}; the finished runs are kept")

    scores = {
        task: [run.summary["evaluation"][headline(task)]["mean"] for run in each]
        for task, each in runs.items()
    }
    parent = next(iter(registry.lineage(plugins.algorithm(config.algo))), None)
    return Placing(f"{name} (yours)", parent, scores, baselines(obs), folder)


def _named(tasks: str | Sequence[str]) -> list[str]:
    """A name without its version means the newest."""
    newest = {task.rpartition("-")[0]: task for task in SUITE}
    asked = split_list(tasks) if isinstance(tasks, str) else tasks
    names = [choose("task", task, [*newest, *SUITE]) for task in asked]
    if not names:
        raise UsageError(f"name at least one task; choose from {', '.join(newest)}")
    return list(dict.fromkeys(newest.get(name, name) for name in names))


def _plan(task: str, obs: str, own: Flat) -> tuple[Flat, files.ConfigFile]:
    preset = replace(files.read(task), preset=files.read(_PRESET))
    fixed = {"obs": obs, "steps": STEPS[obs] * (1 + (task in _SLOW_TO_LEARN)), "final_games": GAMES}
    asked = fixed | {"eval_games": 0, "clips": False, "threads": 1} | own
    theirs, ours = (_terms(resolve(each, preset)) for each in (asked, fixed))
    if key := identity.difference(theirs, ours):
        raise UsageError(f"{key} is fixed by the suite, so that all learners have the same terms")
    return asked, preset


def _terms(config: Config) -> Flat:
    fixed = {*task_settings(), "steps", "final_games", "seed", "init_from"}
    return flatten({key: x for key, x in files.as_table(config).items() if key in fixed})


def _version(config: Config) -> str:
    """So that an edited learner gets new runs, and an unchanged one finds its own."""
    return sources.digest(repr([identity.experiment(config), identity.code(config)]).encode())[:8]
