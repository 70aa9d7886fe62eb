"""`spacewar sweep` as a function."""

import tempfile
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

from runners import hardware
from runners.config import files
from runners.config.resolve import resolve
from runners.config.schema import Config
from runners.config.values import Flat, at_least
from runners.errors import RunError, UsageError, canonical
from runners.run_folder import RunFolder
from runners.sweeps.executors import Executor
from runners.sweeps.grid import points, split_off_grid
from runners.sweeps.local import Local
from runners.sweeps.on_ray import OnRay
from runners.terminal import plain_console
from runners.training.api import resumed_config, train

# A run's folder; without a shared disk, its files; or why it could not be prepared.
_Job: TypeAlias = Path | dict[str, bytes] | Exception


@dataclass
class SweptRun:
    path: Path
    settings: Flat  # those that the sweep varies
    summary: dict[str, Any] = field(default_factory=dict)
    error: str | None = None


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
    shared, table = split_off_grid(files.read(config or files.ConfigFile()))
    seed = {k: v for k, v in (shared.settings | settings).items() if canonical(k) == "seed"}
    folder, console = Path(out).expanduser(), plain_console(stderr=True, quiet=quiet)
    runs = [SweptRun(folder / name, each) for name, each in points(seed, table, grid or {}).items()]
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

    with closing(Local(most) if ray is None else OnRay(ray, most)) as executor:
        share = hardware.threads_for_each(executor.cpus, min(len(runs), most or len(runs)))
        threads = max(each.threads or min(share, executor.most_threads) for _, each in waiting)
        gpu = any(each.device != "cpu" for _, each in waiting)
        jobs = (_job(run, each, threads, executor) for run, each in waiting)
        for count, outcome in enumerate(executor.map(_train, jobs, threads, gpu), 1):
            run, _ = waiting[outcome.index]
            if outcome.result:
                RunFolder(run.path).unpack(outcome.result)
            run.summary, run.error = RunFolder(run.path).read_summary(), outcome.error
            ending = f"failed: {run.error}" if run.error else "finished"
            console.print(f"{count} / {len(waiting)}  {run.path.name} {ending}")
    return runs


def _unfinished(
    runs: list[SweptRun], settings: Flat, shared: files.ConfigFile
) -> list[tuple[SweptRun, Config]]:
    """Also fills in the finished runs' summaries, and the errors of those that cannot start."""
    waiting = []
    for run in runs:
        folder, asked = RunFolder(run.path), settings | run.settings
        try:
            if folder.is_run:
                config = resumed_config(folder, shared, asked)
            else:
                config = resolve(asked, shared)
                folder.refuse_if_used()
        except UsageError as error:
            run.error = str(error)
            continue
        summary = folder.read_summary()
        evaluated = "evaluation" in summary or not config.final_games
        if summary.get("steps", 0) >= config.steps and evaluated:
            run.summary = summary
        else:
            waiting.append((run, config))
    return waiting


def _job(run: SweptRun, config: Config, threads: int, executor: Executor) -> _Job:
    folder = RunFolder(run.path)
    try:
        with folder.locked():
            folder.write_config(config.model_copy(update={"threads": config.threads or threads}))
            return folder.path.absolute() if executor.shares_disk else folder.pack()
    except (UsageError, RunError) as error:
        return error


def _train(job: _Job) -> dict[str, bytes] | None:
    if isinstance(job, Exception):
        raise job
    if isinstance(job, Path):
        _finish(job)
        return None
    with tempfile.TemporaryDirectory(prefix="spacewar-") as scratch:
        folder = RunFolder(scratch)
        folder.unpack(job)
        _finish(folder.path)
        return folder.pack()


def _finish(path: Path) -> None:
    if train(resume=path, quiet=True).signal:
        raise RunError("it was stopped by a signal, and saved")
