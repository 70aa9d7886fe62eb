"""Decisions a second beside Stable-Baselines3, with both sides timed in turn in one process.

Both get our batched game and renderer, the same layers, Adam, and the same batch and number of
updates. Ours is float32. On pixels SB3 is also timed in bfloat16, where the hardware has it.

    python benchmarks/versus_sb3.py [--device cuda] [a2c] [ppo] [recurrent-ppo] [ddqn]
"""

import argparse
from contextlib import closing
from functools import partial
from typing import Any

from timing import config_for, has_bfloat16, heading, print_machine, rate, row, spread

# isort: split
import numpy as np
from peer import BatchedGame, channels_last, peer

from runners.training.trainer import Trainer

LEARNERS: dict[str, dict[str, Any]] = {
    "a2c": {"algo": "a2c"},
    "ppo": {"algo": "ppo"},
    "recurrent-ppo": {"algo": "ppo", "memory": 64},
    "ddqn": {"algo": "ddqn"},
}
ROUNDS, SECONDS = 5, 1.0


def compare(name: str, device: str, settings: dict[str, Any]) -> None:
    config = config_for(device, precision="float32", optimiser="adam", steady=False, **settings)
    with closing(Trainer(config)) as trainer, closing(BatchedGame(config)) as env:
        cycles = max(32 // config.learner.cycle, 1)
        steps = cycles * trainer.cycle_steps
        halves = config.obs == "pixels" and has_bfloat16(device)
        models = [
            channels_last(peer(config, env, bfloat16)) for bfloat16 in [False, True][: 1 + halves]
        ]
        sides = [
            lambda: [trainer.cycle() for _ in range(cycles)],
            *(partial(model.learn, steps, reset_num_timesteps=False) for model in models),
        ]
        for side in sides:
            side()
        for _ in range(4 * trainer.captures):  # until the cycle is a graph
            trainer.cycle()
        rates = [[rate(side, steps, SECONDS) for side in sides] for _ in range(ROUNDS)]
    batch = f"{config.envs} x {config.learner.cycle}"
    ours, *theirs = np.transpose(rates)
    cells = [cell for each in theirs for cell in (spread(each), spread(ours / each, ".2f"))]
    row(name, config.obs, batch, spread(ours), *cells)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("learners", nargs="*", default=list(LEARNERS))
    asked = parser.parse_args()
    print_machine(asked.device)
    heading(
        "Algorithm", "Observation", "Envs x steps", "Ours", "SB3", "Ratio", "SB3, bfloat16", "Ratio"
    )
    for name in asked.learners:
        for obs in ("vector", "pixels"):
            compare(name, asked.device, LEARNERS[name] | {"obs": obs})
