"""Opening an env as a batch: its own, or copies in as many processes as pay."""

import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from gymnasium.vector import VectorEnv
from gymnasium.vector.utils import iterate

from algos import Env, EnvSpec, TimeStep
from runners.errors import CannotOpen, RunError, UsageError, one_line
from runners.seeds import Stream
from runners.tasks.foreign import ForeignEnv
from runners.tasks.gym import makers
from runners.tasks.gym.batched import Batched
from runners.tasks.gym.copies import Copies, opened
from runners.tasks.gym.makers import Makers
from runners.tasks.gym.settings import GymConfig
from runners.tasks.gym.spaces import UNSEEN_MASK, Spaces, checked_reset

_TIMED_STEPS = 9
_ROUND_TRIP, _WORKERS_START = 3e-4, 2.0  # seconds


class GymEnv(ForeignEnv):
    tally_names = ("cut",)


def open_batch(config: GymConfig, found: Makers, envs: int, device: torch.device) -> Env:
    assert found.batch is not None
    with device:
        env = opened(partial(found.batch, envs, device))
    if not isinstance(env, VectorEnv):
        if not isinstance(getattr(env, "spec", None), EnvSpec):
            raise UsageError(f"make_batch must return a vector env or an algos.Env, not {env!r}")
        if config.episode_limit:
            raise UsageError("an algos.Env keeps its own time limit, so leave out episode_limit")
        if env.spec.envs != envs:
            raise UsageError(f"make_batch was asked for {envs} envs, and made {env.spec.envs}")
        return Watchful(env)
    with ExitStack() as closer, _trying():
        closer.callback(env.close)
        if env.num_envs != envs:
            raise UsageError(f"make_batch was asked for {envs} envs, and made {env.num_envs}")
        raw, info = checked_reset(env.reset(seed=0))
        own = env.single_observation_space, env.single_action_space
        spaces = Spaces.of(env, own, (next(iterate(env.observation_space, raw)), info), config)
        ours = config.episode_limit or (None if found.limit else config.endless_limit)
        batched = Batched(env, spaces, ours)
        spec = _spec(spaces, envs, ours or found.limit or 0)
        result = GymEnv(replace(spec, frame_stack=found.frame_stack), device)
        result.share_out("an env", lambda _: lambda: batched, workers=0, here=True)
        skipped = ", in same-step mode, so every other episode is skipped" * batched.skips_episodes
        result.description = {"envs": f"one batch{skipped}"}
        closer.pop_all()
    return result


def open_copies(
    config: GymConfig,
    found: Makers,
    envs: int,
    device: torch.device,
    use: str,
    refuse_oversized: Callable[[EnvSpec], None],
) -> Env:
    make, draws = found.single, use == "watching" and found.can_draw
    assert make is not None
    if draws and _draws_arrays(make):
        make = partial(make, render_mode="rgb_array")
    seed = (Stream.TRAINING if use in ("training", "graph") else Stream.EVALUATION).of(config.seed)
    probe = Copies(make, seed, range(1))
    with ExitStack() as closer, _trying():
        closer.callback(probe.close)
        (env,) = probe.envs
        own = makers.observation_space(env, env.observation_space), env.action_space
        spaces = Spaces.of(env, own, checked_reset(env.reset(seed=0)), config)
        inner = env.has_wrapper_attr("_max_episode_steps") and env.get_wrapper_attr(
            "_max_episode_steps"
        )
        if inner and config.episode_limit > inner:
            raise UsageError(f"episode_limit cannot lengthen the env's own TimeLimit of {inner:,}")
        limit = config.episode_limit or inner or found.limit or config.endless_limit
        reading = spaces, limit, bool(config.episode_limit or not (inner or found.limit))
        seconds = _seconds_a_step(probe.reading(*reading))
        result = GymEnv(_spec(spaces, envs, limit), device)
        refuse_oversized(result.spec)
        if use == "watching" and getattr(env, "render_mode", None) == "rgb_array":
            result.pictures_a_second = env.metadata.get("render_fps", 15)
        if envs == 1 and (config.processes != "always" or use == "watching"):
            closer.pop_all()
            result.share_out("an env", lambda _: lambda: probe, workers=0, here=True)
            result.description = {"envs": "in this process"}
            return result

    def share(numbers: range) -> Callable[[], Copies]:
        return partial(Copies.ready, make, seed, numbers, reading)

    if config.processes != "always":
        count = _processes(config, envs, seconds) if use in ("training", "graph") else 1
        try:
            result.share_out("an env", share, workers=count - 1, here=True)
            result.description = {
                "envs": f"in {count} processes" if count > 1 else "in this process"
            }
            return result
        except CannotOpen:  # some simulators allow one copy in a process
            if config.processes == "never":
                raise
    result.share_out("an env", share, workers=envs, here=False)
    result.description = {"envs": "one process each"}
    return result


