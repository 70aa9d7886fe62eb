"""Sums kept on the device between log lines, so that a cycle never waits for the host."""

from collections import defaultdict
from collections.abc import Callable
from itertools import chain
from typing import Any

import torch
from torch import Tensor

from algos import Metrics, Rollout, TimeStep
from algos.parts import ranks


class Statistics:
    def __init__(self, step: TimeStep, reward_scale: float = 1.0) -> None:
        self._reward_scale = reward_scale
        envs, tallies = step.tallies.shape
        # Columns: return, decisions, then the env's tallies.
        self._unfinished = step.tallies.new_zeros(envs, 2 + tallies)
        self._finished = step.tallies.new_zeros(2 + tallies, dtype=torch.float64)
        self._episodes = self._finished.new_zeros(())
        # For each set of tags: their sums, then how many cycles reported them.
        self._metrics: dict[tuple[str, ...], Tensor] = {}

    @torch.no_grad()
    def add(self, rollout: Rollout, earned: Tensor, metrics: Metrics) -> None:
        """`earned` is the env's own rewards."""
        earned = earned if self._reward_scale == 1 else earned * self._reward_scale
        tallies = torch.stack([step.tallies for step in rollout.steps[1:]])
        gains = torch.cat([earned[..., None], rollout.valid[..., None], tallies], dim=2)
        self._unfinished *= rollout.valid[0, :, None]  # drops an episode that was abandoned
        in_finished = (rollout.ends_ahead > 0)[..., None]
        finished = (gains * in_finished).sum(0)
        carried = self._unfinished * in_finished[0]
        self._finished += (finished + carried).sum(0)
        self._unfinished += (gains.sum(0) - finished) - carried
        self._episodes += rollout.ends_ahead[0].sum()
        self.add_metrics(metrics)

    @property
    def unfinished(self) -> Tensor:
        """[envs, columns], for a loop that sums its episodes itself and calls `add_episodes`."""
        return self._unfinished

    def add_episodes(self, sums: Tensor) -> None:
        self._finished += sums.sum(0)
        self._episodes += len(sums)

    def add_metrics(self, metrics: Metrics) -> None:
        if metrics:
            one = self._unfinished.new_ones(())
            values = torch.stack(
                [torch.as_tensor(value, device=one.device) for value in (*metrics.values(), one)]
            )
            if (tags := tuple(metrics)) not in self._metrics:
                self._metrics[tags] = torch.zeros_like(values, dtype=torch.float64)
            self._metrics[tags] += values

    def learner_means(self) -> dict[str, float]:
        totals, cycles = defaultdict[str, float](float), defaultdict[str, float](float)
        own = [(tags, sums.tolist()) for tags, sums in self._metrics.items()]
        for tags, (*sums, count) in chain(*ranks.everyones(own)):
            for tag, value in zip(tags, sums, strict=True):
                totals[tag] += value
                cycles[tag] += count
        return {tag: total / cycles[tag] for tag, total in totals.items() if cycles[tag]}

    def take(self, scores: Callable[[Tensor], dict[str, Tensor]]) -> dict[str, float]:
        """Means over all ranks since the last call. Episodes count when they end."""
        self._finished.copy_(ranks.total(self._finished))
        self._episodes.copy_(ranks.total(self._episodes))
        means = self.learner_means()
        if episodes := float(self._episodes):
            mean = self._finished.cpu() / episodes
            named = {"return": mean[0] / self._reward_scale, "length": mean[1]} | scores(mean[2:])
            means |= {f"episode/{name}": float(value) for name, value in named.items()}
            means["episode/count"] = episodes
        for sums in (self._finished, self._episodes, *self._metrics.values()):
            sums.zero_()
        return means

    def state_dict(self) -> dict[str, Any]:
        episodes = [self._unfinished, self._finished, self._episodes]
        return {"episodes": episodes, "metrics": self._metrics}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        device = self._unfinished.device
        episodes = [sums.to(device) for sums in state["episodes"]]
        self._unfinished, self._finished, self._episodes = episodes
        self._metrics = {tags: sums.to(device) for tags, sums in state["metrics"].items()}
