"""The game for other libraries: `Spacewar-v0`, alone or as the native batch."""

import operator
from collections.abc import Sequence
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from render.choose import RendererName
from spacewar.env import Spacewar
from spacewar.kernels.state import HEURISTICS
from spacewar.rewards import REWARDS, RewardFunction, Weights
from spacewar.rules import TICK, Rules
from spacewar.screen import Screen
from spacewar.seats import Seat, View

_LARGEST_VALUE = 1e6  # speeds have no cap, but Gymnasium warns of infinite bounds
_ARENA = View(camera="arena", colour="rgb", size=480, stack=1)


class _Games:
    """What both faces share. `settings` are the fields of `Seat`, `View` and `Rules`."""

    def __init__(
        self,
        games: int,
        render_mode: str | None,
        opponents: Sequence[str] = HEURISTICS,
        reward: str | Weights | RewardFunction = "survival",
        renderer: RendererName = "auto",
        **settings: Any,
    ) -> None:
        if render_mode not in (None, "rgb_array"):
            raise ValueError(f"render_mode must be None or 'rgb_array', not {render_mode!r}")
        if isinstance(reward, str) and reward not in REWARDS:
            raise ValueError(f"unknown reward {reward!r}; choose from {', '.join(REWARDS)}")
        view, rules = (
            {key: settings.pop(key) for key in kind.model_fields if key in settings}
            for kind in (View, Rules)
        )
        weights = REWARDS[reward] if isinstance(reward, str) else reward
        seat = Seat(**{"view": View(**view), "reward": weights} | settings)
        self.game = game = Spacewar(games, [seat, *opponents], Rules(**rules), renderer=renderer)
        self.latest, self.choices = game.latest[0], len(seat.actions)
        self.metadata = {"render_modes": ["rgb_array"], "render_fps": 1 / (TICK * seat.repeat)}
        parts = {key: _space(array) for key, array in self.latest.observation.items()}
        self.space = spaces.Dict(parts) if len(parts) > 1 else parts[seat.obs]
        self._only = self.latest.observation.get(seat.obs)
        self._arena = None
        if render_mode:
            self._arena = Screen(_ARENA, game.rules, game.world, 0, game.device, renderer)

    def observation(self, games: int | slice) -> Any:
        if self._only is not None:
            return self._only[games].copy()
        return {key: array[games].copy() for key, array in self.latest.observation.items()}

    def pictures(self) -> np.ndarray:
        if self._arena is None:
            raise ValueError("make the env with render_mode='rgb_array' to render it")
        self._arena.refresh()
        return self._arena.frames.transpose(0, 2, 3, 1).copy()

    def close(self) -> None:
        self.game.close()
        if self._arena is not None:
            self._arena.renderer.close()
            self._arena = None


def _space(batch: np.ndarray) -> spaces.Space[Any]:
    low, high = (0, 255) if batch.dtype == np.uint8 else (-_LARGEST_VALUE, _LARGEST_VALUE)
    return spaces.Box(low, high, batch.shape[1:], batch.dtype.type)


class SpacewarEnv(gym.Env[Any, Any]):
    metadata: ClassVar[dict[str, Any]] = {"render_modes": ["rgb_array"]}  # type: ignore[misc]

    def __init__(self, render_mode: str | None = None, **settings: Any) -> None:
        self._games = games = _Games(1, render_mode, **settings)
        self.render_mode, self.metadata = render_mode, games.metadata  # type: ignore[misc]
        self.observation_space, self.action_space = games.space, spaces.Discrete(games.choices)
        self._action, self._playing = games.game.world.actions[0], False

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._games.game.reset(int(self.np_random.integers(2**63)))
        self._playing = True
        return self._games.observation(0), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        games, latest = self._games, self._games.latest
        if not self._playing:
            raise gym.error.ResetNeeded("call reset before step, and after each episode's end")
        if not 0 <= operator.index(action) < games.choices:
            raise ValueError(f"the action must be from 0 to {games.choices - 1}, not {action}")
        self._action[0] = action
        games.game.advance()
        terminated, truncated = latest.terminated.item(), latest.truncated.item()
        self._playing = not (terminated or truncated)
        return games.observation(0), latest.reward.item(), terminated, truncated, {}

    def render(self) -> Any:
        return self._games.pictures()[0]

    def close(self) -> None:
        self._games.close()


class SpacewarVectorEnv(VectorEnv[Any, Any, Any]):
    def __init__(self, num_envs: int = 1, render_mode: str | None = None, **settings: Any) -> None:
        self._games = games = _Games(num_envs, render_mode, **settings)
        self.num_envs, self.render_mode = num_envs, render_mode
        self.metadata = games.metadata | {"autoreset_mode": AutoresetMode.NEXT_STEP}
        self.single_observation_space = games.space
        self.single_action_space = spaces.Discrete(games.choices)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        if options:
            raise ValueError("the batch resets as a whole, and takes no options")
        super().reset(seed=seed)
        self._games.game.reset(int(self.np_random.integers(2**63)))
        return self._games.observation(slice(None)), {}

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        step = self._games.game.step({0: actions})[0]
        reward, ends = step.reward.copy(), (step.terminated.copy(), step.truncated.copy())
        return self._games.observation(slice(None)), reward, *ends, {}

    def render(self) -> Any:
        return tuple(self._games.pictures())

    def close_extras(self, **_: Any) -> None:
        self._games.close()
