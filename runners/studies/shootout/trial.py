"""One trial: learners that start from nothing and train in the same games."""

import time
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from algos import EnvSpec
from runners import hardware
from runners.config.resolve import resolve
from runners.errors import RunError
from runners.seeds import Stream
from runners.studies.shootout import online
from runners.studies.shootout.compiled import Twin, nobody
from runners.tasks.spacewar.players import seat_of
from runners.tasks.spacewar.settings import SpacewarConfig
from runners.training.agent import build_algorithm
from spacewar.env import Spacewar
from spacewar.kernels.state import EVENT_NAMES
from spacewar.rules import TICK

EPOCHS = 100
_ALIVE = EVENT_NAMES.index("alive") - len(EVENT_NAMES)  # the events are a game's last sums


@dataclass(frozen=True)
class Trial:
    learners: dict[str, tuple[str, dict[str, Any]]]  # by name: a preset, and changes to it
    heuristics: tuple[str, ...]
    plays_out: bool  # so that the heuristics' lifetimes are known too
    games: int
    seed: int


def run_trial(trial: Trial) -> dict[str, Any]:
    """Each player's mean lifetime in each epoch, with the steps and seconds that it all took."""
    hardware.use_threads(1)
    torch.manual_seed(Stream.LEARNER.integer(trial.seed))
    configs: list[Any] = [resolve(changes, preset) for preset, changes in trial.learners.values()]
    game = Spacewar(1, [*map(seat_of, configs), *trial.heuristics], play_out=trial.plays_out)
    game.reset(Stream.TRAINING.of(trial.seed))
    learners = [_learner(config, game, seat) for seat, config in enumerate(configs)]
    one, other, *_ = *learners, nobody()

    names = [*trial.learners, *(trial.heuristics if trial.plays_out else ())]
    unfinished = np.zeros((len(names), 2 + len(EVENT_NAMES)), np.float32)
    finished = np.zeros((trial.games // EPOCHS, *unfinished.shape), np.float32)
    online.play(game.world, one, other, unfinished, finished, 0)  # compiles
    began, steps, lifetimes = time.perf_counter(), 0, []
    for _ in range(EPOCHS):
        steps += online.play(game.world, one, other, unfinished, finished, 2**62)[0]
        lifetimes.append(finished[:, :, _ALIVE].mean(axis=0, dtype=np.float64) * TICK)
    for name, learner in zip(trial.learners, learners, strict=True):
        if not np.isfinite(learner.settings["error_sum"]).all():
            raise RunError(f"NaN or infinity in the errors of {name}")
    return {
        "lifetimes": dict(zip(names, np.transpose(lifetimes).round(3).tolist(), strict=True)),
        "steps": steps,
        "seconds": round(time.perf_counter() - began, 1),
        "cpu": hardware.describe(torch.device("cpu"))["cpu"],
    }


def _learner(config: SpacewarConfig, game: Spacewar, seat: int) -> online.Learner:
    shapes = {"vector": game.latest[seat].observation["vector"].shape[1:]}
    spec = EnvSpec(1, shapes, len(config.actions), opponents=len(game.lineup) - 1)
    twin = Twin(config, build_algorithm(config, spec, torch.device("cpu")), seat)
    twin.take()
    return twin.learner
