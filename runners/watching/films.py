"""One game as a stream of pictures."""

import math
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from algos import Policy
from runners.config.schema import DOOM, SPACEWAR, Config
from runners.envs.doom import DoomEnv
from runners.envs.foreign import ForeignEnv
from runners.envs.gym import GymEnv
from runners.match import Match
from runners.players import Player, line_up, seat_of
from runners.seeds import Stream
from spacewar.kernels.state import PLAYING
from spacewar.picture.painter import Painter
from spacewar.rules import TICK, Rules

Frames = Generator[np.ndarray, None, None]
_TICKS_AFTER_DEATH = 20


@dataclass(frozen=True)
class Film:
    frames: Frames
    rate: float  # frames a second

    def close(self) -> None:
        self.frames.close()


class Show:
    """One game, a tick at a time."""

    def __init__(
        self, players: Sequence[Player], rules: Rules, height: int, device: torch.device
    ) -> None:
        options: dict[str, Any] = {
            "play_out": True,
            "every_tick": True,
            "renderer": "kernel",
            "on_host": True,
        }
        self._match = Match(players, 1, rules, device, **options)
        self._world = self._match.game.world
        self.painter = Painter(self._match.game, [player.name for player in players], height)

    def start(self, seed: int, number: int = 0) -> None:
        self._match.reset(Stream.WATCHING.of(seed), number)
        self.painter.follow()
        self.lifetime = 0.0  # of the first ship

    @property
    def is_over(self) -> bool:
        return bool(self._world.games["status"][0] != PLAYING)

    @property
    def first_is_alive(self) -> bool:
        return bool(self._world.ships["alive"][0, 0])

    def tick(self, frames: int, action: int = 0) -> Frames:
        """`action` is for a first seat that has no policy."""
        moves = not self.is_over
        if moves:
            self.lifetime += TICK * self.first_is_alive
            self._match.step({0: [action]})
            self.painter.follow()
        for frame in range(1, frames + 1):
            yield self.painter.paint(frame / frames if moves else 1)

    def close(self) -> None:
        self._match.game.close()


def film_of(
    config: Config, policy: Policy, device: torch.device, seed: int, rate: int, height: int
) -> Film:
    """`rate` and `height` are the most that is wanted; a foreign env has its own."""
    if config.env == SPACEWAR:
        own = Player(Path(config.algo).stem, seat_of(config), policy)
        return spacewar_film(line_up(own, config, device), config.rules, device, seed, rate, height)
    env = open_watched(config, device)
    return foreign_film(env, policy, seed, rate, height)


def spacewar_film(
    players: Sequence[Player], rules: Rules, device: torch.device, seed: int, rate: int, height: int
) -> Film:
    """Until just after the first player's end."""

    def frames() -> Frames:
        with closing(Show(players, rules, height, device)) as show:
            show.start(seed)
            while show.first_is_alive and not show.is_over:
                yield from show.tick(round(rate * TICK))
            for _ in range(_TICKS_AFTER_DEATH):
                yield from show.tick(round(rate * TICK))

    return Film(frames(), rate)


def open_watched(config: Config, device: torch.device) -> ForeignEnv:
    alone = config.model_copy(update={"processes": "never"})
    return (DoomEnv if config.env == DOOM else GymEnv)(alone, 1, device, watched=True)


def foreign_film(env: ForeignEnv, policy: Policy, seed: int, rate: int, height: int) -> Film:
    every = math.ceil(env.pictures_a_second / rate)

    def frames() -> Frames:
        with closing(env):
            for picture in islice(_episode(env, policy, seed), 0, None, every):
                image = Image.fromarray(picture)
                image.thumbnail((4 * height, height))
                yield np.asarray(image)

    return Film(frames(), env.pictures_a_second / every)


@torch.no_grad()
def _episode(env: ForeignEnv, policy: Policy, seed: int) -> Frames:
    env.reset(Stream.WATCHING.of(seed))
    step, draws = env.current(), np.random.default_rng(seed)
    state = step.reward.new_zeros(1, policy.state_size)
    yield from env.pictures()
    while not (step.terminated or step.truncated):
        noise = torch.from_numpy(draws.random(1, np.float32)).to(state.device)
        actions, state = policy(step.observation, state, step.first, noise)
        step = env.step(actions)
        yield from env.pictures()
