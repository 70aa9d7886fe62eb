"""OLGARB with the report's switching network (its section 3.2.1)."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from algos import Algorithm, Metrics, Observation, Policy, Rollout, Setup, TimeStep
from algos.algorithm import Positive
from algos.olgarb import Olgarb, OlgarbSettings
from spacewar.kernels.vector import OWN, PER_OPPONENT, opponents_start


def spacewar_opponents_start(setup: Setup) -> int:
    if not setup.spec.opponents:
        raise ValueError("this algorithm reads Spacewar's vector, and needs an opponent")
    return opponents_start(setup.shapes("vector")["vector"][0], setup.spec.opponents)


class SwitchingSettings(OlgarbSettings):
    initial_gain: Positive = 1.0
    """The hidden layer's first weights and biases are PyTorch's, times this."""


class Switch(Policy):
    def __init__(self, policies: list[Policy], start: int) -> None:
        super().__init__()
        self.policies, self._start = nn.ModuleList(policies), start

    def living(self, observation: Observation) -> Tensor:
        healths = observation["vector"][:, self._start + PER_OPPONENT - 1 : -OWN : PER_OPPONENT]
        return (healths > 0).sum(dim=1)

    def forward(
        self, observation: Observation, state: Tensor, first: Tensor, noise: Tensor
    ) -> tuple[Tensor, Tensor]:
        choices = [policy(observation, state, first, noise)[0] for policy in self.policies]
        return torch.stack(choices, dim=1).gather(1, self.living(observation)[:, None])[:, 0], state

    def outputs(self, observation: Observation, state: Tensor, first: Tensor) -> dict[str, Tensor]:
        logits = [each.outputs(observation, state, first)["logits"] for each in self.policies]  # type: ignore[operator]
        return {"logits": torch.stack(logits)[self.living(observation), torch.arange(len(first))]}


class SwitchingOlgarb(Algorithm):
    """One OLGARB for each number of living opponents; Spacewar only."""

    Settings = SwitchingSettings
    policy: Switch

    def __init__(self, settings: SwitchingSettings, setup: Setup) -> None:
        super().__init__(settings, setup)
        start, count = spacewar_opponents_start(setup), setup.spec.opponents + 1
        share = replace(setup, memory=setup.memory / count)
        self.members = [Olgarb(settings, share) for _ in range(count)]
        for member in self.members:
            for weight in member.policy.network.backbone.parameters():
                weight.data *= settings.initial_gain
        self.learners = nn.ModuleList(self.members)
        self.policy = Switch([member.policy for member in self.members], start)
        self.last_living = nn.Buffer(torch.zeros(setup.spec.envs, dtype=torch.int64))

    @torch.no_grad()
    def act(self, step: TimeStep) -> Tensor:
        return self.policy(step.observation, None, None, torch.rand_like(step.reward))[0]

    def observe(self, step: TimeStep, actions: Tensor, following: TimeStep) -> None:
        living = self.policy.living(step.observation)
        step = step._replace(first=step.first | (living != self.last_living))  # clears the traces
        self.last_living.copy_(living)
        for count, member in enumerate(self.members):
            own = following.valid & (living == count)
            member.observe(step, actions, following._replace(valid=own))

    def learn(self, rollout: Rollout) -> Metrics:
        each = [member.learn(rollout) for member in self.members]
        return {tag: torch.stack([metrics[tag] for metrics in each]).mean() for tag in each[0]}
