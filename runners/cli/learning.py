"""Training and scoring."""

import json
from typing import Annotated

import typer

from runners.cli.options import (
    ConfigFile,
    Device,
    EnvName,
    Envs,
    Games,
    InitFrom,
    Json,
    Opponents,
    Player,
    Renderer,
    Seed,
    Sets,
    Steps,
    Text,
    Trust,
    gather,
    option,
)
from runners.errors import UsageError


def train(
    algo: Annotated[Text, option("NAME|FILE.py", "Default a2c; see `spacewar algos`.")] = None,
    obs: Annotated[Text, option("vector|pixels|both", "Default pixels.")] = None,
    env: EnvName = None,
    steps: Steps = None,
    minutes: Annotated[Text, option("M", "Stop early, at a checkpoint.")] = None,
    seed: Annotated[Text, option("S", "Default 0.")] = None,
    envs: Envs = None,
    opponents: Opponents = None,
    device: Device = None,
    renderer: Renderer = None,
    config: ConfigFile = None,
    sets: Sets = None,
    reward: Annotated[Text, option("NAME|FILE.py", "survival, combat, ...")] = None,
    backbone: Annotated[Text, option("NAME|FILE.py", "auto, mlp, cnn, nature, impala, ...")] = None,
    init_from: InitFrom = None,
    out: Annotated[Text, option("DIR", "The run folder; by default new, under runs/.")] = None,
    resume: Annotated[Text, option("DIR", "Go on with this run, or start it.")] = None,
    trust: Trust = False,
) -> None:
    """Train an agent, and evaluate it on fresh games."""
    settings = gather(
        sets,
        algo=algo,
        obs=obs,
        env=env,
        steps=steps,
        seed=seed,
        envs=envs,
        opponents=opponents,
        device=device,
        renderer=renderer,
        reward=reward,
        backbone=backbone,
        init_from=init_from,
    )
    from runners.cli import terminal
    from runners.training import api

    run = api.train(settings, config=config, out=out, resume=resume, minutes=minutes, trust=trust)
    if run.rank == 0:
        terminal.print_outcome(run.path, run.config.algo, run.summary)
    if run.signal:
        raise SystemExit(128 + run.signal)


def evaluate(
    player: Player,
    games: Games = "1000",
    seed: Seed = "0",
    envs: Envs = None,
    opponents: Opponents = None,
    device: Device = None,
    renderer: Renderer = None,
    config: ConfigFile = None,
    sets: Sets = None,
    greedy: Annotated[bool, typer.Option("--greedy", help="Take the likeliest action.")] = False,
    as_json: Json = False,
    trust: Trust = False,
) -> None:
    """Score a player on fresh games."""
    settings = gather(sets, opponents=opponents, device=device, renderer=renderer)
    from runners.analysis import evaluation
    from runners.cli import terminal

    result = evaluation.evaluate(
        player,
        settings,
        games=games,
        seed=seed,
        envs=envs,
        greedy=greedy,
        config=config,
        trust=trust,
    )
    if as_json:
        print(json.dumps(result))
    else:
        terminal.print_evaluation(player, result)


def algos(
    name: Annotated[Text, typer.Argument(help="An algorithm or a .py file.")] = None,
) -> None:
    """List the algorithms, or one algorithm's settings."""
    from runners.cli import catalogue, terminal

    if name is None:
        terminal.print_table(catalogue.algorithms())
        print("\nFor settings and tuned values: spacewar algos NAME")
    else:
        rows, notes = catalogue.settings(name)
        terminal.print_table(rows)
        print(
            "\nA value with no mark is the algorithm's default. The others are from:",
            *notes,
            sep="\n  ",
        )
        print("The column `gym` holds for every env but Spacewar, Atari and Doom.")
        print("\nChange any of them with --set, as in: spacewar-train --set gamma=0.99")


def check(
    algo: Annotated[Text, typer.Argument(help="An algorithm or a .py file.")] = None,
    env: Annotated[
        Text, option("GYM_ID|FILE.py", "Test this env in place of an algorithm.")
    ] = None,
    steps: Annotated[Text, option("N", "For each tiny task; default 20k, then 100k.")] = None,
    obs: Annotated[Text, option("vector|pixels|both", "If it needs one kind.")] = None,
    sets: Sets = None,
) -> None:
    """Test an algorithm on tiny tasks with known answers, or an env against the contract."""
    settings = gather(sets, steps=steps, obs=obs)
    if (algo is None) == (env is None):
        raise UsageError("name an algorithm or give --env, and not both")
    from runners.studies import checks, env_checks

    failed = False
    for result in checks.check(algo, settings) if algo else env_checks.check_env(env, settings):
        print("pass" if result.passed else "FAIL", f"{result.name}: {result.detail}", flush=True)
        failed |= not result.passed
    raise SystemExit(int(failed))
