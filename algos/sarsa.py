"""Sarsa(lambda) (Sutton and Barto 1998), online, as in section 3.1 of the 2006 report."""

import torch
from torch import Tensor, nn

from algos.algorithm import Algorithm, Fraction, Metrics, Setup
from algos.contracts import Rollout, TimeStep
from algos.parts.action_values import (
    DuelingHeadSettings,
    ExplorationSettings,
    Greedy,
    any_legal,
    explore,
    of_action,
)
from algos.parts.losses import masked_mean
from algos.parts.traces import TraceSettings, traces_for


class SarsaSettings(ExplorationSettings, DuelingHeadSettings, TraceSettings):
    trace_lambda: Fraction = 0.7


class Sarsa(Algorithm):
    """On-policy TD learning with eligibility traces; an update after every step."""

    Settings = SarsaSettings
    family = "traces"
    capturable = True
    settings: SarsaSettings
    policy: Greedy

    def __init__(self, settings: SarsaSettings, setup: Setup) -> None:
        super().__init__(settings, setup)
        self.policy = Greedy(setup, settings.dueling, stream_width=settings.stream_width)
        self.traces = traces_for(self.policy.network, settings, setup)
        # An update needs the next action, so it is chosen a step early.
        self.next_actions = nn.Buffer(torch.randint(setup.spec.actions, (setup.spec.envs,)))

    def act(self, step: TimeStep) -> Tensor:
        actions = self.next_actions.clone()
        if (legal := self.setup.spec.legal(step.observation)) is None:
            return actions
        # The very first were drawn before any mask was seen.
        return actions.where(legal.gather(1, actions[:, None])[:, 0], any_legal(legal))

    @torch.no_grad()
    def observe(self, step: TimeStep, actions: Tensor, following: TimeStep) -> None:
        settings, network = self.settings, self.policy.network
        epsilon = settings.epsilon(self.setup.progress)
        outputs = network.outputs(following.observation)
        greedy = self.policy.values(outputs).argmax(dim=-1)
        spec = self.setup.spec
        legal = spec.legal(following.observation)
        self.next_actions.copy_(explore(greedy, epsilon, spec.actions, legal))

        values, gradients = self.traces.gradients(network, step.observation, actions, _action_value)
        next_values = _action_value(outputs, self.next_actions) * ~following.terminated
        errors = following.reward + settings.gamma * next_values - values
        kept = settings.gamma * settings.trace_lambda * ~step.first
        self._metrics = self.traces.ascend(gradients, kept, errors, following.valid) | {
            "learner/mean_q": masked_mean(values, following.valid),
            "learner/td_error": masked_mean(errors.abs(), following.valid),
            "learner/epsilon": epsilon,
        }

    def learn(self, rollout: Rollout) -> Metrics:
        return self._metrics


def _action_value(outputs: Tensor, actions: Tensor) -> Tensor:
    return of_action(outputs, actions)[..., 0]
