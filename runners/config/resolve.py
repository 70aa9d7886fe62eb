"""The one place where settings are merged and checked, whatever their source."""

import inspect
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

from pydantic import ValidationError, create_model

import algos
from runners import hardware
from runners.config import files, player_names
from runners.config.schema import (
    DOOM,
    GYM_ONLY,
    MACHINE,
    SHARES_OF_STEPS,
    SPACEWAR,
    SPACEWAR_ONLY,
    TASK,
    Config,
)
from runners.config.values import Flat, flatten, full_key, interpret, leaf_fields, nest
from runners.errors import UsageError, as_usage_errors, canonical
from runners.runs import plugins, trust


def resolve(
    settings: Mapping[str, Any],
    config: files.ConfigSource = None,
    base: Path | None = None,
    *,
    to_play: bool = False,
) -> Config:
    """Later sources win: the algorithm's defaults, `base`, `config`, `settings`.

    `base` is a run's own config; or by default the tuned presets, and on a GPU its batches.
    `to_play` refuses `settings` that matter only to training.
    """
    asked = [files.read(config or files.ConfigFile()), files.ConfigFile(flatten(settings))]
    bases = [replace(files.read(base), run=base.parent) if base else files.read("defaults")]
    if base is None and hardware.means_gpu(canonical(_early("device", asked))):
        bases.append(files.read("gpu"))
    _allow_code(bases + asked)
    algo, env, obs = (_early(key, bases + asked) for key in ("algo", "env", "obs"))
    algo = plugins.resolve_name("algo", algo)
    env = canonical(env) if canonical(env) in (SPACEWAR, DOOM) else env
    sees = "vector" if canonical(obs) == "vector" else "pixels"
    inputs = {SPACEWAR: sees, DOOM: DOOM}.get(env, "gym")
    algorithm = plugins.algorithm(algo)
    model = _model_for(algorithm.Settings)

    def layers(source: files.ConfigFile) -> list[Flat]:
        found = source.layers(algo, algorithm.family, inputs)
        plain, *tables = (_interpret_layer(layer, model, env) for layer in found)
        return [_as_it_was_asked(plain) if source.is_complete else plain, *tables]

    if to_play:
        _refuse_training_settings(layers(asked[-1])[0])
    stored, changes = ([*chain(*map(layers, sources))] for sources in (bases, asked))
    if base is None:
        own = _declared_by_plugin(algorithm.Settings)
        stored = [{key: layer[key] for key in layer if key not in own} for layer in stored]
    for values in changes:
        if "schedule_steps" in values and values["schedule_steps"] == values.get("steps"):
            del values["schedule_steps"]  # a copied config's schedule follows a later `steps`
    merged: Flat = {}
    for values in stored + changes:
        if values.get("reward", merged.get("reward")) != merged.get("reward"):
            # Another reward sets aside the weights that earlier sources gave.
            merged = {key: value for key, value in merged.items() if not key.startswith("weights.")}
        merged |= values
    merged |= {"algo": algo, "env": env}
    _refuse_unused(merged)

    draft = _validate(model, merged)
    derived = _derived(draft.steps, draft.envs * draft.learner.cycle)
    if "checkpoint_every" in merged:
        derived["checkpoint_share"] = 1.0
    reward = {} if plugins.is_file(draft.reward) else plugins.reward(draft.reward).model_dump()
    result = _validate(model, derived | flatten({"weights": reward}) | merged)
    with as_usage_errors():
        result.rules.check_room(ships=1 + len(result.opponents))
    return result


def _allow_code(sources: list[files.ConfigFile]) -> None:
    """Before anything is executed. A requeued job's own flags vouch for its run's copies."""
    for source in sources:
        if source.run is None:
            trust.vouch_for(source.entries())
    for source in sources:
        if source.run is not None:
            trust.admit(source.entries(), source.run)


def _derived(steps: int, cycle_steps: int) -> Flat:
    shares: Flat = {key: max(steps // parts, 1) for key, parts in SHARES_OF_STEPS.items()}
    return shares | {"log_every": min(shares["log_every"], 256 * cycle_steps)}


def _as_it_was_asked(stored: Flat) -> Flat:
    """A run's settings without the intervals that were derived, so that they follow `steps`."""
    steps, envs, cycle = sizes = [stored.get(key) for key in ("steps", "envs", "learner.cycle")]
    if not all(isinstance(size, int) for size in sizes):
        return stored
    derived = _derived(steps, envs * cycle)  # type: ignore[arg-type, operator]
    del derived["schedule_steps"]  # a longer resumed run keeps its schedules
    share = Config.model_fields["checkpoint_share"].default
    if stored.get("checkpoint_share") == 1:
        del derived["checkpoint_every"]
    elif stored["checkpoint_every"] == derived["checkpoint_every"]:
        derived["checkpoint_share"] = share
    return {key: value for key, value in stored.items() if value != derived.get(key)}


def _refuse_training_settings(settings: Flat) -> None:
    playing = {*TASK, *MACHINE, "precision"} - {"pool_versions", "pool_size", "graphs"}
    for key in settings:
        if key.partition(".")[0] not in playing:
            instead = f"; use --{key}" if key in ("seed", "envs") else ""
            raise UsageError(f"{key} is a setting of training, and would do nothing here{instead}")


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
        elif key == "opponents" and isinstance(value, str):
            value = player_names.listed(value)
        values[key] = interpret(key, value, fields[key].annotation)
        if key == "opponents" and isinstance(values[key], list):
            values[key] = [player_names.opponent(str(name)) for name in values[key]]
    return values


def _refuse_unused(merged: Flat) -> None:
    for key in merged:
        if merged["env"] != SPACEWAR and key.partition(".")[0] in SPACEWAR_ONLY:
            raise UsageError(f"{key} is a setting of Spacewar, not of {merged['env']}")
        if merged["env"] in (SPACEWAR, DOOM) and key in GYM_ONLY:
            raise UsageError(f"{key} is a setting of Gymnasium envs, not of {merged['env']}")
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
