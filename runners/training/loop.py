"""The training loop: cycles, and what happens every so many steps."""

import math
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, closing, nullcontext, suppress
from typing import Any

from torch import Tensor

from algos import Env
from algos.parts import ranks
from algos.parts.backbones import Normaliser
from algos.parts.optimiser import Optimiser
from algos.parts.replay import Replay
from runners import hardware
from runners.analysis.evaluation import batch_size
from runners.analysis.games import Interrupted, play
from runners.errors import CannotOpen, RunError, UsageError, WorkerDied
from runners.runs.folder import RunFolder
from runners.seeds import Stream
from runners.training import turns
from runners.training.checkpoints import Checkpoints
from runners.training.clips import Clips
from runners.training.display import Display
from runners.training.log import Log
from runners.training.trainer import Trainer

_CYCLES_BETWEEN_VOTES = 8
OnLog = Callable[[dict[str, float]], object]


class Loop:
    def __init__(
        self, trainer: Trainer, folder: RunFolder, display: Display, on_log: OnLog | None = None
    ) -> None:
        self._on_log, self._is_told_to_stop = on_log, False
        self._on_log_error: Exception | None = None
        self.trainer, self.folder, self.display = trainer, folder, display
        self.config = trainer.config
        self._writes = ranks.own() == 0
        self._checkpoints = Checkpoints(trainer, folder)
        notes = self._checkpoints.restore()
        self.seconds: float = notes["seconds"]  # in cycles, over all of the run's starts
        self._owes_line: bool = notes["owes_line"]  # its evaluation was interrupted
        self._clips = Clips(trainer, self.seconds)
        self._last_clocks = self._clocks()
        self._first_cycle_ends = trainer.steps + trainer.cycle_steps
        self._death: WorkerDied | None = None
        earlier = folder.read_summary()
        self._evaluation = {earlier.get("steps"): earlier.get("evaluation")}  # by step

    def run(self, interrupted: Callable[[], bool], deadline: float) -> dict[str, Any]:
        """Train to the budget or the deadline, or until interrupted. Returns the summary."""

        def should_stop() -> bool:
            return self._interrupted() or self._is_told_to_stop or time.monotonic() > deadline

        trainer, config = self.trainer, self.config
        self._interrupted = lambda: interrupted() or self._death is not None
        logged = trainer.steps - self._owes_line
        opened = closing(Log(self.folder, config, logged)) if self._writes else nullcontext()
        with opened as log, self.display.training(self.summary()):
            with suppress(Interrupted):
                if self._owes_line:
                    self._log(log, evaluates=config.eval_games > 0)
                while trainer.steps < config.steps and not self._agrees(should_stop):
                    self._cycle(log)
            self._save(log)

        summary = self._concluded(should_stop) if self._writes else self.summary()
        if self._on_log_error:
            raise self._on_log_error
        if self._death and not interrupted():  # a scheduler's signal may reach the workers too
            raise RunError(f"{self._death}; step {trainer.steps:,} is saved in {self.folder.path}")
        return summary

    def _concluded(self, should_stop: Callable[[], bool]) -> dict[str, Any]:
        config, summary = self.config, self.summary()
        is_scored = summary.get("evaluation", {}).get("games") == config.final_games
        if summary["finished"] and config.final_games and not (is_scored or should_stop()):
            waiting = self.display.waiting(f"Evaluating on {config.final_games} fresh games")
            with waiting, suppress(Interrupted):
                scores = self._play(config.final_games, Stream.FINAL_EVALUATION)
                summary["evaluation"] = self.trainer.task.report(scores, self._scored_at_once)
        self.folder.write_summary(summary)
        return summary

    def _cycle(self, log: Log | None) -> None:
        trainer, config, began = self.trainer, self.config, time.perf_counter()
        try:
            trainer.cycle()
        except WorkerDied as death:
            self._death = death
        turns.pass_on()
        if trainer.steps == self._first_cycle_ends:  # some state is made on first use
            self._checkpoints.refuse_unsavable()
        evaluates = trainer.passed(config.eval_every) and config.eval_games > 0
        logs = evaluates or trainer.passed(config.log_every) or trainer.steps >= config.steps
        saves = trainer.passed(config.checkpoint_every)
        if logs or saves:
            trainer.synchronise()
        self.seconds += time.perf_counter() - began
        if logs:
            self._log(log, evaluates)
        if saves and self._checkpoints.affordable(self.seconds):
            self._save(log)
        if log and config.clips and trainer.passed(config.eval_every):
            self._clips.add_to(log, self.seconds)
        self.display.advance(trainer.steps)

    def _agrees(self, should_stop: Callable[[], bool]) -> bool:
        """Ranks stop together, if any one wants to."""
        if ranks.count() == 1:
            return should_stop()
        asks = self.trainer.passed(_CYCLES_BETWEEN_VOTES * self.trainer.cycle_steps)
        return asks and not ranks.least(int(not should_stop()))

    def _log(self, log: Log | None, evaluates: bool) -> None:
        trainer, values = self.trainer, {}
        self._refuse_non_finite(trainer.statistics.learner_means())
        if log and evaluates:  # first, so that an interruption leaves the statistics in place
            self._owes_line = True
            scores = self._play(self.config.eval_games, Stream.PERIODIC_EVALUATION)
            means = {name: float(games.mean()) for name, games in scores.items()}
            self._refuse_unsound_state()
            if means:
                self._checkpoints.keep_if_best(means)
            values = {f"eval/{name}": mean for name, mean in means.items()}
        self._owes_line = False
        values |= trainer.statistics.take(trainer.env.scores) | self._speeds()
        if log is None:
            return
        log.scalars(trainer.steps, self.seconds, values)
        self.display.note(trainer.steps, values)
        self._tell({"step": trainer.steps, "seconds": self.seconds} | values)
        if evaluates or trainer.steps < self.config.log_every + trainer.cycle_steps:
            for key, value in trainer.env.current().observation.items():
                if value.ndim == 4:
                    log.picture(trainer.steps, key, value, trainer.env.spec.frame_stack)

    def _tell(self, scalars: dict[str, float]) -> None:
        try:
            self._is_told_to_stop |= bool(self._on_log and self._on_log(scalars))
        except Exception as error:  # raised once the run is saved
            self._is_told_to_stop, self._on_log_error = True, error

    def _clocks(self) -> list[float]:
        trainer = self.trainer
        return [
            trainer.steps,
            self.seconds,
            trainer.collector.env_seconds,
            trainer.env.drawing_seconds,
        ]

    def _speeds(self) -> dict[str, float]:
        before, self._last_clocks = self._last_clocks, self._clocks()
        pairs = zip(self._last_clocks, before, strict=True)
        steps, seconds, env, drawing = (now - then for now, then in pairs)
        if not steps:  # a line that an earlier process owed
            return {}
        speeds = {"speed/decisions_per_second": steps / seconds}
        if self.trainer.device.type == "cpu" and env:  # a GPU runs behind the host's clock
            shares = {"game": env - drawing, "drawing": drawing, "network": seconds - env}
            speeds |= {f"time/{name}": part / seconds for name, part in shares.items()}
        return speeds

    def _play(self, games: int, stream: Stream) -> dict[str, Tensor]:
        trainer, task = self.trainer, self.trainer.task
        # The other ranks have gone on, so with several the line cannot wait for a resume.
        may_stop = ranks.count() == 1 or stream == Stream.FINAL_EVALUATION
        policy, seed = trainer.algorithm.policy, stream.of(self.config.seed)
        try:
            with self._env_to_score(games) as env:
                task.seat(env, policy)
                stops = self._interrupted if may_stop else lambda: False
                return play(env, policy, games, seed, stops)
        except WorkerDied as death:
            self._death = death
            if may_stop:
                raise Interrupted from death
            return {}

    def _env_to_score(self, games: int) -> AbstractContextManager[Env]:
        trainer = self.trainer
        self._scored_at_once = batch_size(trainer.task, games, trainer.device)
        try:
            return closing(trainer.task.open(self._scored_at_once, trainer.device, "evaluation"))
        except CannotOpen:  # as with a simulator of which there is only one
            self._scored_at_once = trainer.env.spec.envs
            return trainer.lent_env()
        except UsageError as error:  # it worked for training, which is worth saving
            raise WorkerDied(f"the env that scores failed with {error}") from error

    def _save(self, log: Log | None) -> None:
        notes = {"seconds": self.seconds, "owes_line": self._owes_line}
        if self._checkpoints.holds(notes):
            return
        self._refuse_non_finite(self.trainer.statistics.learner_means())
        self._refuse_unsound_state()
        if log:
            log.flush()  # first, so that no checkpoint is ahead of the log
        self._checkpoints.save(notes)
        if log:
            self.folder.write_summary(self.summary())

    def _refuse_unsound_state(self) -> None:
        self._checkpoints.refuse_unsavable()
        algorithm = self.trainer.algorithm
        tensors: dict[str, Tensor] = dict(algorithm.named_parameters())
        for name, module in algorithm.named_modules():
            if isinstance(module, Replay | Normaliser):  # these keep what no loss has met yet
                tensors |= {k: v for k, v in module.named_buffers(name) if v.is_floating_point()}
            elif isinstance(module, Optimiser):  # whose scalars may not have been logged
                tensors[f"{name}'s gradient"] = module.soundness
        self._refuse_non_finite(
            {name: float(each.detach().sum()) for name, each in tensors.items()}
        )

    def _refuse_non_finite(self, values: dict[str, float]) -> None:
        if names := [name for name, value in values.items() if not math.isfinite(value)]:
            saved_at = self._checkpoints.saved_at
            kept = f"the checkpoint of step {saved_at:,} is kept" if saved_at else ""
            raise RunError(
                f"NaN or infinity in {', '.join(names[:4])} by step {self.trainer.steps:,}; "
                f"{kept or 'nothing was saved'}"
            )

    def summary(self) -> dict[str, Any]:
        trainer = self.trainer
        precision = "bfloat16" if trainer.algorithm.setup.bfloat16 else "float32"
        resolved = {"precision": precision, "graphs": trainer.captures, "ranks": ranks.count()}
        resolved |= trainer.env.description
        scored = self._evaluation.get(trainer.steps)
        return {
            "steps": trainer.steps,
            "seconds": self.seconds,
            "finished": trainer.steps >= self.config.steps,
            "hardware": hardware.describe(trainer.device) | resolved,
            "versions": hardware.versions(*trainer.task.packages),
        } | ({"evaluation": scored} if scored else {})
