"""Makes the suite's shipped baselines. Runs are kept in runs/benchmark, so a rerun goes on.

python benchmarks/suite.py heuristics
python benchmarks/suite.py tune vector       prints the rates for configs/studies/suite.toml
python benchmarks/suite.py score vector      writes configs/baselines/vector.csv
python benchmarks/suite.py table vector
"""

import argparse
import statistics
from pathlib import Path

from timing import config_for, heading, row

from algos.registry import suited_to
from runners import benchmark, evaluate
from runners.analysis import aggregates, tables
from runners.studies import placing
from spacewar import SUITE
from spacewar.kernels.state import HEURISTICS

FOLDER = Path(__file__).parents[1] / "configs" / "baselines"
ZOO = {"vector": suited_to("discrete"), "pixels": ["a2c", "ppo", "pqn"]}
SEEDS = {"vector": range(5), "pixels": range(3)}
FACTORS, TUNING_TASKS, TUNING_SEED = (0.5, 1, 2), ("control-v1", "combat-v1"), 100


def write(name: str, rows: list[tuple[str, str, int, float]]) -> None:
    table = [{"player": p, "task": t, "seed": s, "score": round(x, 4)} for p, t, s, x in rows]
    tables.write_csv(table, FOLDER / f"{name}.csv")


def heuristics(_: str) -> None:
    def score(player: str, task: str) -> float:
        return evaluate(player, config=task, games=4000)[placing.headline(task)]["mean"]

    write("heuristics", [(p, task, 0, score(p, task)) for p in HEURISTICS for task in SUITE])


def tune(obs: str) -> None:
    """Every learner gets the same search, around its default rate."""
    heading("Learner", *(f"Rate x {factor}" for factor in FACTORS), "Best rate")
    for algo in ZOO[obs]:
        usual, means = config_for("cpu", algo=algo, obs=obs).learner.learning_rate, {}
        for rate in (usual * factor for factor in FACTORS):
            options = {"obs": obs, "tasks": TUNING_TASKS, "seeds": [TUNING_SEED], "quiet": True}
            scores = benchmark(algo, learning_rate=rate, **options).scores
            shares = [aggregates.normalised(x, *placing.scale(k)) for k, (x,) in scores.items()]
            means[rate] = statistics.mean(shares)
        row(algo, *(f"{mean:.3f}" for mean in means.values()), max(means, key=means.__getitem__))


def score(obs: str) -> None:
    rows = []
    for algo in ZOO[obs]:
        for task, scores in benchmark(algo, obs=obs, seeds=SEEDS[obs]).scores.items():
            rows += [(algo, task, *each) for each in zip(SEEDS[obs], scores, strict=True)]
    write(obs, rows)


def table(obs: str) -> None:
    print(tables.markdown(placing.rows_of(placing.standings_on(placing.baselines(obs)))))


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (heuristics, tune, score, table)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("obs", choices=ZOO, nargs="?", default="vector")
    asked = parser.parse_args()
    jobs[asked.job](asked.obs)
