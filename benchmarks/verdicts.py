"""How often `compare` names a winner, and how often its intervals hold the truth, in simulation.

python benchmarks/verdicts.py
"""

from timing import heading, row

# isort: split
import numpy as np
from scipy import stats

from runners.analysis import aggregates, estimates

REPEATS = 4000
DRAWS = np.random.default_rng(0)
SCORES = {"normal": stats.norm(), "skewed": stats.gamma(4, scale=0.5)}  # both of deviation 1
TASKS = np.array([[0], [1], [2], [3]])  # their means


def winners(scores: np.ndarray, estimate: object = estimates.mean) -> list[str | None]:
    named = ({str(n): estimate(runs) for n, runs in enumerate(each)} for each in scores)
    return list(map(estimates.winner, named))


def covered(found: list[estimates.Estimate], truth: float) -> float:
    return float(np.mean([low < truth < high for low, high in (each.bounds() for each in found)]))


def on_one_task(kind: str, seeds: int) -> list[float]:
    scores = SCORES[kind].rvs((REPEATS, 5, seeds), DRAWS)
    false = [1 - winners(scores[:, :groups]).count(None) / REPEATS for groups in (2, 5)]
    power = [
        winners(scores[:, :2] + np.array([[gap], [0]])).count("0") / REPEATS for gap in (1, 2, 4)
    ]
    return [*false, covered(list(map(estimates.mean, scores[:, 0])), SCORES[kind].mean()), *power]


def over_tasks(seeds: int) -> list[float]:
    def iqm(tasks: np.ndarray) -> estimates.Estimate:
        return aggregates.interquartile_mean(list(tasks))

    scores, repeats = DRAWS.normal(size=(REPEATS // 4, 5, len(TASKS), seeds)) + TASKS, REPEATS // 4
    false = [1 - winners(scores[:, :groups], iqm).count(None) / repeats for groups in (2, 5)]
    leads = [np.array([gap, 0])[:, None, None] for gap in (1, 2, 4)]
    power = [winners(scores[:, :2] + lead, iqm).count("0") / repeats for lead in leads]
    return [*false, covered(list(map(iqm, scores[:, 0])), TASKS.mean()), *power]


if __name__ == "__main__":
    false, gaps = ["False winner, 2 groups", "5 groups"], ["Finds a gap of 1", "2", "4"]
    heading("Scores", "Seeds", *false, "Interval holds the truth", *gaps)
    for kind in (*SCORES, "four tasks"):
        for seeds in (3, 5, 10):
            shares = on_one_task(kind, seeds) if kind in SCORES else over_tasks(seeds)
            row(kind, seeds, *(f"{share:.1%}" for share in shares))
