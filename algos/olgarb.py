"""OLGARB (Weaver and Tao 2001), as in section 3.2 of the 2006 report."""

import torch
from torch import Tensor, nn

from algos.algorithm import Algorithm, Fraction, Metrics, NonNegative, Setup
from algos.contracts import Rollout, TimeStep
from algos.parts import ranks
from algos.parts.actor_critic import EVERY_ACTION_KIND, ActorCritic
from algos.parts.losses import masked_mean
from algos.parts.optimiser import linear
from algos.parts.traces import TraceSettings, traces_for


class OlgarbSettings(TraceSettings):
    gamma: Fraction = 0.9
    """The decay of the traces: higher is less biased, and noisier."""
    entropy_weight: NonNegative = 0.0
    """Adds this times an action's surprise to its reward. The report has none."""
    final_entropy_weight: Fraction = 1.0
    """The share of `entropy_weight` left at the end of a linear decay."""


class Olgarb(Algorithm):
    """Online policy gradient with traces, against the average reward; it learns no values."""

    Settings = OlgarbSettings
    family = "traces"
    capturable = True
    action_kinds = EVERY_ACTION_KIND
    settings: OlgarbSettings
    policy: ActorCritic

    def __init__(self, settings: OlgarbSettings, setup: Setup) -> None:
        super().__init__(settings, setup)
        self.policy = ActorCritic(setup)
        self.traces = traces_for(self.policy.network, settings, setup)
        self.reward_sum = nn.Buffer(torch.zeros((), dtype=torch.float64))
        self.reward_count = nn.Buffer(torch.zeros((), dtype=torch.int64))

    @torch.no_grad()
    def act(self, step: TimeStep) -> Tensor:
        logits, _ = self.policy.split(self.policy.network.outputs(step.observation))
        return self.policy.distribution.sample(logits)

    @torch.no_grad()
    def observe(self, step: TimeStep, actions: Tensor, following: TimeStep) -> None:
        settings, network, valid = self.settings, self.policy.network, following.valid
        self.reward_sum.add_(ranks.total((following.reward * valid).sum()))
        self.reward_count.add_(ranks.total(valid.sum()))
        baseline = (self.reward_sum / self.reward_count.clamp(min=1)).float()

        scores, gradients = self.traces.gradients(network, step.observation, actions, self._log_pi)
        entropy = -masked_mean(scores, valid)
        decay = linear(1, settings.final_entropy_weight, self.setup.progress)
        bonus = settings.entropy_weight * decay * (-scores - entropy)
        errors = following.reward - baseline + bonus
        kept = settings.gamma * ~step.first
        self._metrics = self.traces.ascend(gradients, kept, errors, valid) | {
            "learner/baseline": baseline,
            "learner/entropy": entropy,
        }

    def learn(self, rollout: Rollout) -> Metrics:
        return self._metrics

    def rescale(self, ratio: Tensor) -> None:
        self.reward_sum.mul_(ratio)

    def _log_pi(self, outputs: Tensor, actions: Tensor) -> Tensor:
        logits, _ = self.policy.split(outputs)
        return self.policy.distribution.log_probability_and_entropy(logits, actions)[0]
