"""Short films of the policy, for TensorBoard."""

import io
import logging
import time
from contextlib import closing
from itertools import islice
from pathlib import Path

from render.video import write_gif
from runners.analysis.games import evaluating
from runners.training.log import Log
from runners.training.trainer import Trainer

_SHARE_OF_TIME = 0.02
_FIRST_GUESS = 1.0  # seconds that a clip costs
_SECONDS, _RATE, _HEIGHT = 8, 10, 360


class Clips:
    """They have their own games and random streams, so a run learns the same without them."""

    def __init__(self, trainer: Trainer, seconds: float) -> None:
        self._trainer, self._cost = trainer, _FIRST_GUESS
        self._spent = _SHARE_OF_TIME * seconds

    def add_to(self, log: Log, seconds: float) -> None:
        if self._spent + self._cost > _SHARE_OF_TIME * seconds:
            return
        began, trainer, gif = time.perf_counter(), self._trainer, io.BytesIO()
        config, policy = trainer.config, trainer.algorithm.policy
        try:
            name, look = Path(config.algo).stem, (_RATE, _HEIGHT)
            film = trainer.task.film(name, policy, trainer.device, config.seed, look)
            with evaluating(policy), closing(film):
                write_gif(gif, islice(film.frames, round(_SECONDS * film.rate)), film.rate)
        except Exception as error:  # a foreign env's drawing is no reason to lose a run
            logging.getLogger(__name__).warning("This run will have no clips: %s", error)
            self._cost = float("inf")
            return
        log.clip(trainer.steps, gif.getvalue())
        self._cost = time.perf_counter() - began
        self._spent += self._cost
