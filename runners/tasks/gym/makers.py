"""From the setting `env` to what makes that env: an id, a stock suite's id, or a file."""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import _find_spec, load_env_creator

from runners.errors import UsageError, require
from runners.runs import sources

ATARI = r"ale_py:|ALE/|\w+NoFrameskip-v"
MINATAR = "(minatar.*:)?MinAtar/"
# By the beginning of an id: the module that registers it, and the extra that installs that.
_SUITES = {
    ATARI: ("ale_py", "atari"),
    MINATAR: ("minatar", "minatar"),
    "MiniGrid-|BabyAI-": ("minigrid", "minigrid"),
    "popgym-": ("popgym", "popgym"),
}
_ENGINES = {
    "gymnasium.envs.box2d": ("Box2D", "box2d"),
    "gymnasium.envs.mujoco": ("mujoco", "mujoco"),
}
_ATARI_DECISIONS, _MINIGRID_CODES = 27_000, 10


@dataclass(frozen=True)
class Makers:
    single: Callable[..., Any] | None = None
    batch: Callable[[int, Any], Any] | None = None  # from the number of envs, and the device
    limit: int | None = None  # that the env declares; `single` leaves it to us
    frame_stack: int = 1
    can_draw: bool = False


def from_file(path: str, options: dict[str, Any], evaluation: bool) -> Makers:
    module, found = sources.load(path), {}
    for name in ("make", "make_batch"):
        if callable(function := getattr(module, name, None)):
            named = inspect.signature(function).parameters
            told = {"evaluation": evaluation} if "evaluation" in named else {}
            found[name] = partial(_call, path, name, **options | told)
    if not found:
        raise UsageError(f"{path} must define a function named `make` or `make_batch`")
    takes = inspect.signature(module.make).parameters if "make" in found else {}
    can_draw = "render_mode" in takes or any(p.kind == p.VAR_KEYWORD for p in takes.values())
    return Makers(found.get("make"), found.get("make_batch"), can_draw=can_draw)


def _call(path: str, name: str, /, *arguments: Any, **options: Any) -> Any:
    return getattr(sources.load(path), name)(*arguments, **options)


def from_id(name: str, options: dict[str, Any], evaluation: bool, preprocess: bool) -> Makers:
    registered = _registered(name)
    options = dict(options)
    limit = options.pop("max_episode_steps", registered.max_episode_steps)
    if preprocess and registered.entry_point == "ale_py.env:AtariEnv":
        return _atari(registered.kwargs, options, evaluation)

    def batch(envs: int, _: Any) -> Any:
        return gym.make_vec(replace(registered, max_episode_steps=limit), envs, **options)

    single, creator = None, registered.entry_point
    if creator is not None:
        # The creator itself, so that one from a script travels to a worker by value.
        loaded: Any = load_env_creator(creator) if isinstance(creator, str) else creator
        portable = replace(registered, entry_point=loaded, vector_entry_point=None)
        single = partial(gym.make, portable, -1, disable_env_checker=True, **options)
    is_batched = registered.vector_entry_point and not registered.additional_wrappers
    return Makers(single, batch if is_batched else None, limit, can_draw=True)


def _registered(name: str) -> Any:
    sources.look_in_working_folder(name.rpartition(":")[0])
    for pattern, (module, extra) in _SUITES.items():
        if re.match(pattern, name):
            require(module, extra, name)
            import_module(module)
            if module == "minatar" and "MinAtar/Breakout-v1" not in gym.registry:
                import_module("minatar.gym").register_envs()
    try:
        registered = _find_spec(name)
    except (gym.error.Error, ImportError, ValueError) as error:
        raise UsageError(
            f"cannot make env {name!r} ({error}); choose spacewar, doom, a Gymnasium id or a file"
        ) from error
    for package, (module, extra) in _ENGINES.items():
        if str(registered.entry_point).startswith(package):
            require(module, extra, name)
    return registered


def _atari(own: dict[str, Any], options: dict[str, Any], evaluation: bool) -> Makers:
    """Mnih et al.'s frames. The learner clips rewards itself, so that scores stay the game's."""
    from ale_py.vector_env import AtariVectorEnv

    settings = own | {"frameskip": 4, "reward_clipping": False} | options
    if evaluation:
        settings |= {"reward_clipping": False, "episodic_life": False}

    def batch(envs: int, _: Any) -> Any:
        import torch

        return AtariVectorEnv(num_envs=envs, **{"num_threads": torch.get_num_threads()} | settings)

    return Makers(None, batch, _ATARI_DECISIONS, frame_stack=settings.get("stack_num", 4))


def observation_space(env: Any, space: Any) -> Any:
    """MiniGrid declares bytes, though its codes are small."""
    is_minigrid = type(env.unwrapped).__module__.startswith("minigrid.")
    if is_minigrid and space is env.unwrapped.observation_space:
        grid = gym.spaces.Box(0, _MINIGRID_CODES, space["image"].shape, space["image"].dtype)
        return gym.spaces.Dict({**space.spaces, "image": grid})
    return space
