"""Stable-Baselines3 on our batched game and renderer, with the layers and batches of a config.

Its layers are written as its users write them, with plain `torch.nn`. It takes only NumPy arrays,
so on a GPU each step is copied to the host and back.
"""

from typing import Any

import numpy as np
import stable_baselines3 as sb3
import torch
from gymnasium import spaces
from sb3_contrib import RecurrentPPO
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import VecEnv
from torch import nn

from runners import hardware
from runners.config.schema import Config
from runners.envs.spacewar import SpacewarEnv


class BatchedGame(VecEnv):
    def __init__(self, config: Config) -> None:
        env = SpacewarEnv(config, config.envs, hardware.choose_device(config.device))
        self.game, self.key = env.game, config.obs
        self.copy = env.game.device.get if env.game.device.is_gpu else np.ndarray.copy
        self.series = config.seed
        shape = env.spec.shapes[self.key]
        bounds = (0, 255, shape, np.uint8) if self.key == "pixels" else (-np.inf, np.inf, shape)
        super().__init__(config.envs, spaces.Box(*bounds), spaces.Discrete(env.spec.actions))

    def reset(self) -> np.ndarray:
        return self.copy(self.game.reset(self.series)[0].observation[self.key])

    def step_async(self, actions: np.ndarray) -> None:
        self.actions = actions

    def step_wait(self) -> Any:
        step = self.game.step({0: self.actions})[0]
        observation, truncated = self.copy(step.observation[self.key]), self.copy(step.truncated)
        ended = self.copy(step.terminated) | truncated
        infos: list[dict[str, Any]] = [{}] * self.num_envs
        for index in np.flatnonzero(ended):
            infos[index] = {
                "terminal_observation": observation[index],
                "TimeLimit.truncated": truncated[index],
            }
        return observation, self.copy(step.reward), ended, infos

    def close(self) -> None:
        self.game.close()

    def get_attr(self, *_: Any, **__: Any) -> list[None]:
        return [None] * self.num_envs

    set_attr = env_method = env_is_wrapped = get_attr


class SameLayers(BaseFeaturesExtractor):
    def __init__(self, space: spaces.Box) -> None:
        super().__init__(space, features_dim=128)
        if len(space.shape) == 1:
            self.layers = nn.Sequential(
                *(nn.Linear(space.shape[0], 128), nn.LayerNorm(128), nn.ReLU()),
                *(nn.Linear(128, 128), nn.LayerNorm(128), nn.ReLU()),
            )
        else:
            self.layers = nn.Sequential(
                *(nn.Conv2d(space.shape[0], 16, 4, 4), nn.ReLU()),
                *(nn.Conv2d(16, 32, 3, 2), nn.ReLU(), nn.Flatten()),
                *(nn.Linear(32 * 7 * 7, 128), nn.LayerNorm(128), nn.ReLU()),
            )

    def forward(self, observation: torch.Tensor) -> torch.Tensor:
        return self.layers(observation)


def peer(config: Config, env: VecEnv, **more: Any) -> Any:
    ours: Any = config.learner
    shared: dict[str, Any] = more | {
        "policy": "MlpPolicy",
        "env": env,
        "device": config.device,
        "policy_kwargs": {"features_extractor_class": SameLayers, "net_arch": []},
    }
    if config.algo == "a2c":
        return sb3.A2C(**shared, n_steps=ours.cycle, use_rms_prop=False, normalize_advantage=True)
    if config.algo == "ppo":
        batch = config.envs * ours.cycle // ours.minibatches
        shared |= {"n_steps": ours.cycle, "n_epochs": ours.epochs, "batch_size": batch}
        if not ours.memory:
            return sb3.PPO(**shared)
        one_lstm = {"shared_lstm": True, "enable_critic_lstm": False}
        shared["policy_kwargs"] |= one_lstm | {"lstm_hidden_size": ours.memory}
        return RecurrentPPO(**shared | {"policy": "MlpLstmPolicy"})
    return sb3.DQN(
        **shared,
        buffer_size=ours.replay_size,
        batch_size=ours.batch_size,
        train_freq=ours.cycle,
        gradient_steps=ours.updates,
        n_steps=ours.n_step,
        learning_starts=0,
        exploration_initial_eps=ours.last_epsilon,  # its random steps would skip the network
        exploration_final_eps=ours.last_epsilon,
    )
