import copy
import pickle
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from spacewar.gymnasium_env import SpacewarVectorEnv

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
ID = "spacewar:Spacewar-v0"


@pytest.mark.parametrize("obs", ["vector", "pixels", "both"])
def test_gymnasiums_checker_passes_without_a_warning(obs):
    with gym.make(ID, obs=obs, renderer="kernel", render_mode="rgb_array") as env:
        check_env(env.unwrapped)
        env.reset(seed=0)
        picture = env.render()
    assert picture.shape == (600, 1040, 3)
    assert picture.any()


def test_one_env_and_the_batch_play_the_same_game_and_hand_out_copies():
    settings = {"time_limit": 1.5, "obstacles": 2, "opponents": ["seek"], "reward": "sarsa-2006"}
    one, batch = gym.make(ID, **settings), gym.make_vec(ID, num_envs=3, **settings)
    assert isinstance(batch, SpacewarVectorEnv)
    alone, together = [one.reset(seed=4)], [batch.reset(seed=4)]
    for action in range(5):
        alone.append(one.step(action))
        together.append(batch.step(np.full(3, action)))
    for single, batched in zip(alone, together, strict=True):
        assert all(np.array_equal(a, b[0]) for a, b in zip(single[:-1], batched[:-1], strict=True))
    assert len({step[0].tobytes() for step in alone}) == 6
    assert alone[0][0].shape == (4 * 2 + 6 + 3,)
    assert alone[1][1:4] == (3, False, False)
    assert alone[-1][2:4] == (False, True)
    assert not batch.step(np.zeros(3, int))[1].any()  # the reset step
    with pytest.raises(gym.error.ResetNeeded):
        one.step(0)


@pytest.mark.parametrize("settings", [{"obstacle": 3}, {"reward": "best"}, {"opponents": ["sek"]}])
def test_a_mistaken_setting_is_named(settings):
    with pytest.raises(ValueError, match=r"obstacle|best|sek"):
        gym.make(ID, **settings)


@pytest.mark.parametrize("action", [-1, 12])
def test_an_action_outside_the_space_is_refused(action):
    env = gym.make(ID).unwrapped
    env.reset()
    with pytest.raises(ValueError, match="from 0 to 11"):
        env.step(action)


@pytest.mark.parametrize("batch", [False, True])
@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_goes_on_as_the_original_does_and_apart_from_it(batch, duplicate):
    env = gym.make_vec(ID, 2, obs="both") if batch else gym.make(ID, obs="both")
    duplicate(env).reset(seed=1)
    env.reset(seed=0)
    actions = [np.array([n, n]) if batch else n for n in range(6)]
    env.step(actions[1])
    twin = duplicate(env)
    first, second = ([each.step(action) for action in actions] for each in (twin, env))
    np.testing.assert_equal(first, second)
    assert not np.array_equal(first[0][0]["vector"], first[-1][0]["vector"])


def test_the_batch_takes_max_episode_steps():
    env = gym.make_vec(ID, 2, max_episode_steps=7)
    env.reset(seed=0)
    assert [env.step(np.zeros(2, int))[3].all() for _ in range(7)] == [False] * 6 + [True]


def test_forked_copies_draw_their_frames():
    code = f"""
import gymnasium as gym
env = gym.make_vec({ID!r}, 2, vectorization_mode="async", obs="pixels")
assert env.reset(seed=0)[0].any() and env.step([1, 2])[0].any()
try:
    gym.make_vec({ID!r}, 2, vectorization_mode="async", obs="pixels", renderer="gl")
except (EOFError, ConnectionError):
    pass
"""
    done = subprocess.run(
        [sys.executable, "-c", code], check=True, timeout=200, capture_output=True
    )
    assert b"OpenGL would hang" in done.stderr
