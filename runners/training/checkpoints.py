"""Saving a trainer and its best weights, and going on from what was saved."""

import time
from dataclasses import asdict
from typing import Any

from algos.parts import ranks
from runners.errors import RunError, UsageError
from runners.runs.folder import RunFolder
from runners.training.trainer import Trainer

_GUESSED_BYTES_A_SECOND = 300e6  # until a save has been timed


class Checkpoints:
    """*Notes* are the loop's own values, which are stored beside the trainer's."""

    def __init__(self, trainer: Trainer, folder: RunFolder) -> None:
        self._trainer, self._folder = trainer, folder
        self._notes: dict[str, Any] = {"seconds": 0.0, "owes_line": False}
        self.saved_at = 0
        self._cost = (
            sum(each.nbytes for each in trainer.algorithm.buffers()) / _GUESSED_BYTES_A_SECOND
        )
        self._best: list[float] = []
        if folder.best_file.exists():
            self._best = folder.read_checkpoint(folder.best_file, lazily=True)["scores"]

    def restore(self) -> dict[str, Any]:
        """Returns the notes."""
        folder = self._folder
        if not folder.checkpoint_file.exists():
            if folder.summary_file.exists() and folder.read_summary().get("steps") != 0:
                raise UsageError(
                    f"{folder.checkpoint_file} is missing, so this run cannot go on; "
                    f"to repeat it, give --config {folder.config_file} and another --out"
                )
            return self._notes
        checkpoint = folder.read_checkpoint()
        if "algorithm" not in checkpoint:
            raise UsageError(f"{folder.path} holds only a policy, so it cannot be resumed")
        states = [checkpoint, *checkpoint.get("other_ranks", [])]
        if len(states) != ranks.count():
            raise UsageError(
                f"{folder.path} was trained by {len(states)} processes, "
                f"so it cannot be resumed by {ranks.count()}"
            )
        try:
            self._trainer.load_state_dict(states[ranks.own()])
        except (RuntimeError, ValueError, KeyError) as error:
            reason = " ".join(str(error).split())[:200]
            raise UsageError(
                f"{folder.checkpoint_file} does not fit its config: {reason}"
            ) from error
        self.saved_at = self._trainer.steps
        self._notes = {key: checkpoint.get(key, value) for key, value in self._notes.items()}
        return self._notes

    def holds(self, notes: dict[str, Any]) -> bool:
        return self.saved_at == self._trainer.steps and notes == self._notes

    def affordable(self, seconds: float) -> bool:
        """This decides only how much a crash can cost. What is learned is the same either way."""
        share = self._trainer.config.checkpoint_share
        earned = share * (seconds - self._notes["seconds"])
        return share == 1 or bool(ranks.least(int(earned >= self._cost)))

    def refuse_unsavable(self) -> None:
        try:
            self._trainer.learner_state()
        except ValueError as error:
            raise RunError(str(error)) from error

    def save(self, notes: dict[str, Any]) -> None:
        began, state = time.perf_counter(), self._trainer.state_dict()
        others = ranks.to_first(state)
        if ranks.own() == 0:
            self._folder.write_checkpoint(state | notes | {"other_ranks": others})
        self._notes, self.saved_at = notes, self._trainer.steps
        self._cost = time.perf_counter() - began

    def keep_if_best(self, means: dict[str, float]) -> None:
        trainer, scores = self._trainer, [means[self._trainer.task.headline], means["return"]]
        if scores > self._best:
            state = {"steps": trainer.steps, "spec": asdict(trainer.env.spec), "scores": scores}
            policy = trainer.learner_state()["policy"]
            self._folder.write_checkpoint(state | {"policy": policy}, self._folder.best_file)
            self._best = scores
