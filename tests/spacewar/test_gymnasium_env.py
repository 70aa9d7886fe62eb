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
