"""The policy and the bookkeeping of the policy-gradient learners."""

from typing import Any, Literal, NamedTuple, get_args

import torch
from torch import Tensor, nn

from algos.algorithm import Algorithm, Fraction, Metrics, NonNegative, Policy, Settings, Setup
from algos.contracts import ActionKind, Observation, Rollout, TimeStep
from algos.parts.distributions import distribution_for
from algos.parts.layers import orthogonal
from algos.parts.losses import explained_variance, generalised_advantages, shares, standardise
from algos.parts.network import Network, WithCritic
from algos.parts.optimiser import Optimiser, linear

EVERY_ACTION_KIND = get_args(ActionKind)


class ActorCritic(Policy):
    """Its network gives the outputs that its `distribution` reads, and then the value."""

    def __init__(self, setup: Setup, memory: int = 0, separate_critic: bool = False) -> None:
        super().__init__()
        self.distribution = distribution_for(setup.spec)

        def parts(outputs: int) -> tuple[Any, ...]:
            return setup.backbone(), lambda n: orthogonal(nn.Linear(n, outputs), gain=0.01), memory

        size, mask = self.distribution.size, setup.spec.mask
        self.network = (
            WithCritic(Network(*parts(1)), *parts(size), mask)
            if separate_critic
            else Network(*parts(size + 1), mask=mask)  # type: ignore[misc]
        )
        self.state_size, self.noise_shape = self.network.state_size, self.distribution.noise_shape

    @staticmethod
    def split(outputs: Tensor) -> tuple[Tensor, Tensor]:
        """The distribution's outputs, and the values."""
        logits, values = outputs.split_with_sizes([outputs.shape[-1] - 1, 1], dim=-1)
        return logits, values.squeeze(-1)

    def forward(
        self, observation: Observation, state: Tensor, first: Tensor, noise: Tensor
    ) -> tuple[Tensor, Tensor]:
        outputs, state = self.network(observation, state, first)
        return self.distribution.choose(self.split(outputs)[0], noise), state

    def outputs(self, observation: Observation, state: Tensor, first: Tensor) -> dict[str, Tensor]:
        logits, values = self.split(self.network(observation, state, first)[0])
        return self.distribution.named(logits) | {"values": values}


class Acted(NamedTuple):
    logits: Tensor  # [T, envs, outputs]; or whatever else the distribution reads
    values: Tensor  # [T, envs]
    last_value: Tensor  # [envs], of the observation that ends the cycle
    state: Tensor  # what the cycle began with


class Actor(nn.Module):
    """Acts through a cycle and keeps its outputs, so that learning need not compute them again."""

    def __init__(self, envs: int, state_size: int) -> None:
        super().__init__()
        self.state = nn.Buffer(torch.zeros(envs, state_size))
        self._outputs: list[Tensor] = []

    def act(self, policy: ActorCritic, step: TimeStep) -> Tensor:
        if not self._outputs:
            self._states = [self.state.clone()]
        outputs, state = policy.network(step.observation, self._states[-1], step.first)
        self._outputs.append(outputs)
        self._states.append(state)
        return policy.distribution.sample(policy.split(outputs.detach())[0])

    def finish(self, network: Network, last: TimeStep) -> Acted:
        with torch.no_grad():
            self.state.copy_(self._states[-1])
            _, last_value = ActorCritic.split(network(last.observation, self.state, last.first)[0])
        acted = Acted(*ActorCritic.split(torch.stack(self._outputs)), last_value, self._states[0])
        self._outputs, self._states = [], []
        return acted


class PolicyGradientSettings(Settings):
    value_weight: NonNegative = 0.5
    entropy_weight: NonNegative = 0.01
    final_entropy_weight: Fraction = 1.0
    """The share of `entropy_weight` left at the end of a linear decay."""
    standardise_advantages: bool = True
    separate_critic: bool | Literal["vectors"] = False
    """Give the critic a network of its own; with `vectors`, only if there is no image to read."""


class PolicyGradient(Algorithm):
    """What A2C, PPO and REINFORCE share. They differ in the objective that they `improve`."""

    family = "policy-gradient"
    action_kinds = EVERY_ACTION_KIND
    settings: PolicyGradientSettings
    policy: ActorCritic

    def __init__(
        self,
        settings: PolicyGradientSettings,
        setup: Setup,
        memory: int = 0,
        keeps_graph: bool = False,
    ) -> None:
        super().__init__(settings, setup)
        self.keeps_graph = keeps_graph
        has_image = any(len(shape) == 3 for shape in setup.shapes().values())
        apart = not has_image if settings.separate_critic == "vectors" else settings.separate_critic
        self.policy = ActorCritic(setup, memory, apart)
        self.actor = Actor(setup.spec.envs, self.policy.state_size)
        self.optimiser = Optimiser(self.policy.parameters(), settings, setup.progress)

    def act(self, step: TimeStep) -> Tensor:
        with torch.set_grad_enabled(self.keeps_graph):
            return self.actor.act(self.policy, step)

    def advantages_and_targets(
        self, rollout: Rollout, acted: Acted, gae_lambda: float
    ) -> tuple[Tensor, Tensor]:
        """By GAE, with the values that were found while acting."""
        values = acted.values.detach()
        advantages = generalised_advantages(
            rollout.reward,
            values,
            acted.last_value,
            terminated=rollout.terminated,
            ended=rollout.ended,
            gamma=self.settings.gamma,
            gae_lambda=gae_lambda,
        )
        return self.standardised(advantages, rollout.valid), values + advantages

    def standardised(self, advantages: Tensor, valid: Tensor) -> Tensor:
        """Unless `standardise_advantages` is off."""
        # A solved task leaves only the critic's noise, which must not be made large. We know its
        # size where the scale follows the rewards, since returns then reach 10.
        noise = 1e-6 if self.settings.reward_scale else 0.1
        wanted = self.settings.standardise_advantages
        return standardise(advantages, valid, noise) if wanted else advantages

    def improve(
        self,
        objective: Tensor,
        entropy: Tensor,
        values: Tensor,
        targets: Tensor,
        valid: Tensor,
        reports: bool = True,
    ) -> Metrics:
        """One gradient step: up the objective and the entropy, down the critic's error."""
        settings = self.settings
        decay = linear(1, settings.final_entropy_weight, self.setup.progress)
        bonus = settings.entropy_weight * decay
        terms = torch.stack([objective, (values - targets).square(), entropy]).flatten(1)
        objective, value_loss, entropy = terms @ shares(valid).flatten()
        loss = settings.value_weight * value_loss - objective - bonus * entropy
        metrics = self.optimiser.minimise(loss)
        if not reports:
            return {}
        return metrics | {
            "loss/policy": -objective.detach(),
            "loss/value": value_loss.detach(),
            "learner/entropy": entropy.detach(),
            "learner/explained_variance": explained_variance(values.detach(), targets, valid),
        }
