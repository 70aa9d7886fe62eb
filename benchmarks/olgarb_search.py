"""A search over what the 2006 report leaves open of its OLGARB agent. The game stays as it is.

python benchmarks/olgarb_search.py [--trials N] [--workers N]
"""

import argparse

from runners import search
from runners.cli.terminal import print_search
from spacewar.kernels.state import ACTIONS

MOVES = ["do-nothing", "right", "left", "thrust"]
OPEN = {
    "learning_rate": "1e-9:1e-4",
    "width": [16, 32, 64, 128],
    "initial_gain": "0.1:30",
    "weight_decay": [0, 0.1, 1, 10],
    "actions": [MOVES, [*MOVES, "fire"], list(ACTIONS)],
    "weights.speed_squared": [-0.1, -1, -10, -100],  # the report gives no unit of speed
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", default=200)
    parser.add_argument("--workers")
    found = search(
        OPEN,
        {"steps": "20M", "seed": 100, "eval_games": 0, "final_games": 0, "clips": False},
        config="olgarb-2006",
        metric="episode/lifetime",  # in training, as the report measures it
        out="runs/olgarb-search",
        **vars(parser.parse_args()),
    )
    print_search(found)
