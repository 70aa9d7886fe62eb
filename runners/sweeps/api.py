"""`spacewar sweep` as a function."""

import tempfile
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeAlias

from runners import hardware
from runners.config import files
from runners.config.resolve import resolve
from runners.config.schema import Config
from runners.config.values import Flat, at_least, flatten
from runners.errors import RunError, UsageError, canonical
from runners.outputs import plain_console
from runners.runs import identity, trust
from runners.runs.folder import RunFolder
from runners.stopping import caught_signals
from runners.sweeps.executors import Executor
from runners.sweeps.grid import points, split_off_grid, without
from runners.sweeps.local import Local
from runners.sweeps.on_ray import RETRIES, OnRay
from runners.training.api import refuse_unlike, resumed_config, train

# A run's folder; without a shared disk, its files; or why it could not be prepared.
_Job: TypeAlias = Path | dict[str, bytes] | Exception
_STOPPED = "it was stopped by a signal, and saved"


@dataclass
class SweptRun:
    path: Path
    settings: Flat  # those that the sweep varies
    summary: dict[str, Any] = field(default_factory=dict)
    error: str | None = None


_Waiting: TypeAlias = list[tuple[SweptRun, Config]]


@trust.accepts_trust
def sweep(
    grid: Mapping[str, Any] | None = None,
    settings: Mapping[str, Any] | None = None,
    /,
    *,
    config: str | Path | None = None,
    out: str | Path = "runs/sweep",
    workers: int | str | None = None,
    ray: str | None = None,
    quiet: bool = False,
    **more_settings: Any,
) -> list[SweptRun]:
    """Train each combination, as in `sweep({"algo": ["a2c", "ppo"], "seed": range(3)})`."""
    settings = {**(settings or {}), **more_settings}
    most = None if workers is None else at_least("workers", workers, 1)
    grid, fixed = flatten(grid or {}), flatten(settings)
    if both := grid.keys() - without(grid, fixed).keys():
        raise UsageError(f"{min(both)} is both varied and set; leave one out")
    shared, table = split_off_grid(files.read(config or files.ConfigFile()))
    if shared.run:
        trust.admit(
            [entry for point in points(table).values() for entry in point.items()], shared.run
        )
    seed = {k: v for k, v in (shared.settings | settings).items() if canonical(k) == "seed"}
    folder, console = Path(out).expanduser(), plain_console(stderr=True, quiet=quiet)
    named = points(seed, without(table, fixed), grid)
    algos = {Path(str(each["algo"])).stem for each in named.values() if "algo" in each}
    shared = replace(shared, plugins=(*shared.plugins, *algos))
    runs = [SweptRun(folder / name, each) for name, each in named.items()]
    waiting = _unfinished(runs, settings, shared)
    failed = [run for run in runs if run.error]
    if len(failed) == len(runs):
        raise UsageError(str(runs[0].error))
    for run in failed:
        console.print(f"{run.path.name} cannot run: {run.error}")
    done = len(runs) - len(waiting) - len(failed)
    console.print(f"{len(waiting)} runs to train in {folder}; {done} are finished already")
    if not waiting:
        return runs

    opened = closing(Local(most) if ray is None else OnRay(ray, most))
    with caught_signals(first_interrupts=True), opened as executor:
        share = hardware.threads_for_each(executor.cpus, min(len(runs), most or len(runs)))
        threads = max(each.threads or min(share, executor.most_threads) for _, each in waiting)
        # A cluster stops a run in order to give its node to others, so it goes on elsewhere.
        for _ in range(1 if executor.shares_disk else 1 + RETRIES):
            waiting = _train_all(waiting, threads, executor, console)
    return runs


def _train_all(waiting: _Waiting, threads: int, executor: Executor, console: Any) -> _Waiting:
    """Returns those that a signal stopped."""
    gpu, stopped = any(each.device != "cpu" for _, each in waiting), []
    jobs = (_job(run, each, threads, executor) for run, each in waiting)
    for count, outcome in enumerate(executor.map(_train, jobs, threads, gpu), 1):
        run, _ = waiting[outcome.index]
        contents, run.error = outcome.result or ({}, outcome.error)
        if contents:
            RunFolder(run.path).unpack(contents)
        run.summary = RunFolder(run.path).read_summary()
        if run.error == _STOPPED:
            stopped.append((run, RunFolder(run.path).read_config()))
        ending = f"failed: {run.error}" if run.error else "finished"
        console.print(f"{count} / {len(waiting)}  {run.path.name} {ending}")
    return stopped


def _unfinished(runs: list[SweptRun], settings: Flat, shared: files.ConfigFile) -> _Waiting:
    """Also fills in the finished runs' summaries, and the errors of those that cannot start."""
    waiting = []
    for run in runs:
        folder, asked = RunFolder(run.path), settings | run.settings
        try:
            config = fresh = resolve(asked, shared)
            if folder.is_run:
                config = resumed_config(folder, shared, asked)
                # What is not asked for must agree too. A longer run keeps its schedules.
                fresh = fresh.model_copy(update={"schedule_steps": config.schedule_steps})
                refuse_unlike(folder, *map(identity.experiment, (config, fresh)))
                refuse_unlike(folder, {"steps": config.steps}, {"steps": fresh.steps})
            else:
                folder.refuse_if_used()
            if _is_finished(folder, config):
                run.summary = folder.read_summary()
            else:
                waiting.append((run, config))
        except UsageError as error:
            run.error = str(error)
    return waiting


def _is_finished(folder: RunFolder, config: Config) -> bool:
    summary = folder.read_summary()
    if summary.get("steps", 0) < config.steps:
        return False
    if [each["code"] for each in folder.releases()[-1:]] != [identity.code(config)]:
        raise UsageError(
            f"{folder.path} was trained by other code; remove it, or give another --out"
        )
    return config.final_games in (0, summary.get("evaluation", {}).get("games"))


def _job(run: SweptRun, config: Config, threads: int, executor: Executor) -> _Job:
    folder = RunFolder(run.path)
    try:
        with folder.locked():
            folder.write_config(config.model_copy(update={"threads": config.threads or threads}))
            return folder.path.absolute() if executor.shares_disk else folder.pack()
    except (UsageError, RunError) as error:
        return error


def _train(job: _Job) -> tuple[dict[str, bytes], str | None]:
    """The files that go back, whatever has happened, and the error."""
    if isinstance(job, Exception):
        raise job
    if isinstance(job, Path):
        return {}, _finish(job)
    with tempfile.TemporaryDirectory(prefix="spacewar-") as scratch, caught_signals():
        folder = RunFolder(scratch)
        folder.unpack(job)
        error = _finish(folder.path)
        return folder.pack(), error


def _finish(path: Path) -> str | None:
    try:
        # The sweep has opened this run already, and a node may not have the user's home.
        return _STOPPED if train(resume=path, quiet=True, trust=True).signal else None
    except RunError as error:
        return str(error)
