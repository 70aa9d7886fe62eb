"""One run as a job for an executor: made ready here, trained there, and brought back."""

import tempfile
from pathlib import Path
from typing import NamedTuple

from runners.config import files
from runners.config.resolve import resolve
from runners.config.schema import Config
from runners.config.values import Flat
from runners.errors import RunError, UsageError
from runners.runs import identity
from runners.runs.folder import RunFolder
from runners.stopping import caught_signals
from runners.sweeps.executors import Executor, Outcome
from runners.training.api import refuse_unlike, resumed_config, train
from runners.training.loop import OnLog

STOPPED = "it was stopped by a signal, and saved"


class Job(NamedTuple):
    run: Path | dict[str, bytes]  # its folder; or without a shared disk, its files
    on_log: OnLog | None = None


def config_for(folder: RunFolder, asked: Flat, shared: files.ConfigFile) -> Config:
    """Refuses a folder that holds anything else than this run."""
    config = fresh = resolve(asked, shared)
    if not folder.is_run:
        folder.refuse_if_used()
        return config
    config = resumed_config(folder, shared, asked)
    # What is not asked for must agree too. A longer run keeps its schedules.
    fresh = fresh.model_copy(update={"schedule_steps": config.schedule_steps})
    refuse_unlike(folder, *map(identity.experiment, (config, fresh)))
    refuse_unlike(folder, {"steps": config.steps}, {"steps": fresh.steps})
    return config


def prepare(
    folder: RunFolder, config: Config, threads: int, executor: Executor, on_log: OnLog | None = None
) -> Job | Exception:
    try:
        with folder.locked():
            folder.write_config(config.model_copy(update={"threads": config.threads or threads}))
            return Job(folder.path.absolute() if executor.shares_disk else folder.pack(), on_log)
    except (UsageError, RunError) as error:
        return error


def perform(job: Job | Exception) -> tuple[dict[str, bytes], str | None]:
    """The files that go back, whatever has happened, and the error."""
    if isinstance(job, Exception):
        raise job
    if isinstance(job.run, Path):
        return {}, _finish(job.run, job.on_log)
    with tempfile.TemporaryDirectory(prefix="spacewar-") as scratch, caught_signals():
        folder = RunFolder(scratch)
        folder.unpack(job.run)
        error = _finish(folder.path, job.on_log)
        return folder.pack(), error


def _finish(path: Path, on_log: OnLog | None) -> str | None:
    try:
        # It was opened when it was prepared, and a node may not have the user's home.
        return STOPPED if train(resume=path, quiet=True, trust=True, on_log=on_log).signal else None
    except RunError as error:
        return str(error)


def collect(folder: RunFolder, outcome: Outcome) -> str | None:
    """Returns the run's error."""
    contents, error = outcome.result or ({}, outcome.error)
    if contents:
        folder.unpack(contents)
    return error
