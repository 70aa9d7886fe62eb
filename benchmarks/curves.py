"""Training returns, with a panel for each folder of runs.

python benchmarks/curves.py OUT.png runs/Breakout runs/SpaceInvaders
"""

import sys
from functools import partial
from pathlib import Path

from runners.analysis import figures, grouping, records

if __name__ == "__main__":
    out, *folders = sys.argv[1:]
    tasks = {Path(each).name: grouping.by_learner(records.find([each])) for each in folders}
    panels = [
        partial(figures.curves, groups, "episode/return", "steps", 0.05, name)
        for name, groups in tasks.items()
    ]
    names = dict.fromkeys(name for groups in tasks.values() for name in groups)
    figures.draw(panels, list(names)).savefig(out)
