"""A run's files. Each is replaced whole, so a crash leaves the previous version."""

import csv
import json
import logging
import os
import pickle
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import IO, Any

import torch
from filelock import FileLock, Timeout

from runners import plugins
from runners.config import files, player_names
from runners.config.resolve import resolve
from runners.config.schema import SPACEWAR, Config
from runners.errors import RunError, UsageError
from runners.formats import FORMAT, upgraded

POLICY_KEYS = ("steps", "spec", "policy")  # the part of a checkpoint that playing needs
_LOCK = ".lock"
_LEFTOVERS = {_LOCK, "plugins", "opponents", "config.toml.partial"}  # of a start that was killed


class RunFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        self.config_file = self.path / "config.toml"
        self.checkpoint_file = self.path / "checkpoint.pt"
        self.best_file = self.path / player_names.BEST
        self.metrics_file = self.path / "metrics.csv"
        self.summary_file = self.path / "summary.json"

    @classmethod
    def new(cls, config: Config) -> "RunFolder":
        """Claim an unused name under runs/."""
        task = config.obs if config.env == SPACEWAR else config.env.split(":")[-1].split("/")[-1]
        stem = f"{Path(config.algo).stem}-{task}-seed{config.seed}-{datetime.now():%Y%m%d-%H%M%S}"
        for attempt in count(1):
            path = Path("runs", stem if attempt == 1 else f"{stem}-{attempt}")
            try:
                path.mkdir(parents=True)
                break
            except FileExistsError:
                if not path.is_dir():
                    raise
        return cls(path)

    @property
    def is_run(self) -> bool:
        return self.config_file.is_file()

    def refuse_if_used(self) -> None:
        if self.is_run:
            raise UsageError(f"{self.path} already holds a run; go on with it by --resume")
        if self.path.exists() and (
            not self.path.is_dir() or {file.name for file in self.path.iterdir()} - _LEFTOVERS
        ):
            raise UsageError(f"{self.path} exists and is not an empty folder")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The system drops the lock when its process dies, however it dies."""
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.path / _LOCK).acquire(blocking=False)
        except Timeout:
            raise UsageError(f"another process is training in {self.path}") from None
        with lock:
            yield

    def write_config(self, config: Config) -> None:
        """Plug-ins and opponents are copied in, so that what becomes of them changes nothing."""
        kept = tuple(self._keep(*each) for each in enumerate(config.opponents))
        copies: dict[str, Any] = {"opponents": kept}
        for kind in plugins.KINDS:
            if plugins.is_file(source := getattr(config, kind)):
                copies[kind] = f"plugins/{kind}/{Path(source).name}"
                copy = self.path / copies[kind]
                copy.parent.mkdir(parents=True, exist_ok=True)
                if not (copy.exists() and copy.samefile(source)):
                    shutil.copyfile(source, copy)
        with replacing(self.config_file) as file:
            file.write(files.as_toml(config.model_copy(update=copies)).encode())

    def _keep(self, place: int, opponent: str) -> str:
        if opponent in player_names.BUILT_IN:
            return opponent
        copy = f"opponents/{place}/{player_names.label(opponent)}"
        if Path(opponent).resolve() != (self.path / copy).resolve():
            folder, weights = RunFolder.of_player(opponent)
            folder.copy_policy(weights, RunFolder(self.path / copy))
        return copy

    @classmethod
    def of_player(cls, name: str) -> tuple["RunFolder", Path]:
        """The folder and the file of weights of a run, its best.pt or a shipped policy."""
        folder, is_best = player_names.locate(name)
        run = cls(folder)
        return run, run.best_file if is_best else run.checkpoint_file

    def copy_policy(self, weights: Path, target: "RunFolder") -> None:
        """Make a folder that can play, but cannot be resumed."""
        config, state = self.read_config(), self.read_checkpoint(weights, lazily=True)
        named = [each if each in player_names.BUILT_IN else "self" for each in config.opponents]
        target.path.mkdir(parents=True, exist_ok=True)
        target.write_checkpoint({key: state[key] for key in POLICY_KEYS})
        target.write_config(config.model_copy(update={"opponents": tuple(named)}))

    def read_config(
        self, settings: Mapping[str, Any] | None = None, config: files.ConfigSource = None
    ) -> Config:
        """The run's settings, with these changes."""
        return resolve(settings or {}, config, base=self.config_file)

    def announce_plugins(self) -> None:
        """Name the Python files that opening this run executes."""
        settings = files.read(self.config_file).settings
        names = [str(settings.get(kind, "")) for kind in plugins.KINDS]
        for file in filter(plugins.is_file, names):
            logging.getLogger(__name__).warning("Executing the run's plug-in %s", file)

    def write_checkpoint(self, state: dict[str, Any], path: Path | None = None) -> None:
        with replacing(path or self.checkpoint_file, durable=True) as file:
            torch.save({"format": FORMAT} | state, file)

    def read_checkpoint(self, path: Path | None = None, *, lazily: bool = False) -> dict[str, Any]:
        """Runs no pickled code. Read `lazily`, a tensor costs nothing until it is used."""
        path = path or self.checkpoint_file
        if not path.is_file():
            raise UsageError(f"{self.path} has no {path.name} yet")
        try:
            state = torch.load(path, map_location="cpu", weights_only=True, mmap=lazily)
        except (RuntimeError, OSError, EOFError, pickle.UnpicklingError) as error:
            raise UsageError(f"{path} is damaged, or is not a checkpoint") from error
        found = state.get("format") if isinstance(state, dict) else None
        if found not in range(1, FORMAT + 1):
            raise UsageError(f"{path} has format {found}; this spacewar-rl reads 1 to {FORMAT}")
        return upgraded(state)

    def write_summary(self, summary: dict[str, Any]) -> None:
        with replacing(self.summary_file) as file:
            file.write(json.dumps(summary, indent=2).encode() + b"\n")

    def read_summary(self) -> dict[str, Any]:
        """Empty before the first checkpoint."""
        return json.loads(self.summary_file.read_bytes()) if self.summary_file.exists() else {}

    def read_metrics(self) -> list[dict[str, str]]:
        """Without a last line that a crash or a full disk cut short."""
        with self.metrics_file.open(encoding="utf-8-sig", newline="") as file:
            return list(csv.DictReader(line for line in file if line.endswith("\n")))

    def pack(self) -> dict[str, bytes]:
        """Every file, by its path within the run."""
        found = [file for file in self.path.rglob("*") if file.is_file() and file.name != _LOCK]
        return {file.relative_to(self.path).as_posix(): file.read_bytes() for file in found}

    def unpack(self, contents: Mapping[str, bytes]) -> None:
        """The summary comes last, so that a run cut short here does not look finished."""
        with self.locked():
            for name in sorted(contents, key=lambda name: name == self.summary_file.name):
                (self.path / name).parent.mkdir(parents=True, exist_ok=True)
                with replacing(self.path / name) as file:
                    file.write(contents[name])


@contextmanager
def replacing(path: Path, *, durable: bool = False) -> Iterator[IO[bytes]]:
    partial = path.with_name(f"{path.name}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        partial.replace(path)
    except (OSError, RuntimeError) as error:  # torch.save wraps the former in the latter
        cause = error if isinstance(error, OSError) else error.__context__ or error
        raise RunError(f"cannot write {path}: {cause}") from error
    finally:
        partial.unlink(missing_ok=True)
