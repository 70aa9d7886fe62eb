"""The command line. It imports the rest only once it knows that there is work to do."""

import json
import signal
import sys
from collections.abc import Callable
from typing import Annotated, Any

import typer

from runners.errors import RunError, UsageError

_STYLE: dict[str, Any] = {
    "add_completion": False,
    "rich_markup_mode": None,
    "pretty_exceptions_enable": False,
    "context_settings": {"help_option_names": ["-h", "--help"], "max_content_width": 100},
}
app = typer.Typer(help="Deep reinforcement learning on a batched Spacewar.", **_STYLE)
train_app = typer.Typer(**_STYLE)


def _option(metavar: str, text: str, *names: str) -> Any:
    # Values stay text here, so that flags, files and Python are all checked in one place.
    return typer.Option(*names, metavar=metavar, help=text, show_default=False)


Text = str | None
EnvName = Annotated[Text, _option("spacewar|GYM_ID", "Default spacewar.")]
Steps = Annotated[Text, _option("N", "Decisions, summed over envs: 2e6, 2M.")]
Envs = Annotated[Text, _option("N", "Games played at once.")]
Opponents = Annotated[Text, _option("A,B,...", "Any of random, do-nothing, hide, seek.")]
Device = Annotated[Text, _option("auto|cpu|cuda[:N]", "auto takes a GPU if there is one.")]
Renderer = Annotated[Text, _option("auto|gl|kernel", "auto is OpenGL on a CPU, if it opens.")]
ConfigFile = Annotated[Text, _option("PRESET|FILE.toml", "Settings; flags override them.")]
Sets = Annotated[list[str] | None, _option("KEY=VALUE ...", "Any setting.", "--set")]


@app.command()
@train_app.command()
def train(
    algo: Annotated[Text, _option("NAME|FILE.py", "Default a2c; see `spacewar algos`.")] = None,
    obs: Annotated[Text, _option("vector|pixels|both", "Default pixels.")] = None,
    env: EnvName = None,
    steps: Steps = None,
    minutes: Annotated[Text, _option("M", "Stop early, at a checkpoint.")] = None,
    seed: Annotated[Text, _option("S", "Default 0.")] = None,
    envs: Envs = None,
    opponents: Opponents = None,
    device: Device = None,
    renderer: Renderer = None,
    config: ConfigFile = None,
    sets: Sets = None,
    reward: Annotated[Text, _option("NAME|FILE.py", "survival, sarsa-2006, olgarb-2006.")] = None,
    backbone: Annotated[Text, _option("NAME|FILE.py", "auto, mlp, cnn, nature.")] = None,
    out: Annotated[Text, _option("DIR", "The run folder; by default new, under runs/.")] = None,
    resume: Annotated[Text, _option("DIR", "Go on with this run, or start it.")] = None,
) -> None:
    """Train an agent, and evaluate it on fresh games."""
    settings = _settings(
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
    )
    from runners import terminal
    from runners.training import api

    run = api.train(settings, config=config, out=out, resume=resume, minutes=minutes)
    if run.rank == 0:
        terminal.print_outcome(run.path, run.config.algo, run.summary)
    if run.signal:
        raise SystemExit(128 + run.signal)


