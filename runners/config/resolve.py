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
from runners.config import files
from runners.config.schema import MACHINE, SHARES_OF_STEPS, Config
from runners.config.values import Flat, flatten, full_key, interpret, leaf_fields, nest
from runners.errors import UsageError, canonical
from runners.runs import plugins, trust
from runners.tasks import player_names, registry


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
    given = {key: plugins.as_named(key, value) for key, value in flatten(settings).items()}
    asked = [files.read(config or files.ConfigFile()), files.ConfigFile(given)]
    bases = [replace(files.read(base), run=base.parent) if base else files.read("defaults")]
    if base is None and hardware.means_gpu(canonical(_early("device", asked) or "auto")):
        bases.append(files.read("gpu"))
    _allow_code(bases + asked)
    algo = plugins.resolve_name("algo", _early("algo", bases + asked) or "a2c")
    env = _early("env", bases + asked) or registry.DEFAULT
    env = plugins.resolve_name("env", env) if plugins.is_file(env) else registry.proper_name(env)
    algorithm, task = plugins.algorithm(algo), registry.kind_of(env)
    inputs = task.presets(lambda key: _early(key, bases + asked))
    model = _model_for(task.Settings, algorithm.Settings)

    def layers(source: files.ConfigFile) -> list[Flat]:
        found = map(task.respelled, source.layers(algo, algorithm.family, inputs))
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
    merged = task.merged(stored + changes) | {"algo": algo, "env": env}
    draft = _validate(model, merged)
    derived = _derived(draft.steps, draft.envs * draft.learner.cycle)
    if "checkpoint_every" in merged:
        derived["checkpoint_share"] = 1.0
    return _validate(model, derived | merged)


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
    playing = {*registry.task_settings(), *MACHINE, "precision"} - {
        "pool_versions",
        "pool_size",
        "graphs",
    }
    for key in settings:
        if key.partition(".")[0] not in playing:
            instead = f"; use --{key}" if key in ("seed", "envs") else ""
            raise UsageError(f"{key} is a setting of training, and would do nothing here{instead}")


def _early(key: str, sources: list[files.ConfigFile]) -> str:
    """A setting that decides which other settings there are."""
    entries = [entry for source in sources for entry in source.settings.items()]
    found = [value for name, value in entries if canonical(name) == key]
    return str(found[-1] if found else "")


def _declared_by_plugin(learner: type[algos.Settings]) -> set[str]:
    """The settings to which an outside algorithm gives defaults of its own."""
    ours = ("algos", "runners", "pydantic")
    classes = [each for each in learner.__mro__ if each.__module__.partition(".")[0] not in ours]
    return {f"learner.{name}" for each in classes for name in inspect.get_annotations(each)}


@cache
def _model_for(task: type[Config], learner: type[algos.Settings]) -> type[Config]:
    return create_model("Config", __base__=task, learner=(learner, ...))


def _interpret_layer(layer: Flat, model: type[Config], env: str) -> Flat:
    fields, values = leaf_fields(model), {}
    for written, value in layer.items():
        table, _, option = written.partition(".")
        if canonical(table) == "options" and option and "options" in fields:
            values[f"options.{option}"] = value
            continue
        key = _full_key(written, fields, env)
        if key in ("algo", "backbone") or (key in plugins.KINDS and plugins.is_file(str(value))):
            value = plugins.resolve_name(key, str(value))
        elif key == "device":
            value = canonical(str(value))
        elif key == "opponents" and isinstance(value, str):
            value = player_names.listed(value)
        values[key] = interpret(key, value, fields[key].annotation)
        if key == "opponents" and isinstance(values[key], list):
            values[key] = [player_names.opponent(str(name)) for name in values[key]]
    return values


def _full_key(written: str, fields: Mapping[str, Any], env: str) -> str:
    try:
        return full_key(written, fields)
    except UsageError:
        for kind in set(registry.kinds()) - {registry.kind_of(env)}:
            own = leaf_fields(kind.Settings).keys() - leaf_fields(Config).keys()
            if any(canonical(written).partition(".")[0] in key.split(".") for key in own):
                raise UsageError(f"{written} is a setting of {kind.kind}, not of {env}") from None
        raise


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
        raise UsageError(f"{key}{shown}: {reason}" if key else reason) from None