def _draws_arrays(make: Callable[..., Any]) -> bool:
    env = opened(make)
    env.close()
    return "rgb_array" in env.metadata.get("render_modes", ())


@contextmanager
def _trying() -> Iterator[None]:
    """What goes wrong in an env's first steps is found before anything is written."""
    try:
        yield
    except UsageError:
        raise
    except Exception as error:
        raise UsageError(one_line(error)) from error


def _seconds_a_step(probe: Copies) -> float:
    spaces, seconds = probe.spaces, []
    outcome = probe.start(np.zeros(1, np.int64))
    (env,), own_step = probe.envs, probe.envs[0].step

    def timed(action: Any) -> Any:
        began, result = time.perf_counter(), own_step(action)
        seconds.append(time.perf_counter() - began)
        return result

    env.step = timed
    for _ in range(_TIMED_STEPS):
        outcome = probe.step(spaces.actions.idle(1, outcome.observation.get(spaces.mask)))
    del env.step
    return statistics.median(seconds)


def _processes(config: GymConfig, envs: int, seconds: float) -> int:
    """This decides only where envs step. Their episodes are the same either way."""
    count = min(torch.get_num_threads(), envs) if config.processes == "auto" else 1
    saved = envs * seconds * (1 - 1 / count) - _ROUND_TRIP
    return count if saved * config.steps / envs > _WORKERS_START else 1


def _spec(spaces: Spaces, envs: int, limit: int) -> EnvSpec:
    shapes, actions = {part.name: part.shape for part in spaces.parts}, spaces.actions
    if spaces.mask == UNSEEN_MASK:
        shapes[UNSEEN_MASK] = (actions.size,)
    usual = {1: "float32", 3: "uint8"}
    return EnvSpec(
        envs,
        shapes,
        actions.size,
        longest_episode=limit,
        action_kind=actions.kind,
        choices=actions.choices if actions.kind == "multi-discrete" else (),
        mask=spaces.mask,
        types={p.name: p.dtype for p in spaces.parts if p.dtype != usual[len(p.shape)]},
        origin=spaces.as_plain(),
    )


class Watchful:
    """The user's `algos.Env`, with a look-out for NaN that a GPU need not wait for."""

    def __init__(self, env: Any) -> None:
        self.unwrapped, self._has_nan = env, dict[str, torch.Tensor]()

    def __getattr__(self, name: str) -> Any:
        return getattr(self.unwrapped, name)

    def step(self, actions: torch.Tensor) -> TimeStep:
        step: TimeStep = self.unwrapped.step(actions)
        for key, part in step.observation.items():
            if part.is_floating_point():
                found = part.isnan().any()
                self._has_nan.setdefault(key, found).logical_or_(found)
        if actions.is_cpu:
            self._refuse_nan()
        return step

    def scores(self, tallies: torch.Tensor) -> Any:
        self._refuse_nan()
        return self.unwrapped.scores(tallies)

    def _refuse_nan(self) -> None:
        if names := [key for key, found in self._has_nan.items() if found]:
            raise RunError(f"NaN in the observation {names[0]}")
