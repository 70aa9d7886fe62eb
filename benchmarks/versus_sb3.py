"""Decisions a second beside Stable-Baselines3, with both sides timed in turn in one process.

Both get our batched game and renderer, the same layers, Adam, and the same batch and number of
updates.

    python benchmarks/versus_sb3.py [--device cuda] [a2c] [ppo] [recurrent-ppo] [ddqn]
"""

import argparse
from contextlib import closing
from typing import Any

from timing import config_for, heading, print_machine, rate, row, spread

# isort: split
from peer import BatchedGame, peer

from runners.training.trainer import Trainer

LEARNERS: dict[str, dict[str, Any]] = {
    "a2c": {"algo": "a2c"},
    "ppo": {"algo": "ppo"},
    "recurrent-ppo": {"algo": "ppo", "memory": 64},
    "ddqn": {"algo": "ddqn"},
}
ROUNDS, SECONDS = 5, 1.0


def compare(name: str, device: str, settings: dict[str, Any]) -> None:
    config = config_for(device, precision="float32", **settings)
    with closing(Trainer(config)) as trainer, closing(BatchedGame(config)) as env:
        cycles = max(32 // config.learner.cycle, 1)
        model, steps = peer(config, env), cycles * trainer.cycle_steps
        sides = [
            lambda: [trainer.cycle() for _ in range(cycles)],
            lambda: model.learn(steps, reset_num_timesteps=False),
        ]
        for side in sides:
            side()
        for _ in range(4 * trainer.captures):  # until the cycle is a graph
            trainer.cycle()
        rates = [[rate(side, steps, SECONDS) for side in sides] for _ in range(ROUNDS)]
    batch = f"{config.envs} x {config.learner.cycle}"
    ratios = spread([ours / theirs for ours, theirs in rates], ".2f")
    row(name, config.obs, batch, *map(spread, zip(*rates, strict=True)), ratios)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("learners", nargs="*", default=list(LEARNERS))
    asked = parser.parse_args()
    print_machine(asked.device)
    heading("Algorithm", "Observation", "Envs x steps", "Ours", "SB3", "Ratio")
    for name in asked.learners:
        for obs in ("vector", "pixels"):
            compare(name, asked.device, LEARNERS[name] | {"obs": obs})
