"""`spacewar-train` as a function."""

import math
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from algos.parts import ranks
from runners import hardware
from runners.config.files import ConfigSource
from runners.config.resolve import resolve
from runners.config.schema import Config
from runners.config.values import Flat, above_zero
from runners.errors import UsageError
from runners.runs import identity, plugins
from runners.runs.folder import RunFolder
from runners.runs.trust import accepts_trust
from runners.stopping import caught_signals
from runners.training.agent import refuse_idle_backbone
from runners.training.display import Display
from runners.training.loop import Loop, OnLog
from runners.training.trainer import Trainer


@dataclass(frozen=True)
class Run:
    path: Path
    config: Config
    summary: dict[str, Any]  # as in summary.json
    signal: int | None  # the one that stopped it early
    rank: int = 0  # under torchrun; only rank 0 writes and evaluates


@accepts_trust
def train(
    settings: Mapping[str, Any] | None = None,
    /,
    *,
    config: str | Path | None = None,
    out: str | Path | None = None,
    resume: str | Path | None = None,
    minutes: float | str | None = None,
    quiet: bool = False,
    on_log: OnLog | None = None,
    **more_settings: Any,
) -> Run:
    """Train, as in `train(algo="a2c", obs="vector", steps="2M", gamma=0.99)`.

    Any setting is a keyword. `algo` may be a class, and `env` a function. `on_log` is given each
    logged line, with its `step`; if it returns True, the run saves and stops.
    """
    settings = plugins.as_named({**(settings or {}), **more_settings})
    seconds = math.inf if minutes is None else 60 * above_zero("minutes", minutes)
    if out is not None and resume is not None and Path(out).resolve() != Path(resume).resolve():
        raise UsageError("--resume names the run's folder, so leave out --out")
    named = resume if resume is not None else out
    folder = None if named is None else RunFolder(named)
    resumes = resume is not None and folder is not None and folder.is_run
    if folder and resumes:
        resolved = resumed_config(folder, config, settings)
    elif resume is not None and not settings and config is None:
        raise UsageError(f"{resume} holds no run; give a run's flags too, to start one there")
    else:
        resolved = resolve(settings, config)
        if folder:
            folder.refuse_if_used()

    # What cannot work fails before any file is made.
    with _joined_ranks(resolved), closing(Trainer(resolved)) as trainer:
        if not (folder and folder.checkpoint_file.exists()):
            refuse_idle_backbone(resolved, trainer.env.spec)
        writes = ranks.own() == 0
        ranks.wait_for_all()  # each has looked at the folder before one changes it
        if folder is None:
            folder = RunFolder(ranks.everyones(RunFolder.new(resolved).path if writes else "")[0])
        with folder.locked() if writes else nullcontext(), caught_signals() as signals:
            if writes and not resumes:
                folder.refuse_if_used()  # again, now that no one else can write
            display = Display(trainer, folder.path, quiet or not writes)
            loop = Loop(trainer, folder, display, on_log)
            if writes:
                folder.write_config(resolved, _releases(folder, trainer))
            deadline = time.monotonic() + seconds
            summary = loop.run(lambda: bool(signals), deadline)
        ranks.wait_for_all()
        return Run(folder.path, resolved, summary, signals[0] if signals else None, ranks.own())


@contextmanager
def _joined_ranks(config: Config) -> Iterator[None]:
    """Meet the other processes, if torchrun started several."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1 or ranks.count() > 1:
        yield
        return
    on_gpu = hardware.choose_device(config.device).type == "cuda"
    torch.distributed.init_process_group("cpu:gloo,cuda:nccl" if on_gpu else "gloo")
    try:
        yield
    finally:
        torch.distributed.destroy_process_group()


def resumed_config(folder: RunFolder, config: ConfigSource, settings: dict[str, Any]) -> Config:
    # First, since another algorithm would refuse the run's settings, and so hide the cause.
    if "algo" in settings:
        algo = {"algo": plugins.resolve_name("algo", str(settings["algo"]))}
        refuse_unlike(folder, {"algo": folder.experiment().get("algo")}, identity.experiment(algo))
    asked, stored = folder.read_config(settings, config), folder.read_config()
    refuse_unlike(folder, identity.experiment(stored), identity.experiment(asked))
    least = min(stored.steps, max(folder.read_summary().get("steps", 0), stored.schedule_steps))
    if asked.steps < least:
        raise UsageError(
            f"steps is {stored.steps:,} in {folder.path}; a run cannot be made shorter"
        )
    return stored.model_copy(update={k: v for k, v in asked if k in identity.MAY_CHANGE})


def refuse_unlike(folder: RunFolder, stored: Flat, asked: Flat) -> None:
    if key := identity.difference(stored, asked):
        raise UsageError(
            f"{key} is {stored.get(key)!r} in {folder.path}, "
            f"so it cannot be resumed with {asked.get(key)!r}"
        )


def _releases(folder: RunFolder, trainer: Trainer) -> list[dict[str, Any]]:
    """With this one, if its code is new to the run and is about to train it."""
    if trainer.steps >= trainer.config.steps:
        return folder.releases()
    earlier = [each for each in folder.releases() if each["step"] < trainer.steps]
    now = {"step": trainer.steps} | identity.this_release(trainer.config)
    return earlier if earlier and earlier[-1]["code"] == now["code"] else [*earlier, now]
