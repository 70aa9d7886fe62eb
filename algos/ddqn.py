"""Double DQN (van Hasselt et al. 2016), with n-step returns and optional prioritised replay."""

import torch
from torch import Tensor

from algos.algorithm import Setup
from algos.parts.action_values import Greedy, of_action
from algos.parts.losses import td_loss
from algos.parts.q_learner import Fit, QLearner, TDSettings


class DDQNSettings(TDSettings):
    pass


class DDQN(QLearner):
    """Q-learning from replay. The online network picks the next action; the target values it."""

    Settings: type[DDQNSettings] = DDQNSettings
    settings: DDQNSettings

    def __init__(self, settings: DDQNSettings, setup: Setup) -> None:
        policy = Greedy(setup, settings.dueling, stream_width=settings.stream_width)
        super().__init__(settings, setup, policy)

    def fit(self, index: Tensor) -> Fit:
        settings, replay = self.settings, self.replay
        online, target = self.policy.network.outputs, self.target.outputs
        batch = replay.transitions(index, settings.n_step, settings.gamma)
        with torch.no_grad():
            later = replay.observation(replay.later(index, batch.steps))
            best = online(later)[..., 0].argmax(dim=-1)
            targets = batch.returns + batch.discounts * of_action(target(later), best)[..., 0]
        values = of_action(online(replay.observation(index)), batch.actions)[..., 0]
        losses, errors = td_loss(values, targets, settings.huber), (targets - values.detach()).abs()
        return Fit(losses, values, errors, batch.valid, priorities=errors * batch.valid)
