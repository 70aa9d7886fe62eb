"""Envs behind the tensor contract, `algos.Env`."""

import torch

from algos import Env
from runners.config.schema import DOOM, SPACEWAR, Config
from runners.envs.doom import DoomEnv
from runners.envs.gym import GymEnv
from runners.envs.spacewar import SpacewarEnv


def open_env(
    config: Config,
    envs: int,
    device: torch.device,
    *,
    evaluation: bool = False,
    for_graph: bool = False,
) -> Env:
    if config.env == SPACEWAR:
        return SpacewarEnv(config, envs, device, evaluation=evaluation, for_graph=for_graph)
    return (DoomEnv if config.env == DOOM else GymEnv)(config, envs, device)
