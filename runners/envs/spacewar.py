"""Spacewar as an `algos.Env`, with the learner in the first seat."""

import logging
import math
from functools import cache
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor

from algos import EnvSpec, TimeStep
from render.gl import OpenGlUnavailableError
from render.kernel import Cpu, Device
from runners import plugins
from runners.config.schema import Config
from runners.errors import UsageError
from spacewar.env import Spacewar
from spacewar.kernels.state import EVENT_NAMES
from spacewar.rewards import Weights
from spacewar.rules import TICK
from spacewar.seats import Seat

_ALIVE, _DEATH = EVENT_NAMES.index("alive"), EVENT_NAMES.index("death")


class SpacewarEnv:
    """In `evaluation`, games are played out and every seat's lifetime is tallied."""

    def __init__(
        self,
        config: Config,
        envs: int,
        device: torch.device,
        *,
        evaluation: bool = False,
        autopilot: str | None = None,
    ) -> None:
        self._device, self._evaluation = device, evaluation
        self._seat = seat = Seat(
            obs="none" if autopilot else config.obs,
            view=config.view,
            sort=config.sort,
            actions=config.actions,
            repeat=config.repeat,
            reward=plugins.reward(config.reward)
            if plugins.is_file(config.reward)
            else config.weights,
            autopilot=autopilot,
        )
        try:
            self.game = game = Spacewar(
                envs,
                [seat, *config.opponents],
                config.rules,
                play_out=evaluation,
                renderer=config.renderer,
                device=_game_device(device),
            )
        except OpenGlUnavailableError as error:
            raise UsageError(str(error)) from error

        # Views of the game's own memory.
        latest = game.latest[0]
        self._observation = {key: torch.as_tensor(array) for key, array in latest.observation.items()}
        self._signals = [torch.as_tensor(array) for array in latest[1:-1]]
        self._actions = torch.as_tensor(game.world.actions)[0]
        self._events = torch.as_tensor(game.world.event_values)

        self.spec = EnvSpec(
            envs,
            shapes={key: tuple(value.shape[1:]) for key, value in self._observation.items()},
            actions=len(seat.actions),
            frame_stack=seat.view.stack,
            longest_episode=math.ceil(round(config.rules.time_limit / TICK) / seat.repeat),
        )
        renderers = [screen.renderer for screen in game.screens.values()]
        self.description = {"renderer": each.description for each in renderers}
        self.capturable = game.device.is_gpu and all(each.name == "kernel" for each in renderers)

    @property
    def drawing_seconds(self) -> float:
        return self.game.drawing_seconds

    def reset(self, seed: tuple[int, ...], first_game: int = 0) -> None:
        self.game.reset(seed, first_game)

    def current(self) -> TimeStep:
        def own(view: Tensor) -> Tensor:
            return view.to(self._device, copy=True)

        tallies = self._events[:, 0]
        if self._evaluation:
            tallies = torch.cat([tallies, self._events[:, 1:, _ALIVE]], dim=1)
        observation = {key: own(view) for key, view in self._observation.items()}
        return TimeStep._make([observation, *map(own, self._signals), own(tallies)])

    def step(self, actions: Tensor) -> TimeStep:
        if self.game.device.is_gpu:
            self._actions.copy_(actions)
            self.game.advance()
        else:
            self.game.step({0: actions.cpu().numpy()})
        return self.current()

    def scores(self, tallies: Tensor) -> dict[str, Tensor]:
        scores = {"lifetime": tallies[..., _ALIVE] * TICK, "survived": 1 - tallies[..., _DEATH]}
        for place, ticks in enumerate(tallies[..., len(EVENT_NAMES) :].unbind(-1)):
            scores[f"opponent_{place}"] = ticks * TICK
        if isinstance(self._seat.reward, Weights):
            for name, weight in self._seat.reward.model_dump().items():
                if weight:
                    scores[f"return_{name}"] = weight * tallies[..., EVENT_NAMES.index(name)]
        return scores

    def state_dict(self) -> dict[str, Any]:
        return {name: torch.from_numpy(array) for name, array in self.game.snapshot().items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.game.restore({name: tensor.numpy() for name, tensor in state.items()})

    def close(self) -> None:
        self.game.close()


@cache
def _game_device(device: torch.device) -> Device:
    if device.type != "cuda":
        return Cpu()
    if find_spec("numba_cuda") is None:
        logging.getLogger(__name__).warning(
            'The game steps on the CPU; `pip install "spacewar-rl[cuda]"` moves it to the GPU.'
        )
        return Cpu()
    from render.cuda import Cuda

    return Cuda(device.index, lambda: torch.cuda.current_stream(device).cuda_stream)
