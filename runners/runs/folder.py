"""A run's files. Each is replaced whole, so a crash leaves the previous version."""

import csv
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from runners import outputs
from runners.config import files
from runners.config.resolve import resolve
from runners.config.schema import Config
from runners.errors import UsageError
from runners.runs import formats, identity, plugins, sources
from runners.tasks import player_names
from runners.tasks.registry import task_for

POLICY_KEYS = ("steps", "spec", "policy")  # the part of a checkpoint that playing needs
_LOCK = ".lock"
# What a start that was killed leaves beside its lock.
_LEFTOVERS = {
    "plugins",
    "opponents",
    "initial",
    "identity.json",
    "identity.json.partial",
    "config.toml.partial",
}


class RunFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        self.config_file = self.path / "config.toml"
        self.identity_file = self.path / "identity.json"
        self.checkpoint_file = self.path / player_names.LAST
        self.best_file = self.path / player_names.BEST
        self.metrics_file = self.path / "metrics.csv"
        self.summary_file = self.path / "summary.json"

    @classmethod
    def new(cls, config: Config) -> "RunFolder":
        """Claim an unused name under runs/."""
        task = task_for(config).slug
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
        return files.holds_a_run(self.path)

    def refuse_if_used(self) -> None:
        if self.is_run:
            raise UsageError(f"{self.path} already holds a run; go on with it by --resume")
        if self.config_file.exists():
            raise UsageError(f"{self.config_file} is not a run's; give it as --config, elsewhere")
        names = {file.name for file in self.path.iterdir()} if self.path.is_dir() else set()
        if self.path.is_file() or (names - _LEFTOVERS - {_LOCK} if _LOCK in names else names):
            raise UsageError(f"{self.path} exists and is not an empty folder")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The system drops the lock when its process dies, if the file system has locks."""
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.path / _LOCK).acquire(timeout=0)
        except Timeout:
            raise UsageError(
                f"another process is training in {self.path}; "
                f"if none is, delete {self.path / _LOCK}"
            ) from None
        with lock:
            yield

    def write_config(self, config: Config, releases: list[dict[str, Any]] | None = None) -> None:
        """Plug-ins and weights are copied in, so that what becomes of them changes nothing."""
        opponents = [self._keep(*each) for each in enumerate(player_names.opponents_in(config))]
        copies: dict[str, Any] = {}
        for kind in plugins.KINDS:
            if plugins.is_file(source := getattr(config, kind, "")):
                copies[kind] = f"plugins/{kind}/{Path(source).name}"
                for place, content in sources.with_imports(Path(source)).items():
                    copy = self.path / "plugins" / kind / place
                    copy.parent.mkdir(parents=True, exist_ok=True)
                    if not (copy.exists() and copy.read_bytes() == content):
                        outputs.write(copy, content)
        if config.init_from:
            copies["init_from"] = f"initial/{Path(config.init_from).parent.name}/checkpoint.pt"
            copy = self.path / copies["init_from"]
            copy.parent.mkdir(parents=True, exist_ok=True)
            state = formats.read(Path(config.init_from), lazily=True)
            formats.write({key: state[key] for key in POLICY_KEYS}, copy)
            config = config.model_copy(update={"init_from": str(copy)})
        # An opponent that is still training may have moved on since it was copied.
        kept = [
            each if each in player_names.BUILT_IN else str(self.path / each) for each in opponents
        ]
        record = {
            "settings": identity.experiment(_against(config, kept)),
            "releases": self.releases() if releases is None else releases,
        }
        contents = [
            (self.identity_file, _as_json(record)),
            (
                self.config_file,
                files.as_toml(_against(config, opponents).model_copy(update=copies)).encode(),
            ),
        ]
        # In this order, a kill leaves neither a lone config nor an old one that seems edited.
        for file, content in reversed(contents) if self.config_file.exists() else contents:
            outputs.write(file, content)

    def _keep(self, place: int, opponent: str) -> str:
        if opponent in player_names.BUILT_IN:
            return opponent
        copy = f"opponents/{place}/{player_names.label(opponent)}"
        if Path(opponent).resolve() != (self.path / copy).resolve():
            weights = player_names.weights(opponent)
            RunFolder(weights.parent).copy_policy(weights, RunFolder(self.path / copy))
        RunFolder(self.path / copy).read_config()  # a sweep's workers trust what was opened here
        return copy

    def copy_policy(self, weights: Path, target: "RunFolder") -> None:
        """Make a folder that can play, but cannot be resumed."""
        config, state = self.read_config(), self.read_checkpoint(weights, lazily=True)
        named = [
            each if each in player_names.BUILT_IN else player_names.SELF
            for each in player_names.opponents_in(config)
        ]
        target.path.mkdir(parents=True, exist_ok=True)
        target.write_checkpoint({key: state[key] for key in POLICY_KEYS})
        target.write_config(_against(config, named), self.releases())

    def read_config(
        self,
        settings: Mapping[str, Any] | None = None,
        config: files.ConfigSource = None,
        *,
        to_play: bool = False,
    ) -> Config:
        """The run's settings, with these changes."""
        self.experiment()
        return resolve(settings or {}, config, base=self.config_file, to_play=to_play)

    def experiment(self) -> dict[str, Any]:
        """As `identity.experiment`, after making sure that nothing has been edited since."""
        stored = files.read(self.config_file)
        found = identity.experiment(stored.settings | stored.conditional)
        recorded = _read_json(self.identity_file).get("settings", found)
        if key := identity.difference(recorded, found):
            raise UsageError(
                f"{self.path} was trained with {key} = {recorded.get(key)!r}, but now has "
                f"{found.get(key)!r}; undo the edit, and give changes by --set or as a new run"
            )
        return found

    def releases(self) -> list[dict[str, Any]]:
        """Those that have trained this run, oldest first, each from its `step`."""
        if recorded := _read_json(self.identity_file):
            return list(recorded.get("releases", []))
        version = self.read_summary().get("versions", {}).get("spacewar-rl")
        return [{"step": 0, "version": version, "code": version}] if version else []

    def write_checkpoint(self, state: dict[str, Any], path: Path | None = None) -> None:
        formats.write(state, path or self.checkpoint_file)

    def read_checkpoint(self, path: Path | None = None, *, lazily: bool = False) -> dict[str, Any]:
        return formats.read(path or self.checkpoint_file, lazily=lazily)

    def write_summary(self, summary: dict[str, Any]) -> None:
        outputs.write(self.summary_file, _as_json(summary))

    def read_summary(self) -> dict[str, Any]:
        """Empty before the first checkpoint."""
        return _read_json(self.summary_file)

    def read_metrics(self) -> list[dict[str, float]]:
        """Each line's values. A last line that a crash or a full disk cut short is left out."""
        try:
            with self.metrics_file.open(encoding="utf-8-sig", newline="") as file:
                lines = [line for line in file if line.endswith("\n")]
            # Where decimals have commas, spreadsheets part the columns by semicolons.
            is_european = bool(lines) and lines[0].replace('"', "").startswith("step;")
            delimiter, point = (";", ",") if is_european else (",", ".")
            rows = [
                {tag: float(cell.replace(point, ".")) for tag, cell in row.items() if cell}
                for row in csv.DictReader(lines, delimiter=delimiter)
            ]
            return [
                row | {"step": int(row["step"]), "seconds": row["seconds"]} for row in rows if row
            ]
        except (ValueError, KeyError, AttributeError, csv.Error) as error:
            raise UsageError(
                f"{self.metrics_file} is not a table of numbers by step and seconds: {error}"
            ) from error

    def pack(self) -> dict[str, bytes]:
        """Every file, by its path within the run."""
        found = [file for file in self.path.rglob("*") if file.is_file() and file.name != _LOCK]
        return {file.relative_to(self.path).as_posix(): file.read_bytes() for file in found}

    def unpack(self, contents: Mapping[str, bytes]) -> None:
        """The summary comes last, so that a run cut short here does not look finished."""
        with self.locked():
            for name in sorted(contents, key=lambda name: name == self.summary_file.name):
                (self.path / name).parent.mkdir(parents=True, exist_ok=True)
                outputs.write(self.path / name, contents[name])


def _against(config: Config, opponents: list[str]) -> Config:
    return config.model_copy(update={"opponents": tuple(opponents)}) if opponents else config


def _as_json(values: dict[str, Any]) -> bytes:
    return json.dumps(values, indent=2).encode() + b"\n"


def _read_json(file: Path) -> dict[str, Any]:
    """A missing or empty file holds nothing; resuming writes it again."""
    try:
        return dict(json.loads((file.exists() and file.read_bytes().strip()) or "{}"))
    except (ValueError, TypeError) as error:
        raise UsageError(f"{file} is damaged ({error}); empty it to go on without") from error
