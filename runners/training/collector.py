"""One cycle, in plain torch: the steps that an algorithm acts on, and then its learning."""

import time
from typing import Any

import torch
from torch import Tensor

from algos import Algorithm, Env, Rollout, TimeStep
from algos.parts import ranks
from algos.parts.backbones import Normaliser
from algos.parts.background import Background
from algos.parts.losses import discounted_sums
from runners.errors import WorkerDied
from runners.training.statistics import Statistics

_LARGEST_RETURN = 10.0  # to which `reward_scale=0` scales


class Collector:
    def __init__(self, algorithm: Algorithm, env: Env, statistics: Statistics) -> None:
        self._algorithm, self._env, self._statistics = algorithm, env, statistics
        self._normalisers = [
            m for m in algorithm.modules() if isinstance(m, Normaliser | Background)
        ]
        self.rewards = RewardScale(algorithm, env.current())
        self.env_seconds = 0.0
        self.death: WorkerDied | None = None

    def run(self) -> None:
        algorithm, rewards = self._algorithm, self.rewards
        given = [self._env.current()]
        steps, actions = [rewards.scaled(given[0])], []
        for _ in range(algorithm.settings.cycle):
            actions.append(algorithm.act(steps[-1]))
            began = time.perf_counter()
            given.append(self._step(actions[-1], given[-1]))
            self.env_seconds += time.perf_counter() - began
            steps.append(rewards.scaled(given[-1]))
            algorithm.observe(steps[-2], actions[-1], steps[-1])
        if rewards.follows:
            rewards.follow(given[1:])
            steps = list(map(rewards.scaled, given))
        rollout = Rollout(steps, actions)
        earned = rollout.reward if rewards.is_plain else torch.stack([s.reward for s in given[1:]])
        self._statistics.add(rollout, earned, algorithm.learn(rollout))
        for normaliser in self._normalisers:
            normaliser.update(rollout.observation[normaliser.key].flatten(0, 1))

    def _step(self, actions: Tensor, latest: TimeStep) -> TimeStep:
        if not self.death:
            try:
                return self._env.step(actions)
            except WorkerDied as death:
                self.death = death
        # Steps that are no training data fill the cycle, so that the state can be saved.
        nothing = TimeStep._make([latest.observation, *map(torch.zeros_like, latest[1:])])
        return nothing._replace(first=~nothing.first)


class RewardScale:
    """From the env's rewards to the learner's."""

    def __init__(self, algorithm: Algorithm, step: TimeStep) -> None:
        self._settings = settings = algorithm.settings
        self.follows = not settings.reward_scale
        self.is_plain = settings.reward_scale == 1 and not settings.reward_clip
        self._keepers: list[Any] = [m for m in algorithm.modules() if hasattr(m, "rescale")]
        self._sums = torch.zeros_like(
            step.reward
        )  # of each episode so far, the latest undiscounted
        self._scale = step.reward.new_full((), 1e20)

    def scaled(self, step: TimeStep) -> TimeStep:
        if self.is_plain:
            return step
        reward = self._clipped(step.reward)
        if not self.follows:
            return step._replace(reward=reward * self._settings.reward_scale)
        # `observe` may meet a reward that is larger than the scale has yet seen.
        return step._replace(
            reward=(reward * self._scale).clamp_(-_LARGEST_RETURN, _LARGEST_RETURN)
        )

    def follow(self, steps: list[TimeStep]) -> None:
        """The scale only shrinks, and whatever holds earlier rewards shrinks with it."""
        rewards = self._clipped(torch.stack([step.reward for step in reversed(steps)]))
        kept = self._settings.gamma * torch.stack([step.valid for step in reversed(steps)])
        sums = discounted_sums(torch.cat([rewards, self._sums[None]]), torch.cat([kept, kept[:1]]))
        self._sums.copy_(sums[0])
        largest = ranks.largest(torch.cat([sums, rewards]).abs().max())
        scale = self._scale.minimum(_LARGEST_RETURN / largest)
        for keeper in self._keepers:
            keeper.rescale(scale / self._scale)
        self._scale.copy_(scale)

    def _clipped(self, reward: Tensor) -> Tensor:
        most = self._settings.reward_clip
        return reward.clamp(-most, most) if most else reward

    def state_dict(self) -> dict[str, Tensor]:
        return {"sums": self._sums, "scale": self._scale}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        self._sums.copy_(state["sums"])
        self._scale.copy_(state["scale"])
