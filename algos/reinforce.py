"""REINFORCE (Williams 1992): Monte Carlo returns over whole episodes, with an optional baseline."""

import torch
from torch import Tensor

from algos.algorithm import Count, Metrics, Setup
from algos.contracts import Rollout
from algos.parts import ranks
from algos.parts.actor_critic import PolicyGradient, PolicyGradientSettings
from algos.parts.losses import discounted_sums
from algos.parts.replay import Replay

_UNUSED, _WAITING, _COMPLETE = 0.0, 1.0, 2.0  # where a stored decision's return stands


class ReinforceSettings(PolicyGradientSettings):
    cycle: Count = 32
    baseline: bool = True
    """Subtract a learned value, which also stands in for the rest of an episode that is cut off."""
    batch_size: Count = 512


class Reinforce(PolicyGradient):
    """Each decision waits for its episode's end, and is then learned from once."""

    Settings = ReinforceSettings
    settings: ReinforceSettings

    def __init__(self, settings: ReinforceSettings, setup: Setup) -> None:
        super().__init__(settings, setup)
        spec = setup.spec
        rows = spec.longest_episode + spec.frame_stack + settings.cycle + settings.batch_size
        setup.reserve("envs", spec.envs, rows * spec.stored_bytes)
        self.episodes = Replay(spec, rows, returns=(), status=())

    def learn(self, rollout: Rollout) -> Metrics:
        self._store(rollout)
        episodes, size = self.episodes, self.settings.batch_size
        status = episodes["status"].view(episodes.rows, -1)
        ready = ((status == _COMPLETE) & episodes.readable(1)).flatten().nonzero()[:, 0]
        ready = ready[torch.randperm(len(ready), device=ready.device)]
        metrics = {}
        for start in range(0, ranks.least(len(ready)) - size + 1, size):
            metrics = self._update(ready[start : start + size])
        return metrics

    def rescale(self, ratio: Tensor) -> None:
        self.episodes["returns"].mul_(ratio)

    def _store(self, rollout: Rollout) -> None:
        gamma, episodes = self.settings.gamma, self.episodes
        acted = self.actor.finish(self.policy.network, rollout.steps[-1])
        reward = rollout.reward
        if self.settings.baseline:
            next_values = torch.cat([acted.values[1:], acted.last_value[None]])
            reward = reward + gamma * next_values * (rollout.truncated & ~rollout.terminated)
        returns = discounted_sums(reward, gamma * ~rollout.ended)
        complete = rollout.ends_ahead > 0

        # Decisions from earlier cycles gain this cycle's part of their episode.
        status = episodes["status"].view(episodes.rows, -1)
        status.masked_fill_((status == _WAITING) & ~rollout.valid[0], _UNUSED)  # abandoned
        waiting = status == _WAITING
        gains = gamma ** (episodes.ages()[:, None] + 1) * returns[0]
        episodes["returns"].add_((gains * waiting).flatten())
        status.masked_fill_(waiting & complete[0], _COMPLETE)
        new_status = torch.where(complete, _COMPLETE, _WAITING) * rollout.valid
        episodes.add(rollout, returns=returns, status=new_status)

    def _update(self, index: Tensor) -> Metrics:
        episodes = self.episodes
        episodes["status"][index] = _UNUSED
        returns, valid = episodes["returns"][index], episodes["valid"][index]
        outputs = self.policy.network.outputs(episodes.observation(index))
        logits, values = self.policy.split(outputs)
        if not self.settings.baseline:
            values = torch.zeros_like(values)
        advantages = returns - values.detach()
        if self.settings.baseline:
            advantages = self.standardised(advantages, valid)
        actions = episodes["actions"][index]
        log_pi, entropy = self.policy.distribution.log_probability_and_entropy(logits, actions)
        return self.improve(log_pi * advantages, entropy, values, returns, valid)
