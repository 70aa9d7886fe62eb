"""Batches of Gymnasium envs. Their processes import this, and no torch, to start quickly."""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from types import ModuleType
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, load_env_creator
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv


def open_batch(spec: EnvSpec, envs: int, limit: int, parallel: bool) -> Any:
    options: dict[str, Any] = {"copy": False, "autoreset_mode": AutoresetMode.NEXT_STEP}
    if isinstance(spec.entry_point, str):  # so that one from the user's script travels by value
        creator: Any = load_env_creator(spec.entry_point)
        spec = replace(spec, entry_point=creator)
    makers = [partial(_make_env, spec, limit, os.getpid())] * envs
    if not parallel:
        return SyncVectorEnv(makers, **options)
    # Forking would copy this process's OpenMP and OpenGL state, and the children would hang.
    with _script_hidden():
        return AsyncVectorEnv(makers, context="spawn", **options)


@contextmanager
def _script_hidden() -> Iterator[None]:
    """A spawned process would run the user's script again, its call of `train` included."""
    script = sys.modules["__main__"]
    stand_in = sys.modules["__main__"] = ModuleType("__main__")
    vars(stand_in).update(vars(script) | {"__spec__": None, "__file__": None})
    try:
        yield
    finally:
        sys.modules["__main__"] = script


def _make_env(spec: EnvSpec, limit: int, trainer_pid: int) -> gym.Env[Any, Any]:
    if os.getpid() != trainer_pid:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the trainer, which saves first
    return gym.make(spec, max_episode_steps=limit, disable_env_checker=True)
