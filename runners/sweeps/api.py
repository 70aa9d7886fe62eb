"""`spacewar sweep` as a function."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from runners import hardware
from runners.config import files
from runners.config.schema import Config
from runners.config.values import Flat
from runners.errors import UsageError
from runners.outputs import plain_console
from runners.runs import identity, trust
from runners.runs.folder import RunFolder
from runners.sweeps import jobs
from runners.sweeps.executors import Executor
from runners.sweeps.grid import plan, points
from runners.sweeps.on_ray import RETRIES
from runners.sweeps.where import Where


@dataclass
class SweptRun:
    path: Path
    settings: Flat  # those that the sweep varies
    summary: dict[str, Any] = field(default_factory=dict)
    error: str | None = None


class Request(NamedTuple):
    run: SweptRun
    settings: Flat  # besides the run's own
    config: files.ConfigFile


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
    together: int | str = 1,
    ray: str | None = None,
    quiet: bool = False,
    **more_settings: Any,
) -> list[SweptRun]:
    """Train each combination, as in `sweep({"algo": ["a2c", "ppo"], "seed": range(3)})`."""
    where = Where.checked(workers, together, ray)
    axes, settings, shared = plan(grid or {}, {**(settings or {}), **more_settings}, config)
    folder = Path(out).expanduser()
    runs = [SweptRun(folder / name, each) for name, each in points(axes).items()]
    train_runs([Request(run, settings, shared) for run in runs], folder, where, quiet)
    return runs


def train_runs(requests: list[Request], folder: Path, where: Where, quiet: bool) -> None:
    """Fills in each run's summary or its error."""
    console, runs = plain_console(stderr=True, quiet=quiet), [each.run for each in requests]
    waiting = _unfinished(requests)
    failed = [run for run in runs if run.error]
    if len(failed) == len(runs):
        raise UsageError(str(runs[0].error))
    for run in failed:
        console.print(f"{run.path.name} cannot run: {run.error}")
    done = len(runs) - len(waiting) - len(failed)
    console.print(f"{len(waiting)} runs to train in {folder}; {done} are finished already")
    if not waiting:
        return

    with where.executor() as executor:
        processes = min(math.ceil(len(runs) / where.together), where.workers or len(runs))
        share = hardware.threads_for_each(executor.cpus, processes)
        threads = max(each.threads or min(share, executor.most_threads) for _, each in waiting)
        # A cluster stops a run in order to give its node to others, so it goes on elsewhere.
        for _ in range(1 if executor.shares_disk else 1 + RETRIES):
            waiting = _train_all(waiting, threads, executor, console)


def _train_all(waiting: _Waiting, threads: int, executor: Executor, console: Any) -> _Waiting:
    """Returns those that a signal stopped."""
    gpu, stopped = any(each.device != "cpu" for _, each in waiting), []
    ready = (jobs.prepare(RunFolder(run.path), each, threads, executor) for run, each in waiting)
    for count, outcome in enumerate(executor.map(jobs.perform, ready, threads, gpu), 1):
        run, _ = waiting[outcome.index]
        run.error = jobs.collect(RunFolder(run.path), outcome)
        run.summary = RunFolder(run.path).read_summary()
        if run.error == jobs.STOPPED:
            stopped.append((run, RunFolder(run.path).read_config()))
        ending = f"failed: {run.error}" if run.error else "finished"
        console.print(f"{count} / {len(waiting)}  {run.path.name} {ending}")
    return stopped


def _unfinished(requests: list[Request]) -> _Waiting:
    """Also fills in the finished runs' summaries, and the errors of those that cannot start."""
    waiting = []
    for run, settings, shared in requests:
        folder, asked = RunFolder(run.path), settings | run.settings
        try:
            config = jobs.config_for(folder, asked, shared)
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
