"""Q-learning on a radial grid, as in section 3 of the 2006 report."""

import torch
from torch import Tensor, nn

from algos import Algorithm, Metrics, Observation, Policy, Rollout, Setup, TimeStep
from algos.algorithm import Fraction, NonNegative, Positive
from algos.parts import ranks
from algos.parts.action_values import ExplorationSettings, explore
from algos.parts.losses import masked_mean
from algos.parts.optimiser import scheduled_learning_rate
from runners.studies.shootout.switching import spacewar_opponents_start
from spacewar.kernels import vector as layout

BINS = 10  # rings, wedges and speeds alike
EMPTY = BINS * BINS  # the sector of a body beyond the last ring
STATES = (EMPTY + 1) ** 2 * BINS
RINGS_A_UNIT = 20  # of the vector's distance; 2.5 m each in the report's arena


class TabularSettings(ExplorationSettings):
    learning_rate: Positive = 0.1
    gamma: Fraction = 0.99
    danger_weight: NonNegative = 0.0
    """A step without damage costs this times the danger level, which is from 0 to 1."""


class Grid(Policy):
    """A state is the sectors of the two nearest bodies, and the ship's speed."""

    def __init__(self, setup: Setup) -> None:
        super().__init__()
        start, size = spacewar_opponents_start(setup), setup.spec.shapes["vector"][0]
        obstacles = range(0, start, layout.PER_OBSTACLE)
        opponents = range(start, size - layout.OWN, layout.PER_OPPONENT)
        if len(obstacles) + len(opponents) < 2:
            raise ValueError("tabular-q needs at least two obstacles or opponents")
        self.bodies = nn.Buffer(torch.tensor([*obstacles, *opponents]), persistent=False)
        self.table = nn.Parameter(torch.zeros(STATES, setup.spec.actions), requires_grad=False)

    def look(self, vector: Tensor) -> tuple[Tensor, Tensor]:
        """The state, and the danger level: 0.1 for each ring that the nearest body is within."""
        distances = vector[:, self.bodies + layout.DISTANCE]
        distances, nearest = torch.where(distances > 0, distances, 1).topk(2, largest=False)
        angles = vector.gather(1, self.bodies[nearest] + layout.ANGLE)
        rings = (distances * RINGS_A_UNIT).long().clamp(max=BINS)
        wedges = ((angles + 1) * (BINS / 2)).long().clamp(0, BINS - 1)
        sectors = (rings * BINS + wedges).clamp(max=EMPTY)
        speeds = (vector[:, layout.OWN_SPEED] * BINS).long().clamp(max=BINS - 1)
        return (sectors[:, 0] * (EMPTY + 1) + sectors[:, 1]) * BINS + speeds, 1 - rings[:, 0] / BINS

    def forward(
        self, observation: Observation, state: Tensor, first: Tensor, noise: Tensor
    ) -> tuple[Tensor, Tensor]:
        return self.table[self.look(observation["vector"])[0]].argmax(dim=-1), state

    def outputs(self, observation: Observation, state: Tensor, first: Tensor) -> dict[str, Tensor]:
        return {"q_values": self.table[self.look(observation["vector"])[0]]}


class TabularQ(Algorithm):
    """Q-learning in a table, on a radial grid around the ship; Spacewar only."""

    Settings = TabularSettings
    settings: TabularSettings
    policy: Grid

    def __init__(self, settings: TabularSettings, setup: Setup) -> None:
        super().__init__(settings, setup)
        if ranks.count() > 1:
            raise ValueError("tabular-q has no gradients to share, so it trains in one process")
        self.policy = Grid(setup)

    def act(self, step: TimeStep) -> Tensor:
        greedy, _ = self.policy(step.observation, None, None, None)
        return explore(greedy, self.settings.epsilon(self.setup.progress), self.setup.spec.actions)

    def observe(self, step: TimeStep, actions: Tensor, following: TimeStep) -> None:
        settings, table, valid = self.settings, self.policy.table, following.valid
        before, after = step.observation["vector"], following.observation["vector"]
        (states, _), (next_states, danger) = self.policy.look(before), self.policy.look(after)
        unhurt = after[:, layout.OWN_HEALTH] == before[:, layout.OWN_HEALTH]
        reward = following.reward - settings.danger_weight * danger * unhurt
        values = table[states, actions]
        next_values = table[next_states].amax(dim=-1) * ~following.terminated
        errors = reward + settings.gamma * next_values - values
        updated = values + scheduled_learning_rate(settings, self.setup.progress) * errors
        cells = states * table.shape[1] + actions  # envs that share one move it by their mean
        table.view(-1).scatter_reduce_(0, cells[valid], updated[valid], "mean", include_self=False)
        self._metrics = {
            "learner/mean_q": masked_mean(values, valid),
            "learner/td_error": masked_mean(errors.abs(), valid),
            "learner/epsilon": settings.epsilon(self.setup.progress),
        }

    def learn(self, rollout: Rollout) -> Metrics:
        return self._metrics
