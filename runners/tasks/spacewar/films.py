"""One game as a stream of pictures."""

from collections.abc import Sequence
from contextlib import closing
from typing import Any

import torch

from runners.analysis.games import Film, Frames
from runners.seeds import Stream
from runners.tasks.spacewar.match import Match
from runners.tasks.spacewar.players import Player
from spacewar.kernels.state import PLAYING
from spacewar.picture.painter import Painter
from spacewar.rules import TICK, Rules

_TICKS_AFTER_DEATH = 20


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
            self._match.step({0: torch.tensor([action])})
            self.painter.follow()
        for frame in range(1, frames + 1):
            yield self.painter.paint(frame / frames if moves else 1)

    def close(self) -> None:
        self._match.game.close()


def film_of_match(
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
