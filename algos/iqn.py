"""IQN (Dabney et al. 2018), with Munchausen targets (Vieillard et al. 2020) as an option."""

import math

import torch
from torch import Tensor, nn

from algos.algorithm import Count, Fraction, Positive, Setup
from algos.parts.action_values import Greedy, of_action
from algos.parts.layers import orthogonal
from algos.parts.losses import quantile_loss
from algos.parts.q_learner import Fit, QLearner, TDSettings

_COSINES = 64


class IQNSettings(TDSettings):
    quantiles: Count = 8
    """Levels drawn for each transition. Acting and targets use as many, evenly spaced."""
    munchausen: Fraction = 0.0
    """The weight of the policy's log added to the reward; the paper has 0.9. 0 for plain IQN."""
    temperature: Positive = 0.03
    """Of the softmax policy in Munchausen targets."""


class QuantileHead(nn.Module):
    """Features to [..., actions, quantiles]. A level's cosines gate the features."""

    def __init__(self, head: nn.Module, width: int, quantiles: int) -> None:
        super().__init__()
        self.head = head
        self.embedding = orthogonal(nn.Linear(_COSINES, width), gain=0.1)
        nn.init.ones_(self.embedding.bias)
        self.frequencies = nn.Buffer(math.pi * torch.arange(_COSINES), persistent=False)
        self.middles = nn.Buffer((torch.arange(quantiles) + 0.5) / quantiles, persistent=False)

    def forward(self, features: Tensor, levels: Tensor | None = None) -> Tensor:
        levels = self.middles if levels is None else levels
        gates = self.embedding((levels[..., None] * self.frequencies).cos()).relu()
        return self.head(features[..., None, :] * gates)[..., 0].mT


class Quantiles(Greedy):
    def __init__(self, setup: Setup, settings: IQNSettings) -> None:
        super().__init__(setup, settings.dueling, stream_width=settings.stream_width)
        network = self.network
        network.head = QuantileHead(network.head, network.backbone.width, settings.quantiles)

    def values(self, outputs: Tensor) -> Tensor:
        return outputs.mean(dim=-1)


class IQN(QLearner):
    """Learns the return's quantile function, which needs no bounds, and acts on its mean."""

    Settings = IQNSettings
    settings: IQNSettings

    def __init__(self, settings: IQNSettings, setup: Setup) -> None:
        super().__init__(settings, setup, Quantiles(setup, settings))
        each = 32 * (settings.quantiles + self.policy.network.backbone.width)
        setup.reserve("quantiles", settings.quantiles, each * settings.batch_size)

    def fit(self, index: Tensor) -> Fit:
        settings, replay, online = self.settings, self.replay, self.policy.network
        batch = replay.transitions(index, settings.n_step, settings.gamma)
        now, later = replay.observation(index), replay.observation(replay.later(index, batch.steps))
        with torch.no_grad():
            returns, following = batch.returns[:, None], self.target.outputs(later)
            if settings.munchausen:
                taken = of_action(self._soft(self.target.outputs(now))[1], batch.actions)
                returns = returns + settings.munchausen * taken.clamp(min=-1)
                policy, scaled_log = self._soft(following)
                following = (policy * (following - scaled_log)).sum(dim=1)
            else:
                following = of_action(following, following.mean(dim=-1).argmax(dim=-1))
            targets = returns + batch.discounts[:, None] * following
        levels = torch.rand(len(index), settings.quantiles, device=index.device)
        quantiles = of_action(online.head(online.backbone(now), levels), batch.actions)
        losses = quantile_loss(quantiles, levels, targets, settings.huber)

        values = quantiles.detach().mean(dim=-1)
        errors = (targets.mean(dim=-1) - values).abs()
        return Fit(losses, values, errors, batch.valid, priorities=losses * batch.valid)

    def _soft(self, quantiles: Tensor) -> tuple[Tensor, Tensor]:
        """The softmax policy, and its log times the temperature, as [batch, actions, 1]."""
        temperature = self.settings.temperature
        log_policy = (quantiles.mean(dim=-1, keepdim=True) / temperature).log_softmax(dim=1)
        return log_policy.exp(), temperature * log_policy
