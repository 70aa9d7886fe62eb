"""The one evaluation loop, and `spacewar eval`."""

import math
from collections.abc import Callable, Mapping
from contextlib import closing, nullcontext
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.special import betaincinv, stdtrit
from torch import Tensor

from algos import Env, Policy
from runners import hardware
from runners.config import player_names
from runners.config.schema import MOST_GAMES, SPACEWAR, Config
from runners.config.values import at_least
from runners.envs import open_env
from runners.envs.spacewar import SpacewarEnv
from runners.errors import RunError
from runners.players import evaluating, policy_for, task_of
from runners.runs.trust import accepts_trust
from runners.seeds import Stream

_NOISE_BLOCK = 256  # decisions' worth drawn at a time
_MOST_ENVS = 2**16
_CHECK_EVERY = 8  # decisions between looks at whether a batch is done


@accepts_trust
def evaluate(
    player: str | Path,
    settings: Mapping[str, Any] | None = None,
    /,
    *,
    games: int | str = 1000,
    seed: int | str = 0,
    envs: int | str | None = None,
    config: str | Path | None = None,
    **more_settings: Any,
) -> dict[str, Any]:
    """Score a player on fresh games, as `spacewar eval --json` does.

    Settings and `config` change the task, as in `opponents=["seek"] * 4`.
    """
    settings = {**(settings or {}), **more_settings}
    games, seed = at_least("games", games, 1, MOST_GAMES), at_least("seed", seed, 0)
    task, weights = task_of(player, settings, config)
    autopilot = weights if isinstance(weights, str) else None
    device = hardware.choose_device(task.device)
    hardware.use_threads(task.threads)
    envs = (
        batch_size(task, games, device) if envs is None else at_least("envs", envs, 1, _MOST_ENVS)
    )
    envs = min(envs, games)

    env: Env
    if autopilot:
        env = SpacewarEnv(task, envs, device, evaluation=True, autopilot=autopilot)
    else:
        env = open_env(task, envs, device, evaluation=True)
    with closing(env):
        policy = None if isinstance(weights, str) else policy_for(env, task, weights, device)
        return report(task, play(env, policy, games, Stream.EVALUATION.of(seed)))


def batch_size(config: Config, games: int, device: torch.device) -> int:
    """Equal batches, large enough to be quick and small enough to stay in cache."""
    most = 16 if config.env != SPACEWAR else 2048 if config.obs == "vector" else 256
    most *= 16 if config.env == SPACEWAR and device.type == "cuda" else 1
    return math.ceil(games / math.ceil(games / most))


class Interrupted(Exception):
    pass


@torch.no_grad()
def play(
    env: Env,
    policy: Policy | None,
    games: int,
    seed: tuple[int, ...],
    interrupted: Callable[[], bool] = lambda: False,
) -> dict[str, Tensor]:
    """Each game's scores.

    Every game is played to its end, with a random stream of its own for the policy's samples.
    So no kind of game is favoured, and the size of the batch does not matter.
    """
    if policy is not None and isinstance(env, SpacewarEnv):
        for place in env.selves:
            env.match.hand_over(place, policy)
    with nullcontext() if policy is None else evaluating(policy):
        starts = range(0, games, env.spec.envs)
        batches = [_play_batch(env, policy, seed, first, interrupted) for first in starts]
    totals = torch.cat(batches)[:games].cpu()
    if not totals.isfinite().all():
        raise RunError("NaN or infinity in the reward, so these games have no score")
    return {"return": totals[:, 0]} | env.scores(totals[:, 1:])


def _play_batch(
    env: Env,
    policy: Policy | None,
    seed: tuple[int, ...],
    first_game: int,
    interrupted: Callable[[], bool],
) -> Tensor:
    envs = env.spec.envs
    env.reset(seed, first_game)
    step = env.current()
    streams = [np.random.default_rng([*seed, first_game + index]) for index in range(envs)]
    actions = torch.zeros_like(step.first, dtype=torch.int64)
    state = step.reward.new_zeros(envs, policy.state_size if policy else 0)
    playing = torch.ones_like(step.first)
    totals = step.reward.new_zeros(envs, 1 + step.tallies.shape[1], dtype=torch.float64)
    for decision in count():
        if policy is not None:
            if decision % _NOISE_BLOCK == 0:
                block = np.stack([stream.random(_NOISE_BLOCK, np.float32) for stream in streams], 1)
                noise = torch.from_numpy(block).to(state.device)
            draw = noise[decision % _NOISE_BLOCK]
            actions, state = policy(step.observation, state, step.first, draw)
        step = env.step(actions)
        playing &= ~step.first
        totals += torch.cat([step.reward[:, None], step.tallies], dim=1).where(playing[:, None], 0)
        if decision % _CHECK_EVERY == 0:
            if interrupted():
                raise Interrupted
            if not playing.any():
                break
            if not (playing & step.valid).any():  # only opponents are left
                policy = None
    return totals


def report(config: Config, scores: dict[str, Tensor]) -> dict[str, Any]:
    result: dict[str, Any] = {"games": len(scores["return"])}
    result["return"] = interval(scores["return"])
    if "kills" in scores:
        result["kills"] = interval(scores["kills"])
    if config.env == SPACEWAR:
        result["lifetime"] = interval(scores["lifetime"])
        result["survived"] = share_interval(scores["survived"])
        result["opponents"] = [
            {"name": player_names.label(name), "lifetime": interval(scores[f"opponent_{place}"])}
            for place, name in enumerate(config.opponents)
        ]
    return result


def interval(values: Tensor) -> dict[str, float | None]:
    """The mean with Student's 95% interval, which one game cannot give."""
    mean = float(values.mean())
    if len(values) < 2:
        return {"mean": mean, "low": None, "high": None}
    half = float(margin(values.numpy()))
    return {"mean": mean, "low": mean - half, "high": mean + half}


def margin(samples: np.ndarray) -> np.ndarray:
    """Half of that interval, over the first axis."""
    count = len(samples)
    return stdtrit(count - 1, 0.975) * samples.std(axis=0, ddof=1) / math.sqrt(count)


def share_interval(outcomes: Tensor) -> dict[str, float]:
    """The share of ones with Clopper and Pearson's 95% interval, which stays within 0 and 1."""
    ones, games = int(outcomes.sum()), len(outcomes)
    low = float(betaincinv(ones, games - ones + 1, 0.025)) if ones else 0.0
    high = float(betaincinv(ones + 1, games - ones, 0.975)) if ones < games else 1.0
    return {"mean": ones / games, "low": low, "high": high}
