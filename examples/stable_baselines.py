"""Stable-Baselines3's PPO, with all its defaults, on the Gymnasium env.

pip install stable-baselines3 && python examples/stable_baselines.py
"""

import numpy as np
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

from runners import evaluate

ENV, GAMES = "spacewar:Spacewar-v0", 500
SECONDS_A_STEP = 0.3

model = PPO("MlpPolicy", make_vec_env(ENV, 8, seed=0), seed=0).learn(1_000_000)
fresh = make_vec_env(ENV, 50, seed=1000)
_, steps = evaluate_policy(model, fresh, GAMES, deterministic=False, return_episode_rewards=True)
lifetimes = np.array(steps) * SECONDS_A_STEP
print(f"PPO: {lifetimes.mean():.0f} ± {1.96 * lifetimes.std() / GAMES**0.5:.0f} s")
print("DO NOTHING:", evaluate("do-nothing", games=GAMES)["lifetime"])
