"""A batch of games in which policies fly some of the ships."""

import logging
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch
from torch import Tensor

from algos import Policy
from render.kernel import Cpu, Device
from runners.errors import as_usage_errors
from runners.tasks.spacewar.players import Player
from spacewar.env import SeatStep, Spacewar
from spacewar.kernels.state import EVENT_NAMES
from spacewar.rules import Rules

_ALIVE = EVENT_NAMES.index("alive")


class Match:
    """`options` are `Spacewar`'s. The caller flies each seat that has no policy."""

    def __init__(
        self,
        players: Sequence[Player],
        games: int,
        rules: Rules,
        device: torch.device,
        on_host: bool = False,
        **options: Any,
    ) -> None:
        lineup = [player.seat for player in players]
        game_device = Cpu() if on_host else _game_device(device)
        with as_usage_errors():
            self.game = Spacewar(games, lineup, rules, device=game_device, **options)
        self._device = device
        self._ticks_alive = np.zeros((games, len(players)), np.float32)
        self.policies: dict[int, Policy] = {}
        self.memories: dict[int, Tensor] = {}
        for place, player in enumerate(players):
            if player.policy is not None:
                self.hand_over(place, player.policy)

    def hand_over(self, place: int, policy: Policy) -> None:
        self.policies[place] = policy
        self.memories[place] = torch.zeros(self.game.games, policy.state_size, device=self._device)

    def reset(self, seed: Sequence[int], first_game: int = 0) -> None:
        self.game.reset(seed, first_game)
        self._ticks_alive[:] = 0

    def step(self, actions: Mapping[int, Any]) -> dict[int, SeatStep]:
        game = self.game
        flown = {p: self._fly(p, step) for p, step in game.due.items() if p in self.policies}
        due = game.step({**actions, **flown})
        # A heuristic's events are complete when all the seats decide together.
        done = slice(None) if len(due) == len(game.seats) else list(due)
        self._ticks_alive[:, done] += game.device.get(game.world.event_values)[:, done, _ALIVE]
        return due

    def take_ticks_alive(self) -> np.ndarray:
        """[games, seats], since the last call."""
        ticks, self._ticks_alive = self._ticks_alive, np.zeros_like(self._ticks_alive)
        return ticks

    @torch.no_grad()
    def _fly(self, place: int, step: SeatStep) -> np.ndarray:
        def tensor(array: Any) -> Tensor:
            return torch.as_tensor(array, device=self._device)

        actions, first = np.zeros(self.game.games, np.int64), tensor(step.first)
        living = (first | tensor(step.valid)).nonzero()[:, 0]
        if len(living):
            seen = {
                key: tensor(each).index_select(0, living) for key, each in step.observation.items()
            }
            memory, noise = self.memories[place], tensor(self.game.noise())[place, living]
            chosen, memory[living] = self.policies[place](
                seen, memory[living], first[living], noise
            )
            actions[living.cpu().numpy()] = chosen.cpu().numpy()
        return actions


@cache
def _game_device(device: torch.device) -> Device:
    if device.type != "cuda":
        return Cpu()
    if find_spec("numba_cuda") is None:
        logging.getLogger(__name__).warning(
            "The game steps on the CPU, with no CUDA graphs, which is many times slower; "
            '`pip install "spacewar-rl[%s]"` moves it to the GPU.',
            "cuda12" if str(torch.version.cuda).startswith("12") else "cuda",
        )
        return Cpu()
    from render.cuda import Cuda

    return Cuda(device.index, lambda: torch.cuda.current_stream(device).cuda_stream)
