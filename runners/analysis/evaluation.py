"""`spacewar eval` as a function."""

import math
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

import torch

from algos import Policy
from runners import hardware
from runners.analysis.games import play
from runners.config.schema import MOST_GAMES
from runners.config.values import at_least
from runners.errors import UsageError, one_line
from runners.runs.policies import config_of, policy_for
from runners.runs.trust import accepts_trust
from runners.seeds import Stream
from runners.tasks import player_names
from runners.tasks.registry import task_for
from runners.tasks.task import Task

_MOST_ENVS = 2**16


@accepts_trust
def evaluate(
    player: str | Path,
    settings: Mapping[str, Any] | None = None,
    /,
    *,
    games: int | str = 1000,
    seed: int | str = 0,
    envs: int | str | None = None,
    greedy: bool = False,
    config: str | Path | None = None,
    **more_settings: Any,
) -> dict[str, Any]:
    """Score a player on fresh games, as `spacewar eval --json` does.

    Settings and `config` change the task, as in `opponents=["seek"] * 4`. With `greedy`, a
    policy that samples takes its likeliest action instead.
    """
    settings = {**(settings or {}), **more_settings}
    games, seed = at_least("games", games, 1, MOST_GAMES), at_least("seed", seed, 0)
    name = player_names.player(str(player))
    resolved, weights = config_of(name, settings, config)
    if greedy and not weights:
        raise UsageError(f"{name} is a heuristic, so --greedy would do nothing")
    task, device = task_for(resolved), hardware.choose_device(resolved.device)
    hardware.use_threads(resolved.threads)
    if envs is None:
        envs = batch_size(task, games, device)
    envs = min(at_least("envs", envs, 1, _MOST_ENVS), games)

    env = (
        task.open(envs, device, "evaluation") if weights else task.open_scripted(name, envs, device)
    )
    with closing(env):
        policy = None
        if weights:
            policy = policy_for(env, resolved, weights, device)
            policy = _Likeliest(policy) if greedy else policy
            task.seat(env, policy)
        scores = play(env, policy, games, Stream.EVALUATION.of(seed))
        return task.report(scores, envs) | ({"greedy": True} if greedy else {})


class _Likeliest(Policy):
    def __init__(self, policy: Policy) -> None:
        super().__init__()
        self.policy, self.state_size = policy, policy.state_size

    def forward(self, observation: Any, state: Any, first: Any, noise: Any) -> Any:
        try:
            return self.policy(observation, state, first, None)
        except (TypeError, AttributeError) as error:
            raise UsageError(
                f"for --greedy, a policy must take noise=None: {one_line(error)}"
            ) from error


def batch_size(task: Task, games: int, device: torch.device) -> int:
    """Of equal batches."""
    most = min(task.most_games_at_once(games, device), _MOST_ENVS)
    return math.ceil(games / math.ceil(games / most))
