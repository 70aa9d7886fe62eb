"""The one place where settings are merged and checked, whatever their source."""

import inspect
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import ValidationError, create_model

import algos
from algos.registry import lineage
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
    return with_origins(settings, config, base, to_play)[0]


def with_origins(
    settings: Mapping[str, Any],
    config: files.ConfigSource = None,
    base: Path | None = None,
    to_play: bool = False,
) -> tuple[Config, dict[str, str]]:
    """And for each setting that is not at its default, the table or class that gave it."""
    given = plugins.as_named(flatten(settings))
    asked = [files.read(config or files.ConfigFile()), files.ConfigFile(given)]
    bases = [replace(files.read(base), run=base.parent) if base else files.read("defaults")]
    if base is None and asked[0].preset:
        bases.append(asked[0].preset)
    elif base is None and hardware.means_gpu(canonical(_early("device", asked) or "auto")):
        bases.append(files.read("gpu"))
    _allow_code(bases + asked)
    algo = plugins.resolve_name("algo", _early("algo", bases + asked) or "a2c")
    env = _early("env", bases + asked) or registry.DEFAULT
    env = plugins.resolve_name("env", env) if plugins.is_file(env) else registry.proper_name(env)
    algorithm, task = plugins.algorithm(algo), registry.kind_of(env)
    inputs = task.presets(lambda key: _early(key, bases + asked))
    model = _model_for(task.Settings, algorithm.Settings)

    names = ["any", *filter(None, [algorithm.family]), *lineage(algorithm)]
    own = _declared_by_plugin(algorithm.Settings)

    def layers(source: files.ConfigFile, is_preset: bool = False) -> list[tuple[str, Flat]]:
        tables = source.tables(names if is_preset else [*names, Path(algo).stem], inputs)
        found = []
        for heading, table in {"": source.settings, **tables}.items():
            if is_preset:  # a plug-in may lack some of its family's settings
                table = {key: x for key, x in table.items() if _is_setting(key, model)}
            layer = _interpret_layer(task.respelled(table), model, env)
            layer = task.as_played(layer) if to_play else layer
            if is_preset:
                layer = {key: value for key, value in layer.items() if key not in own}
            elif source.is_complete and not heading:
                layer = _as_it_was_asked(layer)
            found.append((f"{source.name} [{heading}]".removesuffix(" []"), layer))
        return found

    if to_play:
        _refuse_training_settings(layers(asked[-1])[0][1])
    stored = [each for source in bases for each in layers(source, is_preset=base is None)]
    changes = [each for source in asked for each in layers(source)]
    for _, values in changes:
        if "schedule_steps" in values and values["schedule_steps"] == values.get("steps"):
            del values["schedule_steps"]  # a copied config's schedule follows a later `steps`
    origins = own | {key: name for name, layer in stored + changes for key in layer}
    merged = task.merged([layer for _, layer in stored + changes]) | {"algo": algo, "env": env}
    draft = _validate(model, merged)
    derived = _derived(draft.steps, draft.envs * draft.learner.cycle)
    if "checkpoint_every" in merged:
        derived["checkpoint_share"] = 1.0
    return _validate(model, derived | merged), origins


def _is_setting(key: str, model: type[Config]) -> bool:
    return key in (fields := leaf_fields(model)) or f"learner.{key}" in fields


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
    playing = {*registry.task_settings(), *MACHINE, "precision"} - {"pool_versions", "pool_size"}
    for key in settings:
        if key.partition(".")[0] not in playing:
            instead = f"; use --{key}" if key in ("seed", "envs") else ""
            raise UsageError(f"{key} is a setting of training, and would do nothing here{instead}")


def _early(key: str, sources: list[files.ConfigFile]) -> str:
    """A setting that decides which other settings there are."""
    entries = [entry for source in sources for entry in source.settings.items()]
    found = [value for name, value in entries if canonical(name) == key]
    return str(found[-1] if found else "")


def _declared_by_plugin(learner: type[algos.Settings]) -> dict[str, str]:
    """The settings to which an outside algorithm gives defaults of its own, and in which class."""
    ours = ("algos", "runners", "pydantic")
    classes = [each for each in learner.__mro__ if each.__module__.partition(".")[0] not in ours]
    return {
        f"learner.{name}": f"class {each.__name__}"
        for each in classes[::-1]
        for name in inspect.get_annotations(each)
    }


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
        elif key == "init_from" and value is not None:
            value = player_names.weights_file(str(value))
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
