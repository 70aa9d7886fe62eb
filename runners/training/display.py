"""What the terminal shows while a run trains."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

from algos.parts.encoders import Encoder
from runners.outputs import plain_console
from runners.training.trainer import Trainer

_LINES_IN_A_LOG_FILE = 20


class Display:
    """A live bar on a terminal; a few plain lines where the output is a file."""

    def __init__(self, trainer: Trainer, path: Path, quiet: bool) -> None:
        self._trainer, self._config, self._path = trainer, trainer.config, path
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
        task = self._trainer.task.name
        parts = [hardware.get("gpu", f"CPU x{hardware['threads']}"), hardware["precision"]]
        parts += self._trainer.env.description.values()
        parts += [f"{hardware['ranks']} ranks"] if hardware["ranks"] > 1 else []
        verb = f"Resuming, at step {steps:,}," if steps else "Training"
        self._console.print(f"{verb} {Path(config.algo).name} on {task}: {', '.join(parts)}")
        for line in self._readings():
            self._console.print(line)
        self._console.print(f"Writing to {self._path}")
        self._task = self._progress.add_task("", total=config.steps, completed=steps)
        with self._progress:
            yield

    def _readings(self) -> Iterator[str]:
        trainer = self._trainer
        encoders = [m for m in trainer.algorithm.policy.modules() if isinstance(m, Encoder)]
        for key, reading in trainer.task.readings(trainer.env.spec).items():
            reader = encoders and encoders[0].readers.get(key)
            yield f"  {key}: {reading}" + (f" -> {reader.replace('_', ' ')}" if reader else "")

    def advance(self, steps: int) -> None:
        self._progress.update(self._task, completed=steps)

    def note(self, steps: int, values: dict[str, float]) -> None:
        task = self._trainer.task
        if (score := values.get(f"episode/{task.headline}")) is not None:
            self._score = f"  {task.headline} {score:.4g}"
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
