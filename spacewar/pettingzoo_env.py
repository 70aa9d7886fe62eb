"""The game for PettingZoo's parallel API, with an agent in each of several ships."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from spacewar.faces import Games

try:
    from pettingzoo import ParallelEnv
except ModuleNotFoundError as error:
    raise ImportError('this needs an extra: pip install "spacewar-rl[pettingzoo]"') from error


class SpacewarParallelEnv(ParallelEnv):
    """A game goes on until all its agents are dead, or time is up."""

    def __init__(
        self,
        ships: int = 5,
        opponents: Sequence[str] = (),
        render_mode: str | None = None,
        **settings: Any,
    ) -> None:
        if ships < 1:
            raise ValueError(f"ships must be at least 1, not {ships}")
        self.possible_agents = [f"ship_{place}" for place in range(ships)]
        self.agents: list[str] = []
        self._games = games = Games(1, self.possible_agents, render_mode, opponents, **settings)
        self.render_mode, self.metadata = render_mode, games.metadata | {"name": "spacewar_v0"}
        self._places = {agent: place for place, agent in enumerate(self.possible_agents)}
        self.observation_spaces = {agent: games.new_space() for agent in self._places}
        self.action_spaces = {agent: spaces.Discrete(games.choices) for agent in self._places}
        self._draws = np.random.default_rng()

    def observation_space(self, agent: str) -> spaces.Space[Any]:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space[Any]:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[Any, Any]:
        if seed is not None:
            self._draws = np.random.default_rng(seed)
        self._games.game.reset(int(self._draws.integers(2**63)))
        self.agents = list(self.possible_agents)
        return self._observations(), {agent: {} for agent in self.agents}

    def step(self, actions: Mapping[str, Any]) -> tuple[Any, Any, Any, Any, Any]:
        if not self.agents:
            raise ValueError("call reset before step, and after each game's end")
        if missing := [agent for agent in self.agents if agent not in actions]:
            raise ValueError(f"{missing[0]} is alive, but has no action")
        chosen = {at: [actions[a] if a in self.agents else 0] for a, at in self._places.items()}
        due, observations = self._games.game.step(chosen), self._observations()
        steps = {agent: due[self._places[agent]] for agent in self.agents}
        rewards, terminated, truncated = (
            {agent: getattr(step, name).item() for agent, step in steps.items()}
            for name in ("reward", "terminated", "truncated")
        )
        self.agents = [agent for agent in steps if not (terminated[agent] or truncated[agent])]
        return observations, rewards, terminated, truncated, {agent: {} for agent in steps}

    def _observations(self) -> dict[str, Any]:
        self._games.stepped()
        return {agent: self._games.observation(0, self._places[agent]) for agent in self.agents}

    def render(self) -> Any:
        return (self._games.pictures() or [None])[0]

    def close(self) -> None:
        self._games.close()


parallel_env = SpacewarParallelEnv
