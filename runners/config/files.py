"""Config files, and the presets that ship in `configs`."""

import os
import tomllib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from importlib import resources
from pathlib import Path
from typing import Any, TypeAlias

import tomli_w

from algos import registry
from runners.config.schema import Config
from runners.config.values import Flat, flatten
from runners.errors import UsageError, canonical, choose
from runners.runs import plugins
from runners.tasks import player_names
from runners.tasks.registry import INPUTS, kind_of

_MADE_BY_A_RUN = (
    "identity.json",
    "checkpoint.pt",
    "best.pt",
    "metrics.csv",
    "summary.json",
    "events.out.*",
)

# A run's own config is complete, so a setting that it lacks is newer than the run.
_IN_EVERY_RUN = {"backbone", "schedule_steps", "log_every", "checkpoint_every", "learner.cycle"}
_BEFORE_FORMAT_3 = {
    "network.width": 0,
    "network.depth": 0,
    "network.sets": False,
    "network.steady": False,
    "network.background": False,
    "network.grids": False,
    "learner.optimiser": "adam",
    "learner.adam_beta1": 0.9,
    "learner.adam_beta2": 0.99,
    "learner.adam_epsilon": 1e-8,
}


@dataclass(frozen=True)
class ConfigFile:
    """Plain settings, and `[for.ALGO.INPUT]` tables that hold only then.

    ALGO may also be a family, a plug-in's parent, its file without `.py`, or `any`.
    """

    settings: Flat = field(default_factory=dict)
    conditional: Flat = field(default_factory=dict)
    run: Path | None = None  # whose file this is, so that its code needs trust
    plugins: tuple[str, ...] = ()  # that it may have tables for, though another algorithm runs
    name: str = ""
    preset: "ConfigFile | None" = None  # on top of the default presets, in place of the GPU's

    @property
    def is_complete(self) -> bool:
        """As when a run wrote it."""
        return self.settings.keys() >= _IN_EVERY_RUN

    def entries(self) -> list[tuple[str, Any]]:
        return [*self.settings.items(), *self.conditional.items()]

    def tables(self, names: list[str], inputs: tuple[str, ...]) -> dict[str, Flat]:
        """Those that hold for an algorithm of these names, by heading, from the most general."""
        known = dict.fromkeys([*names, *registry.FAMILIES, *registry.available(), *self.plugins])
        for name in dict.fromkeys(key.split(".")[1] for key in self.conditional):
            choose("algorithm in a [for…] table:", name, known)
        prefixes = {
            f"for.{n}.{kind}": f"for.{canonical(n)}.{kind}." for kind in inputs for n in names
        }
        entries = self.conditional.items()
        return {
            heading: {key.removeprefix(prefix): x for key, x in entries if key.startswith(prefix)}
            for heading, prefix in prefixes.items()
        }


ConfigSource: TypeAlias = str | Path | ConfigFile | None


def read(name: str | Path | ConfigFile) -> ConfigFile:
    """A preset, or a file. Plug-ins and opponents that a file names are found beside it."""
    if isinstance(name, ConfigFile):
        return name
    path = Path(name).expanduser()
    if path.suffix.lower() != ".toml":
        presets = {file.name.removesuffix(".toml"): file for file in _shipped()}
        path = Path(str(presets[choose("config", str(name), sorted(presets), "a .toml file")]))
    try:
        flat = flatten(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except (OSError, ValueError) as error:
        raise UsageError(f"cannot read {path} as UTF-8 TOML: {error}") from error

    if flat.keys() >= _IN_EVERY_RUN and "fused" not in flat:
        flat = _from_before_format_3(flat)

    folder = path.parent
    has_copies = any((folder / "plugins" / kind).is_dir() for kind in plugins.KINDS)
    result = ConfigFile(
        run=folder if has_copies or holds_a_run(folder) else None,
        plugins=tuple(file.stem for file in folder.glob("*.py")),
        name=path.name,
    )
    for written, value in flat.items():
        parts = canonical(written).split(".")
        if "options" in parts:
            pass  # the env's own, whatever they are called
        elif parts[-1] in plugins.KINDS:
            value = _beside(path, value, plugins.is_file)
        elif parts[-1] == "init_from":
            value = _beside(path, value, lambda name: os.path.exists(folder / name))  # noqa: PTH110
        elif parts[-1] == "opponents":
            value = _beside(path, value, partial(player_names.is_run_within, path.parent))
        if parts[0] != "for":
            result.settings[written] = value
        elif parts[-1].strip() in ("algo", "env") and len(parts) == 4:
            raise UsageError(f"{written} in {path} would do nothing, since it chooses the table")
        elif len(parts) > 3 and parts[2] in INPUTS:
            result.conditional[".".join([*parts[:3], written.split(".", 3)[3]])] = value
        else:
            raise UsageError(f"{written} in {path} must be for.ALGO.{'|'.join(INPUTS)}.SETTING")
    return result


def _from_before_format_3(flat: Flat) -> Flat:
    online = {"learner.online": True} if "learner.step_rule" in flat else {}
    largest_error = {"learner.priority_eta": 1.0} if flat.get("algo") == "drqn" else {}
    huber = {"learner.huber": 1.0} if "learner.priority_alpha" in flat else {}
    huber = {} if "learner.atoms" in flat else huber
    own = kind_of(str(flat.get("env"))).before_format_3(flat)
    return _BEFORE_FORMAT_3 | online | largest_error | huber | own


def holds_a_run(folder: Path) -> bool:
    """A config alone is the user's own."""
    made = (file for pattern in _MADE_BY_A_RUN for file in folder.glob(pattern))
    return (folder / "config.toml").is_file() and any(made)


def _beside(path: Path, value: Any, is_path: Callable[[str], bool]) -> Any:
    if isinstance(value, list):
        return [_beside(path, each, is_path) for each in value]
    found = isinstance(value, str) and is_path(value)
    return str(path.parent / Path(value).expanduser()) if found else value


def _shipped() -> list[Any]:
    return [file for file in resources.files("configs").iterdir() if file.name.endswith(".toml")]


def as_table(config: Config) -> dict[str, Any]:
    """Every setting that applies to this run."""
    return config.model_dump(mode="json", exclude=config.unused(), exclude_none=True)


def as_toml(config: Config) -> str:
    return tomli_w.dumps(as_table(config))
