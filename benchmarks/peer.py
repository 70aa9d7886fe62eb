"""Stable-Baselines3 on our batched game and renderer, set up as a careful user would.

It gets channels-last convolutions, fused Adam, and no checking of distributions' arguments. It
takes only NumPy arrays, so on a GPU each step is copied to the host and back.
"""

import math
from typing import Any

import numpy as np
import stable_baselines3 as sb3
import torch
from gymnasium import spaces
from sb3_contrib import RecurrentPPO
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor, NatureCNN
from stable_baselines3.common.vec_env import VecEnv
from torch import nn

from algos.parts.cnns import Flatten
from algos.parts.layers import dense
from runners import hardware
from runners.config.schema import Config
from runners.tasks.spacewar.env import SpacewarEnv
from runners.training.agent import make_setup

torch.distributions.Distribution.set_default_validate_args(False)
QUICK_ADAM = {"optimizer_class": torch.optim.Adam, "optimizer_kwargs": {"fused": True}}


class BatchedGame(VecEnv):
    def __init__(self, config: Config) -> None:
        env = SpacewarEnv(config, config.envs, hardware.choose_device(config.device))
        self.game, self.key, self.layout = env.game, config.obs, env.spec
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
    """Our default backbone, without its kernels."""

    def __init__(self, space: spaces.Box, config: Config, env: BatchedGame, bfloat16: bool) -> None:
        setup = make_setup(
            config.model_copy(update={"fused": False}), env.layout, torch.device("cpu")
        )
        backbone = setup.backbone()
        super().__init__(space, backbone.width)
        self.bfloat16 = bfloat16
        if config.obs == "vector":
            self.layers = backbone.encoder.sets[0]
            return
        self.layers = nn.Sequential(
            *(nn.Conv2d(space.shape[0], 16, 4, 4), nn.ReLU(inplace=True)),
            *(
                nn.Conv2d(16, 32, 3, 2, padding=1),
                nn.ReLU(inplace=True),
                Flatten(space.shape[1:], 32),
            ),
            *dense(
                32 * math.prod(space.shape[1:]) // 64, backbone.width, config.network.depth or 1
            ),
        )

    def forward(self, observation: torch.Tensor) -> torch.Tensor:
        return _quickly(self.layers, observation, self.bfloat16)


class QuickNature(NatureCNN):
    """SB3's own CNN."""

    def __init__(self, space: spaces.Box, bfloat16: bool, **options: Any) -> None:
        super().__init__(space, **options)
        self.bfloat16 = bfloat16

    def forward(self, observation: torch.Tensor) -> torch.Tensor:
        return _quickly(super().forward, observation, self.bfloat16)


def _quickly(layers: Any, observation: torch.Tensor, bfloat16: bool) -> torch.Tensor:
    """With `normalize_images=False`, so that frames are scaled in place."""
    if observation.ndim == 4:
        kind = torch.bfloat16 if bfloat16 else torch.float32
        observation = observation.to(kind, memory_format=torch.channels_last).div_(255)
    with torch.autocast(observation.device.type, torch.bfloat16, enabled=bfloat16):
        return layers(observation).float()


def channels_last(model: Any) -> Any:
    """Afterwards, since SB3 initialises only contiguous weights."""
    model.policy.to(memory_format=torch.channels_last)
    return model


def peer(config: Config, env: BatchedGame, bfloat16: bool) -> Any:
    return alike(config, env, SameLayers, {"config": config, "env": env, "bfloat16": bfloat16})


def alike(config: Config, env: VecEnv, extractor: type, options: dict[str, Any]) -> Any:
    """With these layers, and the batch and number of updates of `config`."""
    ours: Any = config.learner
    critic = {"share_features_extractor": False} if getattr(ours, "separate_critic", 0) else {}
    layers = critic | {
        "features_extractor_class": extractor,
        "features_extractor_kwargs": options,
        "net_arch": [],
        "normalize_images": False,
    }
    shared: dict[str, Any] = {
        "policy": "MlpPolicy",
        "env": env,
        "device": config.device,
        "policy_kwargs": layers | QUICK_ADAM,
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
