"""Double DQN (van Hasselt et al. 2016), with n-step returns and optional prioritised replay."""

import copy

import torch
from torch import Tensor, nn

from algos.algorithm import Algorithm, Count, Fraction, Metrics, Setup
from algos.contracts import Rollout, TimeStep
from algos.parts.action_values import (
    DuelingHeadSettings,
    ExplorationSettings,
    Greedy,
    explore,
    of_action,
)
from algos.parts.losses import masked_mean, n_step_returns
from algos.parts.network import follow
from algos.parts.optimiser import Optimiser, linear
from algos.parts.priorities import Priorities
from algos.parts.replay import Replay


class DDQNSettings(ExplorationSettings, DuelingHeadSettings):
    cycle: Count = 4
    updates: Count = 1
    """Gradient steps in each cycle."""
    batch_size: Count = 256
    replay_size: Count = 200_000
    n_step: Count = 3
    target_rate: Fraction = 0.02
    """How far the target network moves towards the online one after each gradient step."""
    prioritised: bool = False
    priority_alpha: Fraction = 0.5
    priority_beta: Fraction = 0.4
    """The first exponent of the importance weights, which rises to 1."""


class DDQN(Algorithm):
    """Q-learning from replay. The online network picks the next action; the target values it."""

    Settings: type[DDQNSettings] = DDQNSettings
    family = "replay"
    capturable = True
    settings: DDQNSettings
    policy: Greedy
    burn_in, length = 0, 1  # of a sampled window: the transitions skipped, and those learned from

    def __init__(self, settings: DDQNSettings, setup: Setup) -> None:
        super().__init__(settings, setup)
        self.policy = self.make_policy()
        self.target = copy.deepcopy(self.policy.network).requires_grad_(False)
        self.optimiser = Optimiser(self.policy.parameters(), settings, setup.progress)
        spec, state_size = setup.spec, self.policy.state_size
        self.span = self.burn_in + self.length + settings.n_step
        rows = settings.replay_size // spec.envs
        if rows < (least := max(settings.cycle, self.span + spec.frame_stack)):
            raise ValueError(
                f"with {spec.envs} envs, replay_size must be {least * spec.envs} or more"
            )
        setup.reserve("replay_size", settings.replay_size, spec.stored_bytes + 4 * state_size)
        setup.reserve("batch_size", settings.batch_size, spec.working_bytes * self.length)
        self.replay = Replay(spec, rows, state=(state_size,))
        self.priorities = None
        if settings.prioritised:
            self.priorities = Priorities(self.replay.size, settings.priority_alpha, self.span)
        self.state = nn.Buffer(torch.zeros(spec.envs, state_size))
        self._states: list[Tensor] = []

    def make_policy(self) -> Greedy:
        return Greedy(self.setup, self.settings.dueling, stream_width=self.settings.stream_width)

    @torch.no_grad()
    def act(self, step: TimeStep) -> Tensor:
        self._states.append(self.state.clone())
        greedy, state = self.policy(step.observation, self.state, step.first, noise=None)
        self.state.copy_(state)
        return explore(greedy, self.settings.epsilon(self.setup.progress), self.setup.spec.actions)

    def learn(self, rollout: Rollout) -> Metrics:
        self.replay.add(rollout, state=torch.stack(self._states))
        self._states = []
        if self.priorities is not None:
            self.priorities.welcome(self.replay, self.settings.cycle)
        for _ in range(self.settings.updates):
            metrics = self._update()
            follow(self.target, self.policy.network, self.settings.target_rate)
        return metrics | {"learner/epsilon": self.settings.epsilon(self.setup.progress)}

    def _update(self) -> Metrics:
        settings, replay = self.settings, self.replay
        if self.priorities is None:
            start, weights = replay.sample(settings.batch_size, self.span)
        else:
            beta = linear(settings.priority_beta, 1, self.setup.progress)
            start, weights = self.priorities.sample(settings.batch_size, beta)
        window = replay.window(start, self.span)
        ahead = window[self.burn_in : -1].unfold(0, settings.n_step, 1).movedim(-1, 0)
        now = ahead[0]  # [length, batch]
        returns, discounts, steps = n_step_returns(
            replay["reward"][ahead],
            terminated=replay["terminated"][ahead],
            valid=replay["valid"][ahead],
            gamma=settings.gamma,
        )
        outputs, next_online, next_target = self.forward_passes(window, steps)
        chosen = of_action(outputs, replay["actions"][now])
        best_next = of_action(next_target, self.policy.values(next_online).argmax(dim=-1))
        losses = self.losses(chosen, best_next, returns, discounts)

        valid = replay["valid"][now]
        values = self.policy.values(chosen.detach())
        errors = (returns + discounts * self.policy.values(best_next) - values).abs()
        if self.priorities is not None:
            self.priorities.update(start, self.priority(errors, losses.detach(), valid))
        return self.optimiser.minimise(masked_mean(losses * weights, valid)) | {
            "learner/mean_q": masked_mean(values, valid),
            "learner/td_error": masked_mean(errors, valid),
        }

    def forward_passes(self, window: Tensor, steps: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The online outputs where we learn, and both networks' outputs `steps` later."""
        now, network = window[0], self.policy.network
        with torch.no_grad():
            later = self.replay.observation(self.replay.later(now, steps[0]))
            next_online, next_target = network.outputs(later), self.target.outputs(later)
        outputs = network.outputs(self.replay.observation(now))
        return outputs[None], next_online[None], next_target[None]

    def losses(
        self, chosen: Tensor, best_next: Tensor, returns: Tensor, discounts: Tensor
    ) -> Tensor:
        targets = returns + discounts * best_next[..., 0]
        return nn.functional.huber_loss(chosen[..., 0], targets, reduction="none")

    def priority(self, errors: Tensor, losses: Tensor, valid: Tensor) -> Tensor:
        """Of each sampled window, from [length, batch]."""
        return (errors * valid)[0]
