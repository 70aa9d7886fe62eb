"""The Spacewar game of Beitelspacher et al. (2006), batched. Works on arrays; imports no torch."""

import tomllib
from importlib import resources
from typing import Any

import gymnasium

SUITE = ("control-v1", "memory-v1", "credit-v1", "combat-v1", "generalisation-v1")


def _keywords(task: str) -> dict[str, Any]:
    preset = tomllib.loads((resources.files("configs") / f"{task}.toml").read_text("utf-8"))
    preset.pop("score", None)
    return preset.pop("rules") | preset


for _name, _settings in {"-v0": {}, **{each: _keywords(each) for each in SUITE}}.items():
    gymnasium.register(
        f"Spacewar{_name.capitalize()}",
        entry_point="spacewar.gymnasium_env:SpacewarEnv",
        vector_entry_point="spacewar.gymnasium_env:SpacewarVectorEnv",
        kwargs=_settings,
    )
