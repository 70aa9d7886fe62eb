"""Random play's scores on Atari, and the memory that a million transitions take.

python benchmarks/atari.py
"""

import resource
from contextlib import closing
from typing import Any

from timing import config_for, heading, row

# isort: split
import torch

from algos import Policy
from runners.analysis.games import play
from runners.analysis.intervals import interval
from runners.analysis.tables import with_interval
from runners.seeds import Stream
from runners.tasks.registry import task_for
from runners.training.trainer import Trainer

PUBLISHED = {"SpaceInvaders": 148.0, "Breakout": 1.7, "Pong": -20.7}  # Mnih et al. (2015)
GAMES = 96


class Uniform(Policy):
    def __init__(self, actions: int) -> None:
        super().__init__()
        self.actions = actions

    def forward(self, observation: Any, state: Any, first: Any, noise: Any) -> Any:
        return (noise * self.actions).long(), state


if __name__ == "__main__":
    heading("Game", "Published", "Here")
    for game, published in PUBLISHED.items():
        task = task_for(config_for("cpu", env=f"ALE/{game}-v5"))
        with closing(task.open(16, torch.device("cpu"), "evaluation")) as env:
            scores = play(env, Uniform(env.spec.actions), GAMES, Stream.EVALUATION.of(0))
        row(game, published, with_interval(**interval(scores["return"]), style=".1f"))
    with closing(Trainer(config_for("cpu", env="ALE/Pong-v5", algo="ddqn"))) as trainer:
        trainer.cycle()
        replay = trainer.algorithm.replay
        stored = sum(each.fill_(0).nbytes for each in replay.buffers())
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
        print(f"\n{replay.size:,} transitions: {stored / 1e9:.2f} GB; in all, {peak / 1e9:.2f} GB")
