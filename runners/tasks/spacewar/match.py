"""A batch of games in which policies fly some of the ships."""

import logging
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.util import find_spec
from typing import Any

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
        self._alive = torch.as_tensor(self.game.world.event_values)[..., _ALIVE]
        self._ticks_alive = torch.zeros_like(self._alive) if self.game.plays_out else None
        self._actions = torch.as_tensor(self.game.world.actions)
        self.latest = {place: _as_tensors(step) for place, step in self.game.latest.items()}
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
        if self._ticks_alive is not None:
            self._ticks_alive.zero_()

    def step(self, actions: Mapping[int, Tensor]) -> dict[int, SeatStep]:
        """On a GPU this never waits, so a graph can hold it."""
        game, chosen = self.game, dict(actions)
        if flown := [place for place in game.due if place in self.policies]:
            noise = torch.as_tensor(game.noise())
            chosen |= {place: self._fly(place, noise[place]) for place in flown}
        if game.device.is_gpu:
            for place, each in chosen.items():
                self._actions[place] = each
            due = game.advance()
        else:
            due = game.step({place: each.cpu().numpy() for place, each in chosen.items()})
        if self._ticks_alive is not None:
            # A heuristic's events are complete when all the seats decide together.
            for done in [slice(None)] if len(due) == len(game.seats) else due:
                self._ticks_alive[:, done].add_(self._alive[:, done])
        return due

    def take_ticks_alive(self) -> Tensor:
        """[games, seats] since the last call, of games that are played out."""
        assert self._ticks_alive is not None
        ticks, self._ticks_alive = self._ticks_alive, torch.zeros_like(self._alive)
        return ticks

    @torch.no_grad()
    def _fly(self, place: int, noise: Tensor) -> Tensor:
        step, memory = self.latest[place], self.memories[place]
        actions = torch.zeros(len(memory), dtype=torch.int64, device=self._device)
        # A CPU gains by leaving out the dead. A GPU would have to wait to learn who they are.
        on_card = self.game.device.is_gpu
        living = slice(None) if on_card else (step.first | step.valid).nonzero()[:, 0]
        first, noise = (each[living].to(self._device) for each in (step.first, noise))
        if len(first):
            seen = {key: each[living].to(self._device) for key, each in step.observation.items()}
            actions[living], memory[living] = self.policies[place](
                seen, memory[living], first, noise
            )
        return actions


def _as_tensors(step: SeatStep) -> SeatStep:
    """Views of the game's own memory."""
    seen = {key: torch.as_tensor(array) for key, array in step.observation.items()}
    return SeatStep._make([seen, *map(torch.as_tensor, step[1:])])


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
