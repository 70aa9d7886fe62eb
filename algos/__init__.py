"""One short file an algorithm, beside the parts that they share. Knows no game."""

from algos.algorithm import Algorithm, Metrics, Policy, Settings, Setup
from algos.contracts import Env, EnvSpec, Observation, Rollout, TimeStep
from algos.tensor_env import TensorEnv

__all__ = [
    "Algorithm",
    "Env",
    "EnvSpec",
    "Metrics",
    "Observation",
    "Policy",
    "Rollout",
    "Settings",
    "Setup",
    "TensorEnv",
    "TimeStep",
]
