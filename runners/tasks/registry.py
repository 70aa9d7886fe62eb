"""Tasks by the setting `env`."""

from importlib import import_module
from typing import TYPE_CHECKING

from runners.config.schema import MACHINE, Config
from runners.errors import canonical

if TYPE_CHECKING:
    from runners.tasks.task import Task

DEFAULT = "spacewar"
OWN_MODULES = ("spacewar",)  # which a `module:Id` may import without the user's trust
# For each INPUT of `[for.ALGO.INPUT]`, settings on which it holds.
INPUTS = {
    "vector": {"obs": "vector"},
    "pixels": {"obs": "pixels"},
    "gym": {"env": "any"},
    "atari": {"env": "ALE/any"},
    "minatar": {"env": "MinAtar/any"},
    "doom": {"env": "doom"},
}
_NAMED = {"spacewar": "spacewar.task:SpacewarTask", "doom": "doom.task:DoomTask"}
_ANY_OTHER = "gym.task:GymTask"


def proper_name(env: str) -> str:
    return canonical(env) if canonical(env) in _NAMED else env


def kind_of(env: str) -> "type[Task]":
    module, name = _NAMED.get(env, _ANY_OTHER).split(":")
    return getattr(import_module(f"runners.tasks.{module}"), name)


def task_for(config: Config) -> "Task":
    return kind_of(config.env)(config)


def kinds() -> "list[type[Task]]":
    return [kind_of(env) for env in [*_NAMED, ""]]


def task_settings() -> set[str]:
    """Those that decide what is to be learned."""
    every = {key for kind in kinds() for key in kind.Settings.model_fields}
    return {"env"} | (every - {*Config.model_fields, *MACHINE})
