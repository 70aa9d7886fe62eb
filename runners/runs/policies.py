"""From a player's name to its task and its policy."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from algos import Env, EnvSpec, Policy
from algos.parts.encoders import Encoder
from runners.config.files import ConfigSource
from runners.config.resolve import resolve
from runners.config.schema import Config
from runners.errors import UsageError
from runners.runs.folder import RunFolder
from runners.runs.formats import widened
from runners.tasks import player_names
from runners.tasks.registry import task_for
from runners.training.agent import build_algorithm

_ON_THIS_MACHINE = {"device": "auto", "threads": 0}  # not where the run was trained
_TOKEN_REPLAY = 2048  # a policy needs none, but its algorithm builds one


def config_of(
    name: str, settings: Mapping[str, Any], config: ConfigSource = None
) -> tuple[Config, Path | None]:
    """For a resolved name: its settings with these changes, and any weights that it has."""
    settings = _ON_THIS_MACHINE | dict(settings)
    if name in player_names.SCRIPTED:
        return resolve(settings, config, to_play=True), None
    weights = player_names.weights(name)
    return RunFolder(weights.parent).read_config(settings, config, to_play=True), weights


def read_policy(config: Config, weights: Path, device: torch.device) -> tuple[Policy, EnvSpec]:
    """The policy, and the spec that it reads in `config`'s game."""
    checkpoint = RunFolder(weights.parent).read_checkpoint(weights, lazily=True)
    trained = replace(EnvSpec(**checkpoint["spec"]), envs=1)
    spec = task_for(config).spec_to_play(trained)
    if getattr(config.learner, "replay_size", 0) > _TOKEN_REPLAY:
        learner = config.learner.model_copy(update={"replay_size": _TOKEN_REPLAY})
        config = config.model_copy(update={"learner": learner})
    with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
        policy = build_algorithm(config, spec, device).policy
    encoders = [module for module in policy.modules() if isinstance(module, Encoder)]
    _refuse_unlike(weights, trained, spec, {key for each in encoders for key in each.set_keys})
    try:
        policy.load_state_dict(widened(checkpoint["policy"], policy, checkpoint["policy"]))
    except RuntimeError as error:
        raise UsageError(f"{weights} holds another network than these settings make") from error
    return policy.eval(), spec


def policy_for(env: Env, config: Config, weights: Path, device: torch.device) -> Policy:
    policy, spec = read_policy(config, weights, device)
    _refuse_unlike(weights, spec, env.spec, set())
    return policy


def _refuse_unlike(weights: Path, trained: EnvSpec, given: EnvSpec, of_any_size: set[str]) -> None:
    def outline(spec: EnvSpec) -> tuple[Any, ...]:
        shapes = {key: key in of_any_size or shape for key, shape in spec.shapes.items()}
        return shapes, spec.actions, spec.action_kind, spec.choices

    if outline(trained) != outline(given):
        raise UsageError(
            f"{weights.parent} learned from {trained.shapes} with {trained.actions} actions, "
            f"but this task gives {given.shapes} with {given.actions}; "
            "only the set encoder takes other numbers of things"
        )
