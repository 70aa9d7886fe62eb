"""What the faces for other libraries share: settings as keywords, spaces and rendering."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from gymnasium import spaces

from render.choose import RendererName
from spacewar.env import Spacewar
from spacewar.kernels.state import HEURISTICS
from spacewar.rewards import REWARDS, RewardFunction, Weights
from spacewar.rules import TICK, Rules
from spacewar.seats import Seat, View

RENDER_MODES = ["rgb_array", "human"]
_LARGEST_VALUE = 1e6  # speeds have no cap, but Gymnasium warns of infinite bounds


class Games:
    """The agents have the first seats. `settings` are the fields of `Seat`, `View` and `Rules`."""

    def __init__(
        self,
        games: int,
        agents: Sequence[str],
        render_mode: str | None,
        opponents: Sequence[str] = HEURISTICS,
        reward: str | Weights | RewardFunction = "survival",
        renderer: RendererName = "auto",
        max_episode_steps: int | None = None,
        **settings: Any,
    ) -> None:
        self._again = partial(
            Games,
            games,
            agents,
            render_mode,
            opponents,
            reward,
            renderer,
            max_episode_steps,
            **settings,
        )
        if render_mode not in (None, *RENDER_MODES):
            raise ValueError(f"render_mode must be None or in {RENDER_MODES}, not {render_mode!r}")
        if isinstance(reward, str) and reward not in REWARDS:
            raise ValueError(f"unknown reward {reward!r}; choose from {', '.join(REWARDS)}")
        held_out = settings.pop("held_out", {})
        settings |= held_out if settings.pop("evaluation", False) else {}
        view, rules = (
            {key: settings.pop(key) for key in kind.model_fields if key in settings}
            for kind in (View, Rules)
        )
        weights = REWARDS[reward] if isinstance(reward, str) else reward
        if changes := settings.pop("weights", None):
            if not isinstance(weights, Weights):
                raise ValueError("weights would do nothing, since the reward is a function")
            weights = Weights(**dict(weights) | changes)
        self.seat = seat = Seat(**{"view": View(**view), "reward": weights} | settings)
        if max_episode_steps is not None:
            seconds = max_episode_steps * seat.repeat * TICK
            rules["time_limit"] = min(Rules(**rules).time_limit, seconds)
        lineup: list[Seat | str] = [*(seat for _ in agents), *opponents]
        self.game = game = Spacewar(games, lineup, Rules(**rules), renderer=renderer)
        self.actions = game.world.actions[0]
        self.latest, self.choices = game.latest[0], len(seat.actions)
        self.metadata: dict[str, Any] = {"render_modes": RENDER_MODES}
        self.metadata["render_fps"] = 1 / (TICK * seat.repeat)
        self._only = [each.observation.get(seat.obs) for each in game.latest.values()]
        self._names, self._render_mode = [*agents, *opponents], render_mode
        self._painters: list[Any] = []
        self._window: Any = None

    def __reduce__(self) -> tuple[Any, ...]:
        """Kernels are bound to arrays, so a copy is a new batch that takes this one's state."""
        return self._again, (), self.game.snapshot() if self.game.due else None

    def __setstate__(self, snapshot: dict[str, np.ndarray]) -> None:
        self.game.restore(snapshot)

    def new_space(self) -> spaces.Space[Any]:
        parts = {key: _space(array) for key, array in self.latest.observation.items()}
        return spaces.Dict(parts) if len(parts) > 1 else parts[self.seat.obs]

    def observation(self, games: int | slice, place: int = 0) -> Any:
        if (only := self._only[place]) is not None:
            return only[games].copy()
        return {
            key: each[games].copy() for key, each in self.game.latest[place].observation.items()
        }

    def stepped(self) -> None:
        if self._render_mode == "human":
            from render.window import Window

            self._window = self._window or Window("Spacewar", self.metadata["render_fps"])
            self._window.show(self._paint(1)[0])

    def pictures(self) -> tuple[np.ndarray, ...] | None:
        if self._render_mode is None:
            raise ValueError("make the env with render_mode='rgb_array' to render it")
        return self._paint(self.game.games) if self._render_mode == "rgb_array" else None

    def _paint(self, games: int) -> tuple[np.ndarray, ...]:
        # On first use, since some libraries ask for a render mode and never render.
        from spacewar.picture.painter import Painter

        while (made := len(self._painters)) < games:
            self._painters.append(Painter(self.game, self._names, index=made))
        for painter in self._painters:
            painter.follow()
        return tuple(painter.paint() for painter in self._painters)

    def close(self) -> None:
        self.game.close()
        if self._window is not None:
            self._window.close()


def _space(batch: np.ndarray) -> spaces.Space[Any]:
    low, high = (0, 255) if batch.dtype == np.uint8 else (-_LARGEST_VALUE, _LARGEST_VALUE)
    return spaces.Box(low, high, batch.shape[1:], batch.dtype.type)
