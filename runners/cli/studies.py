"""`spacewar benchmark` and `spacewar reproduce`."""

import json
from typing import Annotated

import typer

from runners.cli.options import (
    Device,
    Json,
    Ray,
    Seed,
    Sets,
    Steps,
    Text,
    Together,
    Workers,
    gather,
    option,
)


def benchmark(
    algo: Annotated[str, option("NAME|FILE.py", "The learner to place.")],
    obs: Annotated[str, option("vector|pixels", "Default vector.")] = "vector",
    tasks: Annotated[
        Text, option("A,B,...", "Of control, memory, credit, combat, generalisation; default all.")
    ] = None,
    seeds: Annotated[str, option("0,1,...|0-9", "Default 0-4.")] = "0-4",
    device: Device = None,
    sets: Sets = None,
    workers: Workers = None,
    together: Together = "1",
    ray: Ray = None,
    out: Annotated[
        str, option("DIR", "Default runs/benchmark. A rerun goes on there.")
    ] = "runs/benchmark",
    as_json: Json = False,
) -> None:
    """Train on the Spacewar suite, and place the result among the whole zoo's."""
    from runners.studies import suite

    placing = suite.benchmark(
        algo,
        gather(sets, device=device),
        obs=obs,
        tasks=suite.SUITE if tasks is None else tasks,
        seeds=seeds,
        out=out,
        workers=workers,
        together=together,
        ray=ray,
    )
    print(json.dumps(placing.as_json(), indent=2) if as_json else placing.text)


def shootout(
    figures: Annotated[
        Text, option("2,4,5,6,7", "By default all.", "--figures", "--figure")
    ] = None,
    trials: Annotated[Text, option("N", "For each curve; default 30.")] = None,
    games: Annotated[Text, option("N", "In each trial; default 50k.")] = None,
    quick: Annotated[bool, typer.Option("--quick", help="A rough Figure 7.")] = False,
    seed: Seed = "0",
    workers: Workers = None,
    ray: Ray = None,
    out: Annotated[
        str, option("DIR", "Default runs/shootout. A rerun goes on there.")
    ] = "runs/shootout",
) -> None:
    """Sarsa(λ) against OLGARB on Spacewar (Beitelspacher et al. 2006)."""
    from runners.studies.shootout.study import reproduce_shootout

    report = reproduce_shootout(
        figures=figures,
        trials=trials,
        games=games,
        quick=quick,
        seed=seed,
        out=out,
        workers=workers,
        ray=ray,
    )
    print(f"{report}\nThe figures, their CSV and this report are in {out}")


def doom(
    seeds: Annotated[str, option("N", "For each agent; default 3.")] = "3",
    variants: Annotated[
        bool, typer.Option("--variants", help="Add the post's four others.")
    ] = False,
    steps: Steps = None,
    device: Device = None,
    sets: Sets = None,
    workers: Workers = None,
    ray: Ray = None,
    out: Annotated[str, option("DIR", "Default runs/doom. A rerun goes on there.")] = "runs/doom",
) -> None:
    """DDQN against REINFORCE against A2C on ViZDoom's Defend the Center (Felix Yu)."""
    settings = gather(sets, steps=steps, device=device)
    from runners.studies.doom import reproduce_doom

    report = reproduce_doom(
        settings, seeds=seeds, variants=variants, out=out, workers=workers, ray=ray
    )
    print(f"{report}\nThe figure, its CSV and this report are in {out}")
