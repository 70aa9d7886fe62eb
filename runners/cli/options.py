"""The options that commands share."""

from typing import Annotated, Any

import typer

from runners.errors import UsageError


def option(metavar: str, text: str, *names: str) -> Any:
    # Values stay text here, so that flags, files and Python are all checked in one place.
    return typer.Option(*names, metavar=metavar, help=text, show_default=False)


Text = str | None
Many = list[str] | None
Metric = Annotated[Text, option("TAG", "By default the lifetime, kills or return on fresh games.")]
LowerIsBetter = Annotated[bool, typer.Option("--lower-is-better", help="As for a loss.")]
InitFrom = Annotated[Text, option("PLAYER", "Start from this run's weights.")]
EnvName = Annotated[Text, option("spacewar|doom|GYM_ID|FILE.py", "Default spacewar.")]
Steps = Annotated[Text, option("N", "Decisions, summed over envs: 2e6, 2M.")]
Envs = Annotated[Text, option("N", "Games played at once.")]
Opponents = Annotated[Text, option("A,B,...", "Players, or self.")]
Device = Annotated[Text, option("auto|cpu|cuda[:N]", "auto takes a GPU if there is one.")]
Renderer = Annotated[Text, option("auto|gl|kernel", "auto is OpenGL on a graphics card.")]
ConfigFile = Annotated[Text, option("PRESET|FILE.toml", "Settings; flags override them.")]
Sets = Annotated[list[str] | None, option("KEY=VALUE ...", "Any setting.", "--set")]
Seed = Annotated[str, option("S", "Default 0.")]
Games = Annotated[str, option("N", "Default 1000.")]
Workers = Annotated[Text, option("N", "Jobs at once; by default one a core or card.")]
Together = Annotated[str, option("N", "Runs that share each process, and so a card; default 1.")]
Ray = Annotated[Text, option("ADDRESS", "Run on this Ray cluster.")]
Json = Annotated[bool, typer.Option("--json", help="Print only JSON.")]
Trust = Annotated[bool, typer.Option("--trust", help="Let someone else's run execute its code.")]
PLAYERS = "A run folder, its best.pt, ace-vector, ace-pixels, random, do-nothing, hide or seek."
Player = Annotated[str, typer.Argument(help=PLAYERS)]


def gather(sets: list[str] | None, *, is_grid: bool = False, **flags: Text) -> dict[str, Any]:
    from runners.config.values import typed

    settings = {name: value for name, value in flags.items() if value is not None}
    for pair in sets or []:
        key, equals, value = pair.partition("=")
        if not equals:
            raise UsageError(f"--set and --grid take KEY=VALUE, not {pair!r}")
        settings[key.strip()] = value.strip() if is_grid else typed(key, value.strip())
    return settings
