"""`spacewar-train` as a function."""

import math
import os
import signal
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from algos.parts import ranks
from runners import hardware, plugins
from runners.config import player_names
from runners.config.files import ConfigSource, as_table
from runners.config.resolve import resolve
from runners.config.schema import BOOKKEEPING, Config
from runners.config.values import above_zero, flatten
from runners.errors import UsageError
from runners.run_folder import RunFolder
from runners.training.display import Display
from runners.training.loop import Loop
from runners.training.trainer import Trainer

_MAY_CHANGE_ON_RESUME = {"steps", *BOOKKEEPING}


@dataclass(frozen=True)
class Run:
    path: Path
    config: Config
    summary: dict[str, Any]  # as in summary.json
    signal: int | None  # the one that stopped it early
    rank: int = 0  # under torchrun; only rank 0 writes and evaluates


def train(
    settings: Mapping[str, Any] | None = None,
    /,
    *,
    config: str | Path | None = None,
    out: str | Path | None = None,
    resume: str | Path | None = None,
    minutes: float | str | None = None,
    quiet: bool = False,
    **more_settings: Any,
) -> Run:
    """Train, as in `train(algo="a2c", obs="vector", steps="2M", gamma=0.99)`."""
    settings = {**(settings or {}), **more_settings}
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
        writes = ranks.own() == 0
        ranks.wait_for_all()  # each has looked at the folder before one changes it
        if folder is None:
            folder = RunFolder(ranks.everyones(RunFolder.new(resolved).path if writes else "")[0])
        with folder.locked() if writes else nullcontext(), _caught_signals() as signals:
            if writes and not resumes:
                folder.refuse_if_used()  # again, now that no one else can write
            loop = Loop(trainer, folder, Display(resolved, folder.path, quiet or not writes))
            if writes:
                folder.write_config(resolved)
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
    folder.announce_plugins()
    stored = folder.read_config()
    # Another algorithm would refuse the run's settings, with a message that hides the cause.
    algo = plugins.resolve_name("algo", str(settings.get("algo", stored.algo)))
    same_algo = _content("algo", algo) == _content("algo", stored.algo)
    asked = folder.read_config(settings, config) if same_algo else resolve(settings, config)
    before, after = flatten(as_table(stored)), flatten(as_table(asked))
    for key in [key for key in after if key not in _MAY_CHANGE_ON_RESUME]:
        if _content(key, before.get(key)) != _content(key, after[key]):
            raise UsageError(
                f"{key} is {before.get(key)!r} in {folder.path}, "
                f"so it cannot be resumed with {after[key]!r}"
            )
    return stored.model_copy(update={key: getattr(asked, key) for key in _MAY_CHANGE_ON_RESUME})


def _content(key: str, value: Any) -> Any:
    """A plug-in and the run's copy of it are the same setting, and so are an opponent and its."""
    if key == "opponents" and value is not None:
        return [player_names.label(name) for name in value]
    is_plugin = key in plugins.KINDS and plugins.is_file(value) and Path(value).is_file()
    return Path(value).read_bytes() if is_plugin else value


@contextmanager
def _caught_signals() -> Iterator[list[int]]:
    """The first Ctrl-C or SIGTERM waits for the cycle's end; a second does not."""
    caught: list[int] = []

    def catch(number: int, _: object) -> None:
        if caught:
            raise KeyboardInterrupt
        caught.append(number)

    may_catch = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if may_catch else ()
    previous = {number: signal.signal(number, catch) for number in numbers}
    try:
        yield caught
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
