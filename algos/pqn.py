"""PQN (Gallici et al. 2024): Q(lambda) on fresh data, with no replay and no target network."""

import torch
from torch import Tensor

from algos.algorithm import Algorithm, Count, Fraction, Metrics, Setup
from algos.contracts import Rollout, TimeStep
from algos.parts.action_values import (
    DuelingHeadSettings,
    ExplorationSettings,
    Greedy,
    explore,
    of_action,
)
from algos.parts.losses import generalised_advantages, masked_mean, td_loss
from algos.parts.minibatches import minibatches
from algos.parts.optimiser import Optimiser


class PQNSettings(ExplorationSettings, DuelingHeadSettings):
    cycle: Count = 16
    q_lambda: Fraction = 0.65
    epochs: Count = 2
    minibatches: Count = 4


class PQN(Algorithm):
    """Q(lambda) on many envs at once. Layer norm, which most backbones have, keeps it stable."""

    Settings = PQNSettings
    capturable = True
    settings: PQNSettings
    policy: Greedy

    def __init__(self, settings: PQNSettings, setup: Setup) -> None:
        super().__init__(settings, setup)
        self.policy = Greedy(setup, settings.dueling, stream_width=settings.stream_width)
        self.optimiser = Optimiser(self.policy.parameters(), settings, setup.progress)
        self._best_values: list[Tensor] = []  # of this cycle only, so it need not be saved

    @torch.no_grad()
    def _best_actions(self, step: TimeStep) -> Tensor:
        values, actions = self.policy.network.outputs(step.observation)[..., 0].max(dim=-1)
        self._best_values.append(values)
        return actions

    def act(self, step: TimeStep) -> Tensor:
        epsilon, spec = self.settings.epsilon(self.setup.progress), self.setup.spec
        legal = spec.legal(step.observation)
        return explore(self._best_actions(step), epsilon, spec.actions, legal)

    def learn(self, rollout: Rollout) -> Metrics:
        settings = self.settings
        self._best_actions(rollout.steps[-1])
        best, self._best_values = torch.stack(self._best_values), []
        # The lambda-return is GAE's sum, with max Q as the value of a state.
        returns = best[:-1] + generalised_advantages(
            rollout.reward,
            best[:-1],
            best[-1],
            terminated=rollout.terminated,
            ended=rollout.ended,
            gamma=settings.gamma,
            gae_lambda=settings.q_lambda,
        )
        no_memory = best.new_zeros(best.shape[1], 0)
        data = rollout.first, rollout.valid, rollout.actions, returns
        for _ in range(settings.epochs):
            batches = minibatches(settings.minibatches, rollout.observation, no_memory, *data)
            for observation, state, (first, valid, actions, targets) in batches:
                outputs, _ = self.policy.network.unroll(observation, state, first)
                values = of_action(outputs, actions)[..., 0]
                metrics = self.optimiser.minimise(masked_mean(td_loss(values, targets, 0), valid))
        return metrics | {
            "learner/mean_q": masked_mean(values.detach(), valid),
            "learner/td_error": masked_mean((targets - values.detach()).abs(), valid),
            "learner/epsilon": settings.epsilon(self.setup.progress),
        }
