"""What `spacewar algos` lists."""

import inspect

from algos import registry
from runners.config.resolve import resolve
from runners.runs import plugins
from runners.tasks.registry import INPUTS


def algorithms() -> list[dict[str, str]]:
    docs = {name: inspect.getdoc(plugins.algorithm(name)) or "" for name in registry.available()}
    return [{"Name": name, "What it is": doc.partition("\n")[0]} for name, doc in docs.items()]


def settings(algo: str) -> list[dict[str, str]]:
    """Each setting, with the value that it takes under each kind of preset."""
    configs = {name: resolve({"algo": algo, **task}) for name, task in INPUTS.items()}
    config = configs["vector"]
    learner = type(config.learner)
    # A subclass that only changes a default keeps its base's help text.
    meanings = {
        key: field.description
        for model in (type(config), *reversed(learner.__mro__))
        for key, field in getattr(model, "__pydantic_fields__", {}).items()
        if field.description
    }
    values = {name: dict(each) | dict(each.learner) for name, each in configs.items()}
    return [
        {"Setting": key}
        | {name: str(each[key]).lower() for name, each in values.items()}
        | {"Meaning": " ".join(meanings.get(key, "").split())}
        for key in ("steps", "envs", *learner.model_fields)
    ]