@app.command("eval")
def evaluate(
    player: Annotated[str, typer.Argument(help="A run folder, random, do-nothing, hide or seek.")],
    games: Annotated[str, _option("N", "Default 1000.")] = "1000",
    seed: Annotated[str, _option("S", "Default 0.")] = "0",
    envs: Envs = None,
    opponents: Opponents = None,
    device: Device = None,
    renderer: Renderer = None,
    config: ConfigFile = None,
    sets: Sets = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Score a player on fresh games."""
    settings = _settings(sets, opponents=opponents, device=device, renderer=renderer)
    from runners import evaluation, terminal

    result = evaluation.evaluate(player, settings, games=games, seed=seed, envs=envs, config=config)
    if as_json:
        print(json.dumps(result))
    else:
        terminal.print_evaluation(player, result)


@app.command()
def sweep(
    file: Annotated[Text, typer.Argument(help="A config, which may have a [grid] table.")] = None,
    algo: Annotated[Text, _option("A,B,...", "Algorithms or .py files.")] = None,
    obs: Annotated[Text, _option("A,B,...", "Any of vector, pixels, both.")] = None,
    seeds: Annotated[Text, _option("0,1,...|0-9", "Default 0.", "--seeds", "--seed")] = None,
    grid: Annotated[list[str] | None, _option("KEY=A,B,... ...", "Settings to vary.")] = None,
    env: EnvName = None,
    steps: Steps = None,
    envs: Envs = None,
    opponents: Opponents = None,
    device: Device = None,
    renderer: Renderer = None,
    config: Annotated[Text, _option("PRESET|FILE.toml", "The same as FILE.")] = None,
    sets: Sets = None,
    workers: Annotated[Text, _option("N", "Runs at once; by default one a core or card.")] = None,
    ray: Annotated[Text, _option("ADDRESS", "Run on this Ray cluster.")] = None,
    out: Annotated[
        str, _option("DIR", "Default runs/sweep. A rerun goes on there.")
    ] = "runs/sweep",
) -> None:
    """Train every combination of algorithms, settings and seeds."""
    if file and config:
        raise UsageError("give one config: FILE or --config")
    settings = _settings(
        sets, env=env, steps=steps, envs=envs, opponents=opponents, device=device, renderer=renderer
    )
    axes = _settings(grid, algo=algo, obs=obs, seed=seeds)
    from runners import terminal
    from runners.sweeps import api

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the runs save
    runs = api.sweep(axes, settings, config=file or config, out=out, workers=workers, ray=ray)
    terminal.print_sweep(runs)
    raise SystemExit(int(any(run.error for run in runs)))


@app.command()
def algos(
    name: Annotated[Text, typer.Argument(help="An algorithm or a .py file.")] = None,
) -> None:
    """List the algorithms, or one algorithm's settings."""
    from runners import catalogue, terminal

    if name is None:
        terminal.print_table(catalogue.algorithms())
        print("\nFor settings and tuned values: spacewar algos NAME")
    else:
        terminal.print_table(catalogue.settings(name))
        print("\nChange any of them with --set, as in: spacewar-train --set gamma=0.99")


@app.command()
def check(
    algo: Annotated[str, typer.Argument(help="An algorithm or a .py file.")],
    steps: Annotated[str, _option("N", "For each tiny task; default 20k.")] = "20k",
    obs: Annotated[Text, _option("vector|pixels|both", "If it needs one kind.")] = None,
    sets: Sets = None,
) -> None:
    """Test an algorithm on tiny tasks with known answers, and on resuming."""
    settings = _settings(sets, steps=steps, obs=obs)
    from runners.checking import checks

    failed = False
    for result in checks.check(algo, settings):
        print("pass" if result.passed else "FAIL", f"{result.name}: {result.detail}", flush=True)
        failed |= not result.passed
    raise SystemExit(int(failed))


def _settings(sets: list[str] | None, **flags: Text) -> dict[str, str]:
    settings = {name: value for name, value in flags.items() if value is not None}
    for pair in sets or []:
        key, equals, value = pair.partition("=")
        if not equals:
            raise UsageError(f"--set and --grid take KEY=VALUE, not {pair!r}")
        settings[key.strip()] = value.strip()
    return settings


def _repeat_flags(arguments: list[str]) -> list[str]:
    """Read `--set a=1 b=2` as `--set a=1 --set b=2`, and `--grid` likewise."""
    result: list[str] = []
    for argument in arguments:
        if result[-2:-1] in (["--set"], ["--grid"]) and "=" in argument and argument[0] != "-":
            result.append(result[-2])
        result.append(argument)
    return result


def _run(command: Callable[..., Any], arguments: list[str]) -> None:
    try:
        status = command(_repeat_flags(arguments), standalone_mode=False)
    except typer.Abort:
        raise SystemExit(130) from None
    except (typer.TyperException, UsageError, RunError, OSError, MemoryError) as error:
        message = error.format_message() if hasattr(error, "format_message") else str(error)
        print("Error:", " ".join(message.splitlines()), file=sys.stderr)
        raise SystemExit(1 if isinstance(error, RunError | OSError) else 2) from None
    raise SystemExit(status)


def main() -> None:
    _run(app, sys.argv[1:] or ["--help"])


def train_main() -> None:
    _run(train_app, sys.argv[1:])
