"""What `spacewar algos` lists."""

import inspect

from algos import registry
from runners.config.resolve import with_origins
from runners.runs import plugins
from runners.tasks.registry import INPUTS


def algorithms() -> list[dict[str, str]]:
    docs = {name: inspect.getdoc(plugins.algorithm(name)) or "" for name in registry.available()}
    return [{"Name": name, "What it is": doc.partition("\n")[0]} for name, doc in docs.items()]


def settings(algo: str) -> tuple[list[dict[str, str]], list[str]]:
    """Each setting, with its value under each kind of preset; and the notes that say whence."""
    found = {name: with_origins({"algo": algo, **task}) for name, task in INPUTS.items()}
    config = found["vector"][0]
    learner = type(config.learner)
    # A subclass that only changes a default keeps its base's help text.
    meanings = {
        key: field.description
        for model in (type(config), *reversed(learner.__mro__))
        for key, field in getattr(model, "__pydantic_fields__", {}).items()
        if field.description
    }
    notes: dict[str, int] = {}

    def cell(key: str, kind: str) -> str:
        each, origins = found[kind]
        value = str((dict(each) | dict(each.learner))[key]).lower()
        origin = origins.get(f"learner.{key}") or origins.get(key)
        if not origin:
            return value
        return (
            f"{value} [{notes.setdefault(origin.replace(f'.{kind}]', '.COLUMN]'), len(notes) + 1)}]"
        )

    rows = [
        {"Setting": key}
        | {kind: cell(key, kind) for kind in found}
        | {"Meaning": " ".join(meanings.get(key, "").split())}
        for key in ("steps", "envs", *learner.model_fields)
    ]
    return rows, [f"[{number}] {origin}" for origin, number in notes.items()]
