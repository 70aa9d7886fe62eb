"""Many runs from one command."""

from typing import Annotated, Any

import typer

from runners.cli.options import (
    Device,
    EnvName,
    Envs,
    InitFrom,
    LowerIsBetter,
    Many,
    Metric,
    Opponents,
    Ray,
    Renderer,
    Sets,
    Steps,
    Text,
    Together,
    Trust,
    Workers,
    gather,
    option,
)
from runners.errors import UsageError

File = Annotated[Text, typer.Argument(help="A config, which may have a [grid] table.")]
Algos = Annotated[Text, option("A,B,...", "Algorithms or .py files.")]
Observations = Annotated[Text, option("A,B,...", "Any of vector, pixels, both.")]
Seeds = Annotated[Text, option("0,1,...|0-9", "Default 0.", "--seeds", "--seed")]
SameAsFile = Annotated[Text, option("PRESET|FILE.toml", "The same as FILE.")]


def sweep(
    file: File = None,
    algo: Algos = None,
    obs: Observations = None,
    seeds: Seeds = None,
    grid: Annotated[Many, option("KEY=A,B,... ...", "Settings to vary.")] = None,
    env: EnvName = None,
    steps: Steps = None,
    envs: Envs = None,
    opponents: Opponents = None,
    device: Device = None,
    renderer: Renderer = None,
    init_from: InitFrom = None,
    config: SameAsFile = None,
    sets: Sets = None,
    workers: Workers = None,
    together: Together = "1",
    ray: Ray = None,
    out: Annotated[str, option("DIR", "Default runs/sweep. A rerun goes on there.")] = "runs/sweep",
    trust: Trust = False,
) -> None:
    """Train every combination of algorithms, settings and seeds."""
    axes, settings, options = _request(locals())
    from runners.cli import terminal
    from runners.sweeps import api

    runs = api.sweep(axes, settings, **options)
    terminal.print_sweep(runs)
    raise SystemExit(int(any(run.error for run in runs)))


def search(
    file: File = None,
    algo: Algos = None,
    obs: Observations = None,
    seeds: Seeds = None,
    grid: Annotated[
        Many, option("KEY=LOW:HIGH|A,B,... ...", "Ranges and choices to search.")
    ] = None,
    trials: Annotated[str, option("N", "Default 30.")] = "30",
    confirm: Annotated[str, option("N", "Fresh seeds for the winner; default 5.")] = "5",
    metric: Metric = None,
    lower_is_better: LowerIsBetter = False,
    prune: Annotated[bool, typer.Option(help="Give up trials that fall behind.")] = True,
    env: EnvName = None,
    steps: Steps = None,
    envs: Envs = None,
    opponents: Opponents = None,
    device: Device = None,
    renderer: Renderer = None,
    init_from: InitFrom = None,
    config: SameAsFile = None,
    sets: Sets = None,
    workers: Workers = None,
    together: Together = "1",
    ray: Ray = None,
    out: Annotated[
        str, option("DIR", "Default runs/search. A rerun goes on there.")
    ] = "runs/search",
    trust: Trust = False,
) -> None:
    """Find good settings, and confirm them on fresh seeds."""
    axes, settings, options = _request(locals())
    from runners.cli import terminal
    from runners.sweeps import searching

    terminal.print_search(searching.search(axes, settings, **options))


def _request(flags: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
    """The axes, the fixed settings, and the other flags as keywords."""
    flags = dict(flags)
    file, config = flags.pop("file"), flags.pop("config")
    if file and config:
        raise UsageError("give one config: FILE or --config")
    fixed = ("env", "steps", "envs", "opponents", "device", "renderer", "init_from")
    settings = gather(flags.pop("sets"), **{key: flags.pop(key) for key in fixed})
    varied = {"algo": flags.pop("algo"), "obs": flags.pop("obs"), "seed": flags.pop("seeds")}
    return (
        gather(flags.pop("grid"), is_grid=True, **varied),
        settings,
        flags | {"config": file or config},
    )
