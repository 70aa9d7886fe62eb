"""The training loop: cycles, and what happens every so many steps."""

import math
import time
from collections.abc import Callable
from contextlib import closing, nullcontext
from typing import Any

from torch import Tensor

from algos.parts import ranks
from runners import evaluation, hardware
from runners.config.files import as_toml
from runners.envs import open_env
from runners.errors import RunError, UsageError
from runners.run_folder import RunFolder
from runners.seeds import Stream
from runners.training.display import Display
from runners.training.log import Log
from runners.training.trainer import Trainer

_CYCLES_BETWEEN_VOTES = 8


class Loop:
    def __init__(self, trainer: Trainer, folder: RunFolder, display: Display) -> None:
        self.trainer, self.folder, self.display = trainer, folder, display
        self.config = trainer.config
        self.seconds = 0.0  # in cycles, over all processes that have worked on this run
        self._writes = ranks.own() == 0
        if folder.checkpoint_file.exists():
            checkpoint = folder.read_checkpoint()
            states = [checkpoint, *checkpoint.get("other_ranks", [])]
            if len(states) != ranks.count():
                raise UsageError(
                    f"{folder.path} was trained by {len(states)} processes, "
                    f"so it cannot be resumed by {ranks.count()}"
                )
            trainer.load_state_dict(states[ranks.own()])
            self.seconds = checkpoint["seconds"]
        self._saved_at = trainer.steps
        self._last_clocks = self._clocks()

    def run(self, should_stop: Callable[[], bool]) -> dict[str, Any]:
        """Train to the budget, or until asked to stop. Returns the summary."""
        trainer, config = self.trainer, self.config
        opened = closing(Log(self.folder, trainer.steps)) if self._writes else nullcontext()
        with opened as log, self.display.training(self.summary()):
            if log:
                log.settings(trainer.steps + 1, as_toml(config))
            while trainer.steps < config.steps and not self._agrees(should_stop):
                began = time.perf_counter()
                trainer.cycle()
                evaluates = self._due(config.eval_every) and config.eval_games > 0
                logs = evaluates or self._due(config.log_every) or trainer.steps >= config.steps
                saves = self._due(config.checkpoint_every)
                if logs or saves:
                    trainer.synchronise()
                self.seconds += time.perf_counter() - began
                if logs:
                    self._log(log, evaluates)
                if saves:
                    self._save(log)
                self.display.advance(trainer.steps)
            self._save(log)

        summary = self.summary()
        if not self._writes:
            return summary
        if summary["finished"] and config.final_games and not should_stop():
            with self.display.waiting(f"Evaluating on {config.final_games} fresh games"):
                scores = self._play(config.final_games, Stream.FINAL_EVALUATION)
            summary["evaluation"] = evaluation.report(config, scores)
        self.folder.write_summary(summary)
        return summary

    def _agrees(self, should_stop: Callable[[], bool]) -> bool:
        """Ranks stop together, if any one wants to."""
        if ranks.count() == 1:
            return should_stop()
        asks = self._due(_CYCLES_BETWEEN_VOTES * self.trainer.cycle_steps)
        return asks and not ranks.least(int(not should_stop()))

    def _due(self, every: int) -> bool:
        return self.trainer.steps % every < self.trainer.cycle_steps

    def _log(self, log: Log | None, evaluates: bool) -> None:
        trainer = self.trainer
        self._refuse_non_finite(trainer.statistics.learner_means())
        values = trainer.statistics.take(trainer.env.scores) | self._speeds()
        if log is None:
            return
        if evaluates:
            scores = self._play(self.config.eval_games, Stream.PERIODIC_EVALUATION)
            values |= {f"eval/{name}": float(games.mean()) for name, games in scores.items()}
        log.scalars(trainer.steps, self.seconds, values)
        self.display.note(trainer.steps, values)
        if evaluates or trainer.steps < self.config.log_every + trainer.cycle_steps:
            for key, value in trainer.env.current().observation.items():
                if value.ndim == 4:
                    log.picture(trainer.steps, key, value, trainer.env.spec.frame_stack)

    def _clocks(self) -> list[float]:
        trainer = self.trainer
        return [trainer.steps, self.seconds, trainer.env_seconds, trainer.env.drawing_seconds]

    def _speeds(self) -> dict[str, float]:
        before, self._last_clocks = self._last_clocks, self._clocks()
        pairs = zip(self._last_clocks, before, strict=True)
        steps, seconds, env, drawing = (now - then for now, then in pairs)
        speeds = {"speed/decisions_per_second": steps / seconds}
        if self.trainer.device.type == "cpu":  # a GPU runs behind the host's clock
            shares = {"game": env - drawing, "drawing": drawing, "network": seconds - env}
            speeds |= {f"time/{name}": part / seconds for name, part in shares.items()}
        return speeds

    def _play(self, games: int, stream: Stream) -> dict[str, Tensor]:
        config, device = self.config, self.trainer.device
        envs = evaluation.batch_size(config, games, device)
        with closing(open_env(config, envs, device, evaluation=True)) as env:
            policy = self.trainer.algorithm.policy
            return evaluation.play(env, policy, games, stream.of(config.seed))

    def _save(self, log: Log | None) -> None:
        trainer = self.trainer
        if trainer.steps == self._saved_at:
            return
        weights = trainer.algorithm.named_parameters()
        self._refuse_non_finite(trainer.statistics.learner_means())
        self._refuse_non_finite({name: float(weight.detach().sum()) for name, weight in weights})
        state = trainer.state_dict()
        others = ranks.to_first(state)
        if log:
            log.flush()  # first, so that no checkpoint is ahead of the log
            state |= {"seconds": self.seconds, "other_ranks": others}
            self.folder.write_checkpoint(state)
            self.folder.write_summary(self.summary())
        self._saved_at = trainer.steps

    def _refuse_non_finite(self, values: dict[str, float]) -> None:
        if names := [name for name, value in values.items() if not math.isfinite(value)]:
            kept = f"the checkpoint of step {self._saved_at:,} is kept" if self._saved_at else ""
            raise RunError(
                f"NaN or infinity in {', '.join(names[:4])} by step {self.trainer.steps:,}; "
                f"{kept or 'nothing was saved'}"
            )

    def summary(self) -> dict[str, Any]:
        trainer = self.trainer
        precision = "bfloat16" if trainer.algorithm.setup.bfloat16 else "float32"
        resolved = {"precision": precision, "graphs": trainer.captures, "ranks": ranks.count()}
        resolved |= trainer.env.description
        return {
            "steps": trainer.steps,
            "seconds": self.seconds,
            "finished": trainer.steps >= self.config.steps,
            "hardware": hardware.describe(trainer.device) | resolved,
            "versions": hardware.versions(),
        }
