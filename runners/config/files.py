"""Config files, and the presets that ship in `configs`."""

import tomllib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from importlib import resources
from pathlib import Path
from typing import Any, TypeAlias

import tomli_w

from runners import plugins
from runners.config import player_names
from runners.config.schema import DOOM, SPACEWAR, SPACEWAR_ONLY, Config
from runners.config.values import Flat, flatten
from runners.errors import UsageError, canonical, choose

INPUTS = ("vector", "pixels", "gym", "doom")

# A run's own config is complete, so a setting that it lacks is newer than the run.
_IN_EVERY_RUN = {"backbone", "schedule_steps", "log_every", "checkpoint_every", "learner.cycle"}
_BEFORE_FORMAT_3 = {
    "network.width": 0,
    "network.depth": 0,
    "network.sets": False,
    "network.steady": False,
    "learner.optimiser": "adam",
    "learner.adam_beta1": 0.9,
    "learner.adam_beta2": 0.99,
    "learner.adam_epsilon": 1e-8,
}


@dataclass(frozen=True)
class ConfigFile:
    """Plain settings, and `[for.ALGO.INPUT]` tables that hold only then.

    ALGO may also be a family, or `any`.
    """

    settings: Flat = field(default_factory=dict)
    conditional: Flat = field(default_factory=dict)

    def layers(self, algo: str, family: str, inputs: str) -> list[Flat]:
        prefixes = [f"for.{canonical(name)}.{inputs}." for name in ("any", family, algo)]
        entries = self.conditional.items()
        return [self.settings] + [
            {key.removeprefix(prefix): value for key, value in entries if key.startswith(prefix)}
            for prefix in prefixes
        ]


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

    if flat.keys() >= _IN_EVERY_RUN:
        online = {"learner.online": True} if "learner.step_rule" in flat else {}
        flat = _BEFORE_FORMAT_3 | online | flat

    result = ConfigFile()
    for written, value in flat.items():
        parts = canonical(written).split(".")
        if parts[-1] in plugins.KINDS:
            value = _beside(path, value, plugins.is_file)
        elif parts[-1] == "opponents":
            value = _beside(path, value, partial(player_names.is_run_within, path.parent))
        if parts[0] != "for":
            result.settings[written] = value
        elif len(parts) > 3 and parts[2] in INPUTS:
            result.conditional[".".join(parts)] = value
        else:
            raise UsageError(f"{written} in {path} must be for.ALGO.{'|'.join(INPUTS)}.SETTING")
    return result


def _beside(path: Path, value: Any, is_path: Callable[[str], bool]) -> Any:
    if isinstance(value, list):
        return [_beside(path, each, is_path) for each in value]
    found = isinstance(value, str) and is_path(value)
    return str(path.parent / Path(value).expanduser()) if found else value


def _shipped() -> list[Any]:
    return [file for file in resources.files("configs").iterdir() if file.name.endswith(".toml")]


def as_table(config: Config) -> dict[str, Any]:
    """Every setting that applies to this run."""
    unused = set(SPACEWAR_ONLY if config.env != SPACEWAR else ())
    if config.env != DOOM:
        unused.add(DOOM)
    if plugins.is_file(config.reward):
        unused.add("weights")
    return config.model_dump(mode="json", exclude=unused, exclude_none=True)


def as_toml(config: Config) -> str:
    return tomli_w.dumps(as_table(config))
