"""Seconds of training until the last 100 games average 185 s, beside Stable-Baselines3.

    python benchmarks/time_to_score.py [vector:0,1,2] [pixels:0]

Ours is A2C, with a budget and settings that suit this score. SB3 runs once
with those settings and schedules, and once as its default PPO. It is stopped at a multiple of our
time. Compiling is not counted.
"""

import contextlib
import sys
import time
from collections import deque
from collections.abc import Callable
from contextlib import closing
from typing import Any

from timing import heading, print_machine, row

# isort: split
import numpy as np
import stable_baselines3 as sb3
from peer import BatchedGame, peer

from runners.config.resolve import resolve
from runners.config.schema import Config
from runners.training.trainer import Trainer
from spacewar.env import Spacewar
from spacewar.kernels.state import EVENT_NAMES
from spacewar.rules import TICK

LIFETIME, GAMES = 185, 100
SHORT_RUNS: dict[str, dict[str, Any]] = {
    "vector": {"steps": "6M"},
    "pixels": {"steps": "3M", "envs": 128, "gamma": 0.98, "learning_rate": 0.003},
}
SHORT_RUNS["pixels"]["entropy_weight"] = 0.06
PATIENCE = {"tuned": 2.5, "default": 5.0}  # times ours


class Stop(Exception):
    pass


def race(game: Spacewar, learn: Callable[[], object], limit: float) -> tuple[float, float]:
    """Seconds until the score or the limit, and the best mean of `GAMES` games by then."""
    recent, ticks, best, step = deque([0.0], GAMES), np.zeros(game.games), 0.0, game.step

    def watched(actions: Any) -> Any:
        nonlocal best
        seat = (due := step(actions))[0]
        ticks[:] += seat.events[:, EVENT_NAMES.index("alive")]
        if (ended := seat.terminated | seat.truncated).any():
            recent.extend(ticks[ended] * TICK)
            ticks[ended], best = 0, max(best, sum(recent) / GAMES)
        if best >= LIFETIME or time.perf_counter() - began > limit:
            raise Stop
        return due

    game.step, began = watched, time.perf_counter()
    with contextlib.suppress(Stop):
        learn()
    return time.perf_counter() - began, best


def ours(config: Config) -> tuple[float, float]:
    with closing(Trainer(config)) as warm_up:
        warm_up.cycle()
    with closing(Trainer(config)) as trainer:
        cycles = range(config.steps // trainer.cycle_steps)
        return race(trainer.env.game, lambda: [trainer.cycle() for _ in cycles], np.inf)


def tuned(config: Config, limit: float) -> tuple[float, float]:
    settings: Any = config.learner

    def learning_rate(left: float) -> float:
        decayed = left + (1 - left) * settings.final_learning_rate
        return settings.learning_rate * decayed * min((1 - left) / settings.warm_up, 1)

    def anneal(*_: Any) -> bool:
        left = 1 - model.num_timesteps / config.steps
        model.ent_coef = settings.entropy_weight * (
            left + (1 - left) * settings.final_entropy_weight
        )
        return True

    with closing(BatchedGame(config)) as env:
        model = peer(
            config,
            env,
            learning_rate=learning_rate,
            gamma=settings.gamma,
            gae_lambda=settings.gae_lambda,
            vf_coef=settings.value_weight,
            max_grad_norm=settings.max_gradient_norm,
            seed=config.seed,
        )
        model.policy.optimizer.param_groups[0].update(betas=(0.9, 0.99), eps=1e-8)
        return race(env.game, lambda: model.learn(config.steps, anneal), limit)


def default(config: Config, limit: float) -> tuple[float, float]:
    with closing(BatchedGame(config.model_copy(update={"envs": 8}))) as env:
        policy = "CnnPolicy" if config.obs == "pixels" else "MlpPolicy"
        model = sb3.PPO(policy, env, seed=config.seed, device="cpu")
        return race(env.game, lambda: model.learn(10**9), limit)


def outcome(seconds: float, best: float) -> str:
    return f"{seconds:.0f}" if best >= LIFETIME else f"over {seconds:.0f} (best: {best:.0f} s)"


if __name__ == "__main__":
    print_machine()
    heading("Observation", "Seed", "Ours", "SB3, our settings", "SB3, its defaults")
    for request in sys.argv[1:] or ["vector:0", "pixels:0"]:
        obs, seeds = request.split(":")
        for seed in seeds.split(","):
            config = resolve({"obs": obs, "seed": seed, "device": "cpu"} | SHORT_RUNS[obs])
            first = ours(config)
            others = [side(config, PATIENCE[side.__name__] * first[0]) for side in (tuned, default)]
            row(obs, seed, *(outcome(*each) for each in (first, *others)))
