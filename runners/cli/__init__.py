"""The command line: its commands, and how their errors end it."""

import os
import sys
import threading
from collections.abc import Callable
from typing import Any

import typer

from runners.cli import learning, many, studies, using
from runners.errors import RunError, UsageError

_STYLE: dict[str, Any] = {
    "add_completion": False,
    "rich_markup_mode": None,
    "pretty_exceptions_enable": False,
    "context_settings": {"help_option_names": ["-h", "--help"], "max_content_width": 100},
}
app = typer.Typer(help="Deep reinforcement learning on a batched Spacewar.", **_STYLE)
train_app = typer.Typer(**_STYLE)
reproduce_app = typer.Typer(help="Reproduce a published study.", **_STYLE)

train_app.command()(learning.train)
app.command()(learning.train)
app.command("eval")(learning.evaluate)
_COMMANDS: list[Any] = [
    using.watch,
    using.play,
    using.compare,
    using.league,
    many.sweep,
    many.search,
    studies.benchmark,
]
for _command in (*_COMMANDS, using.export, learning.algos, learning.check, using.doctor):
    app.command()(_command)
reproduce_app.command()(studies.shootout)
reproduce_app.command()(studies.doom)
app.add_typer(reproduce_app, name="reproduce")


def _repeat_flags(arguments: list[str]) -> list[str]:
    """Read `--set a=1 b=2` as `--set a=1 --set b=2`, and `--grid` likewise.

    A sweep's runs have `=` in their names too, but they exist.
    """
    result: list[str] = []
    for argument in arguments:
        is_pair = "=" in argument and argument[0] != "-" and not os.path.exists(argument)  # noqa: PTH110
        if is_pair and result[-2:-1] in (["--set"], ["--grid"]):
            result.append(result[-2])
        result.append(argument)
    return result


def _report_thread_error(failure: Any) -> None:
    """On a full disk, TensorBoard's writer fails in its thread, and then again in ours."""
    from_tensorboard = type(failure.thread).__module__.startswith("tensorboard.")
    if not (from_tensorboard and issubclass(failure.exc_type, OSError)):
        threading.__excepthook__(failure)


def _run(command: Callable[..., Any], arguments: list[str]) -> None:
    threading.excepthook = _report_thread_error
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
