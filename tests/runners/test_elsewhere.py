"""Policies outside this package: from Python, and as ONNX."""

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
import torch

from algos.registry import suited_to
from runners import export, load, train
from runners.errors import UsageError

QUICK = {"quiet": True, "device": "cpu", "steps": 256, "envs": 8, "eval_games": 0, "final_games": 0}


@pytest.mark.parametrize(("name", "obs"), [("ace-vector", "vector"), ("ace-pixels", "pixels")])
def test_a_shipped_policy_flies_the_gymnasium_env(name, obs):
    pilot, env = load(name, seed=0), gym.make_vec("spacewar:Spacewar-v0", 32, obs=obs)
    observation, dead = env.reset(seed=0)[0], np.zeros(32, bool)
    for _ in range(300):  # 90 s, by which most ships that do nothing are dead
        observation, _, terminated, _, _ = env.step(pilot(observation))
        dead |= terminated
    env.close()
    assert dead.mean() < 0.25
    assert pilot(observation[0]) in range(12)
    with pytest.raises(UsageError, match="this policy takes"):
        pilot(observation[:, :1])


@pytest.mark.parametrize("algo", suited_to("discrete"))
def test_onnx_runtime_picks_torchs_actions(algo):
    obs = "both" if algo in ("a2c-lstm", "c51") else "vector"
    replay = {"replay_size": 1000} if algo in ("ddqn", "dueling", "c51", "drqn") else {}
    untrained = {"learning_rate": 1e-6}  # so short a run would settle on one action
    train(algo=algo, obs=obs, size=32, normalise=True, out="run", **QUICK, **replay, **untrained)
    policy, session = load("run").policy, onnxruntime.InferenceSession(export("run"))
    env, draws = (
        gym.make_vec("spacewar:Spacewar-v0", 17, obs=obs, size=32),
        np.random.default_rng(0),
    )
    observation, chosen = env.reset(seed=0)[0], set()
    state = carried = np.zeros((17, policy.state_size), np.float32)
    for _ in range(20):
        seen = observation if obs == "both" else {obs: observation}
        first, noise = draws.random(17) < 0.2, draws.random(17, np.float32)
        with torch.no_grad():
            tensors = {key: torch.tensor(value) for key, value in seen.items()}
            expected, state = policy(tensors, *map(torch.as_tensor, (state, first, noise)))
        actions, carried = session.run(
            None, seen | {"state": carried, "first": first, "noise": noise}
        )
        assert actions.tolist() == expected.tolist()
        assert np.allclose(carried, state, atol=1e-4)
        observation, chosen = env.step(actions)[0], chosen | set(actions)
    env.close()
    assert len(chosen) > 1
