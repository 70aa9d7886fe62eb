"""The game for other libraries: `Spacewar-v0`, alone or as the native batch."""

import operator
from typing import Any, ClassVar

import gymnasium as gym
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from spacewar.faces import RENDER_MODES, Games


class SpacewarEnv(gym.Env[Any, Any]):
    metadata: ClassVar[dict[str, Any]] = {"render_modes": RENDER_MODES}  # type: ignore[misc]

    def __init__(self, render_mode: str | None = None, **settings: Any) -> None:
        self._games = games = Games(1, ["agent"], render_mode, **settings)
        self.render_mode, self.metadata = render_mode, games.metadata  # type: ignore[misc]
        self.observation_space, self.action_space = (
            games.new_space(),
            spaces.Discrete(games.choices),
        )
        self._playing = False

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._games.game.reset(int(self.np_random.integers(2**63)))
        self._games.stepped()
        self._playing = True
        return self._games.observation(0), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        games, latest = self._games, self._games.latest
        if not self._playing:
            raise gym.error.ResetNeeded("call reset before step, and after each episode's end")
        if not 0 <= operator.index(action) < games.choices:
            raise ValueError(f"the action must be from 0 to {games.choices - 1}, not {action}")
        games.actions[0] = action
        games.game.advance()
        games.stepped()
        terminated, truncated = latest.terminated.item(), latest.truncated.item()
        self._playing = not (terminated or truncated)
        return games.observation(0), latest.reward.item(), terminated, truncated, {}

    def render(self) -> Any:
        return (self._games.pictures() or [None])[0]

    def close(self) -> None:
        self._games.close()


class SpacewarVectorEnv(VectorEnv[Any, Any, Any]):
    def __init__(self, num_envs: int = 1, render_mode: str | None = None, **settings: Any) -> None:
        self._games = games = Games(num_envs, ["agent"], render_mode, **settings)
        self.num_envs, self.render_mode = num_envs, render_mode
        self.metadata = games.metadata | {"autoreset_mode": AutoresetMode.NEXT_STEP}
        self.single_observation_space = games.new_space()
        self.single_action_space = spaces.Discrete(games.choices)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        if options:
            raise ValueError("the batch resets as a whole, and takes no options")
        super().reset(seed=seed)
        self._games.game.reset(int(self.np_random.integers(2**63)))
        self._games.stepped()
        return self._games.observation(slice(None)), {}

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        step = self._games.game.step({0: actions})[0]
        self._games.stepped()
        reward, ends = step.reward.copy(), (step.terminated.copy(), step.truncated.copy())
        return self._games.observation(slice(None)), reward, *ends, {}

    def render(self) -> Any:
        return self._games.pictures()

    def close_extras(self, **_: Any) -> None:
        self._games.close()
