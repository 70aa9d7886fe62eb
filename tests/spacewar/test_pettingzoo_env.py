import pytest
from pettingzoo.test import parallel_api_test, parallel_seed_test

from spacewar.pettingzoo_env import parallel_env


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("settings", [{}, {"ships": 2, "opponents": ["seek"], "obs": "both"}])
def test_pettingzoos_own_tests(settings):
    parallel_api_test(parallel_env(**settings), num_cycles=1000)
    parallel_seed_test(lambda: parallel_env(**settings))


def test_combat_pays_the_ships_that_outlive_one():
    env = parallel_env(3, reward="combat", obstacles=0, repeat=1, render_mode="rgb_array")
    env.reset(seed=0)
    ships = env._games.game.world.ships[0]
    ships["position"], ships["velocity"], ships["health"] = [0, 2.1, 20], [2, 0, 0], [1, 16, 16]
    _, rewards, terminated, _, _ = env.step(dict.fromkeys(env.agents, 0))
    assert list(rewards.values()) == pytest.approx(
        [0.008 - 0.25 - 1, 0.008 - 0.5 + 0.5, 0.508], abs=1e-6
    )
    assert (list(terminated.values()), env.agents) == ([True, False, False], ["ship_1", "ship_2"])
    assert env.render().shape == (600, 1040, 3)
