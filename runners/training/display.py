"""What the terminal shows while a run trains."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

from runners.config.schema import SPACEWAR, Config
from runners.terminal import plain_console

_LINES_IN_A_LOG_FILE = 20


class Display:
    """A live bar on a terminal; a few plain lines where the output is a file."""

    def __init__(self, config: Config, path: Path, quiet: bool) -> None:
        self._config, self._path = config, path
        self._console = plain_console(stderr=True, quiet=quiet)
        self._progress = Progress(
            BarColumn(bar_width=20),
            TextColumn("{task.completed:,.0f} / {task.total:,.0f} steps"),
            TextColumn("{task.description}", markup=False),
            TimeRemainingColumn(compact=True),
            TextColumn("left"),
            console=self._console,
            refresh_per_second=2,
            disable=not self._console.is_terminal,
        )
        self._score = ""
        self._lines = 0

    @contextmanager
    def training(self, summary: dict[str, Any]) -> Iterator[None]:
        config, hardware, steps = self._config, summary["hardware"], summary["steps"]
        task = f"Spacewar ({config.obs})" if config.env == SPACEWAR else config.env
        parts = [hardware.get("gpu", f"CPU x{hardware['threads']}"), hardware["precision"]]
        parts += [hardware["renderer"]] if "renderer" in hardware else []
        parts += [f"{hardware['ranks']} ranks"] if hardware["ranks"] > 1 else []
        verb = f"Resuming, at step {steps:,}," if steps else "Training"
        self._console.print(f"{verb} {Path(config.algo).name} on {task}: {', '.join(parts)}")
        if "gpu" in hardware and config.env != SPACEWAR:
            self._console.print("The env steps on the CPU, and the networks use the GPU.")
        self._console.print(f"Writing to {self._path}")
        self._task = self._progress.add_task("", total=config.steps, completed=steps)
        with self._progress:
            yield

    def advance(self, steps: int) -> None:
        self._progress.update(self._task, completed=steps)

    def note(self, steps: int, values: dict[str, float]) -> None:
        if "episode/lifetime" in values:
            self._score = f"  lifetime {values['episode/lifetime']:.0f} s"
        elif "episode/kills" in values:
            self._score = f"  kills {values['episode/kills']:.1f}"
        elif "episode/return" in values:
            self._score = f"  return {values['episode/return']:.4g}"
        if not (speed := values.get("speed/decisions_per_second")):
            return
        text = f"{speed:,.0f}/s{self._score}"
        self._progress.update(self._task, description=text)
        total = self._config.steps
        if self._progress.disable and steps * _LINES_IN_A_LOG_FILE // total > self._lines:
            self._lines = steps * _LINES_IN_A_LOG_FILE // total
            left = max(total - steps, 0) / speed
            self._console.print(f"{steps:,} / {total:,} steps  {text}  {left:.0f} s left")

    def waiting(self, message: str) -> AbstractContextManager[Any]:
        return self._console.status(message)
