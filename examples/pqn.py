"""PQN (Gallici et al. 2024): Q(lambda) on fresh data, with no replay and no target network.

It relies on layer norm, which the default backbones have.

    spacewar-train --algo examples/pqn.py --obs vector
"""

import torch
from torch import Tensor

from algos import Algorithm, Metrics, Rollout, Setup, TimeStep
from algos.algorithm import Count, Fraction
from algos.parts.action_values import ExplorationSettings, Greedy, explore, of_action
from algos.parts.losses import generalised_advantages, masked_mean
from algos.parts.optimiser import Optimiser


class PQNSettings(ExplorationSettings):
    cycle: Count = 16
    q_lambda: Fraction = 0.65
    epochs: Count = 2
    minibatches: Count = 4


class PQN(Algorithm):
    """Parallelised Q-network."""

    Settings = PQNSettings
    capturable = True
    settings: PQNSettings
    policy: Greedy

    def __init__(self, settings: PQNSettings, setup: Setup) -> None:
        super().__init__(settings, setup)
        self.policy = Greedy(setup, dueling=True)
        self.optimiser = Optimiser(self.policy.parameters(), settings, setup.progress)
        self.best_values: list[Tensor] = []  # of this cycle only, so it need not be saved

    @torch.no_grad()
    def best(self, step: TimeStep) -> Tensor:
        values, actions = self.policy.values(self.policy.network.outputs(step.observation)).max(1)
        self.best_values.append(values)
        return actions

    def act(self, step: TimeStep) -> Tensor:
        epsilon, spec = self.settings.epsilon(self.setup.progress), self.setup.spec
        return explore(self.best(step), epsilon, spec.actions, spec.legal(step.observation))

    def learn(self, rollout: Rollout) -> Metrics:
        settings = self.settings
        self.best(rollout.steps[-1])
        best, self.best_values = torch.stack(self.best_values), []
        # The lambda-return is GAE's sum, with max Q as the value of a state.
        targets = best[:-1] + generalised_advantages(
            rollout.reward,
            best[:-1],
            best[-1],
            terminated=rollout.terminated,
            ended=rollout.ended,
            gamma=settings.gamma,
            gae_lambda=settings.q_lambda,
        )
        observation = {key: value.flatten(0, 1) for key, value in rollout.observation.items()}
        for _ in range(settings.epochs):
            order = torch.randperm(targets.numel(), device=targets.device)
            for chosen in order.chunk(settings.minibatches):
                seen = {key: value[chosen] for key, value in observation.items()}
                outputs = self.policy.network.outputs(seen)
                values = of_action(outputs, rollout.actions.flatten()[chosen])[:, 0]
                errors = targets.flatten()[chosen] - values
                valid = rollout.valid.flatten()[chosen]
                metrics = self.optimiser.minimise(masked_mean(errors**2, valid))
        return metrics | {
            "learner/mean_q": masked_mean(values, valid),
            "learner/td_error": masked_mean(errors.abs(), valid),
            "learner/epsilon": settings.epsilon(self.setup.progress),
        }
