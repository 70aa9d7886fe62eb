"""Spacewar as an `algos.Env`, with the learner in the first seat."""

from typing import Any

import torch
from torch import Tensor

from algos import TimeStep
from runners.tasks.player_names import SELF
from runners.tasks.spacewar.match import Match
from runners.tasks.spacewar.players import Player, line_up, seat_of, spec_of
from runners.tasks.spacewar.settings import SpacewarConfig
from spacewar.kernels.state import EVENT_NAMES
from spacewar.rewards import Weights
from spacewar.rules import TICK

_ALIVE, _DEATH, _OUTLIVED = map(EVENT_NAMES.index, ("alive", "death", "outlived"))


class SpacewarEnv:
    """In `evaluation`, games are played out and every seat's lifetime is tallied."""

    def __init__(
        self,
        config: SpacewarConfig,
        envs: int,
        device: torch.device,
        *,
        evaluation: bool = False,
        for_graph: bool = False,
        autopilot: str | None = None,
    ) -> None:
        self._device, self._evaluation = device, evaluation
        self._seat = seat = seat_of(config, autopilot)
        players = line_up(Player("learner", seat), config, device)
        # Or the seats that decide in a step would differ from one cycle to the next.
        keeps_time = all(seat.repeat % getattr(each.seat, "repeat", 1) == 0 for each in players)
        options: dict[str, Any] = {"play_out": evaluation, "renderer": config.renderer}
        if config.renderer == "auto" and for_graph and keeps_time:
            options["renderer"] = "kernel"  # a graph cannot capture OpenGL's calls
        rules = config.scored_rules if evaluation else config.rules
        self.match = match = Match(players, envs, rules, device, **options)
        self.game = game = match.game
        self.selves = [place for place, name in enumerate(config.opponents, 1) if name == SELF]

        self._latest = (match if game.device.is_gpu else game).latest[0]

        self.spec = spec_of(seat, config.rules, len(config.opponents), envs)
        renderers = [screen.renderer for screen in game.screens.values()]
        self.description = {"renderer": renderers[0].description} if renderers else {}
        self.capturable = game.device.is_gpu and keeps_time
        self.capturable &= all(each.name == "kernel" for each in renderers)

    @property
    def drawing_seconds(self) -> float:
        return self.game.drawing_seconds

    def reset(self, seed: tuple[int, ...], first_game: int = 0) -> None:
        self.match.reset(seed, first_game)

    def current(self) -> TimeStep:
        observation, reward, *flags, events = self._latest
        seen = {key: self._copy(view) for key, view in observation.items()}
        flags = list(torch.stack(flags) if self.game.device.is_gpu else map(self._copy, flags))
        step = TimeStep._make([seen, self._copy(reward), *flags, self._copy(events)])
        if not self._evaluation:
            return step
        opponents = self.match.take_ticks_alive()[:, 1:].to(self._device)
        return step._replace(tallies=torch.cat([step.tallies, opponents], dim=1))

    def _copy(self, view: Any) -> Tensor:
        if self.game.device.is_gpu:
            return view.clone()
        copy = torch.from_numpy(view.copy())  # for small arrays, much quicker than torch's copy
        return copy if self._device.type == "cpu" else copy.to(self._device)

    def step(self, actions: Tensor) -> TimeStep:
        while 0 not in self.match.step({0: actions}):
            pass
        return self.current()

    def scores(self, tallies: Tensor) -> dict[str, Tensor]:
        scores = {"lifetime": tallies[..., _ALIVE] * TICK, "survived": 1 - tallies[..., _DEATH]}
        if self.spec.opponents:
            scores["outlived"] = tallies[..., _OUTLIVED] / self.spec.opponents
        for place, ticks in enumerate(tallies[..., len(EVENT_NAMES) :].unbind(-1)):
            scores[f"opponent_{place}"] = ticks * TICK
        if isinstance(self._seat.reward, Weights):
            for name, weight in self._seat.reward.model_dump().items():
                if weight:
                    scores[f"return_{name}"] = weight * tallies[..., EVENT_NAMES.index(name)]
        return scores

    def state_dict(self) -> dict[str, Any]:
        arrays = {name: torch.from_numpy(array) for name, array in self.game.snapshot().items()}
        return arrays | {f"memory_{place}": each for place, each in self.match.memories.items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.game.restore({name: tensor.numpy() for name, tensor in state.items()})
        for place, memory in self.match.memories.items():
            memory.copy_(state[f"memory_{place}"])

    def close(self) -> None:
        self.game.close()
