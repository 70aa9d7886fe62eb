"""What a Gymnasium env's own process imports: no torch, so that it starts quickly."""

import os
import signal
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec


def make_env(spec: EnvSpec, limit: int, trainer_pid: int) -> gym.Env[Any, Any]:
    if os.getpid() != trainer_pid:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the trainer, which saves first
    return gym.make(spec, max_episode_steps=limit, disable_env_checker=True)
