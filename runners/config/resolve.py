"""The one place where settings are merged and checked, whatever their source."""

import inspect
import itertools
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import ValidationError, create_model

import algos
from runners import hardware, plugins
from runners.config import files, player_names
from runners.config.schema import DOOM, SHARES_OF_STEPS, SPACEWAR, SPACEWAR_ONLY, Config
from runners.config.values import Flat, flatten, full_key, interpret, leaf_fields, nest
from runners.errors import UsageError, as_usage_errors, canonical


def resolve(
    settings: Mapping[str, Any], config: files.ConfigSource = None, base: Path | None = None
) -> Config:
    """Later sources win: the algorithm's defaults, `base`, `config`, `settings`.

    `base` is a run's own config; or by default the tuned presets, and on a GPU its batches.
    """
    asked = [files.read(config or files.ConfigFile()), files.ConfigFile(flatten(settings))]
    bases = [files.read(base or "defaults")]
    if base is None and hardware.means_gpu(canonical(_early("device", asked))):
        bases.append(files.read("gpu"))
    algo, env, obs = (_early(key, bases + asked) for key in ("algo", "env", "obs"))
    algo = plugins.resolve_name("algo", algo)
    env = canonical(env) if canonical(env) in (SPACEWAR, DOOM) else env
    sees = "vector" if canonical(obs) == "vector" else "pixels"
    inputs = {SPACEWAR: sees, DOOM: DOOM}.get(env, "gym")
    algorithm = plugins.algorithm(algo)
    model = _model_for(algorithm.Settings)

    def layers(sources: list[files.ConfigFile]) -> list[Flat]:
        found = [each.layers(algo, algorithm.family, inputs) for each in sources]
        return [_interpret_layer(layer, model, env) for layer in itertools.chain(*found)]

    merged: Flat = {}
    stored, changes = layers(bases), layers(asked)
    if base is None:
        own = _declared_by_plugin(algorithm.Settings)
        stored = [{key: layer[key] for key in layer if key not in own} for layer in stored]
    for values in changes:
        if "schedule_steps" in values and values["schedule_steps"] == values.get("steps"):
            del values["schedule_steps"]  # a copied config's schedule follows a later `steps`
    for values in stored + changes:
        if values.get("reward", merged.get("reward")) != merged.get("reward"):
            # Another reward sets aside the weights that earlier sources gave.
            merged = {key: value for key, value in merged.items() if not key.startswith("weights.")}
        merged |= values
    merged |= {"algo": algo, "env": env}
    _refuse_unused(merged)

    draft = _validate(model, merged)
    shares: Flat = {key: max(draft.steps // parts, 1) for key, parts in SHARES_OF_STEPS.items()}
    shares["log_every"] = min(shares["log_every"], 256 * draft.envs * draft.learner.cycle)
    if "checkpoint_every" in merged:
        shares["checkpoint_share"] = 1.0
    reward = {} if plugins.is_file(draft.reward) else plugins.reward(draft.reward).model_dump()
    result = _validate(model, shares | flatten({"weights": reward}) | merged)
    with as_usage_errors():
        result.rules.check_room(ships=1 + len(result.opponents))
    return result


def _early(key: str, sources: list[files.ConfigFile]) -> str:
    """A setting that decides which other settings there are."""
    entries = [entry for source in sources for entry in source.settings.items()]
    found = [value for name, value in entries if canonical(name) == key]
    return str(found[-1] if found else Config.model_fields[key].default)


def _declared_by_plugin(learner: type[algos.Settings]) -> set[str]:
    """The settings to which an outside algorithm gives defaults of its own."""
    ours = ("algos", "runners", "pydantic")
    classes = [each for each in learner.__mro__ if each.__module__.partition(".")[0] not in ours]
    return {f"learner.{name}" for each in classes for name in inspect.get_annotations(each)}


@cache
def _model_for(learner: type[algos.Settings]) -> type[Config]:
    return create_model("Config", __base__=Config, learner=(learner, ...))


def _interpret_layer(layer: Flat, model: type[Config], env: str) -> Flat:
    fields, values = leaf_fields(model), {}
    if env != DOOM:
        fields = {key: field for key, field in fields.items() if not key.startswith("doom.")}
    for written, value in layer.items():
        key = full_key(written, fields)
        if canonical(written) == "width" and "height" in map(canonical, layer):
            key = "rules.width"
        if key in plugins.KINDS:
            value = plugins.resolve_name(key, str(value))
        elif key == "device":
            value = canonical(str(value))
        values[key] = interpret(key, value, fields[key].annotation)
        if key == "opponents" and isinstance(values[key], list):
            values[key] = [player_names.opponent(str(name)) for name in values[key]]
    return values


def _refuse_unused(merged: Flat) -> None:
    for key in merged:
        if merged["env"] != SPACEWAR and key.partition(".")[0] in SPACEWAR_ONLY:
            raise UsageError(f"{key} is a setting of Spacewar, not of {merged['env']}")
        if key.startswith("weights.") and plugins.is_file(merged.get("reward", "")):
            raise UsageError(f"{key} would do nothing, since the reward is {merged['reward']}")


def _validate(model: type[Config], flat: Flat) -> Config:
    try:
        return model.model_validate({"learner": {}} | nest(flat))
    except ValidationError as error:
        fault = error.errors()[0]
        key = ".".join(str(part) for part in fault["loc"])
        reason = fault["msg"].removeprefix("Value error, ").replace("Input should", "it should")
        if key == "device":
            reason = "choose from auto, cpu, cuda, cuda:N"
        shown = f" cannot be {fault['input']!r}" if key in flat else ""
        raise UsageError(f"{key}{shown}: {reason}") from None
