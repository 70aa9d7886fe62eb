import pytest
import torch

from algos import EnvSpec, Rollout, TimeStep
from algos.parts.priorities import Priorities
from algos.parts.replay import Replay

VECTORS = EnvSpec(envs=1, shapes={"vector": (1,)}, actions=2)


def insert(replay, number):
    def step(reward):
        yes = torch.ones(1, dtype=torch.bool)
        seen = {"vector": torch.tensor([[float(number)]])}
        return TimeStep(seen, torch.tensor([reward]), ~yes, ~yes, ~yes, yes, torch.zeros(1, 0))

    replay.add(Rollout([step(0.0), step(10.0 * number)], [torch.zeros(1, dtype=torch.int64)]))


@pytest.mark.parametrize("prioritised", [False, True])
@pytest.mark.parametrize("length", [1, 3])
def test_a_ring_of_7_samples_like_a_plain_list_through_30_inserts(length, prioritised):
    replay, priorities, plain = Replay(VECTORS, rows=7), Priorities(7, 0.5, length), []
    for number in range(30):
        insert(replay, number)
        priorities.welcome(replay, rows=1)
        plain = [*plain, number][-7:]
        start, weights = priorities.sample(200, 1) if prioritised else replay.sample(200, length)
        window = replay.window(start[weights > 0], length)
        seen = replay.observation(window)["vector"][..., 0]
        expected = {tuple(plain[at : at + length]) for at in range(len(plain) - length + 1)}
        assert set(map(tuple, seen.T.tolist())) == expected
        assert torch.equal(replay["reward"][window], 10 * seen)


def test_priorities_1_4_16_are_drawn_1_2_4_and_weigh_a_whole_a_half_a_quarter():
    replay, priorities = Replay(VECTORS, rows=5), Priorities(5, alpha=0.5)
    for number in range(3):
        insert(replay, number)
    priorities.welcome(replay, rows=3)
    priorities.update(torch.arange(3), torch.tensor([1.0, 4, 16]))
    index, weights = priorities.sample(70_000, beta=1)
    assert (index.bincount() / 10_000).tolist() == pytest.approx([1, 2, 4], rel=0.03)
    assert [weights[index == each][0] for each in range(3)] == pytest.approx([1, 0.5, 0.25])


@pytest.mark.parametrize("time_limit", [0.3, 1.2])  # the first gives one-step episodes
def test_rebuilt_frame_stacks_are_those_that_the_env_gave(make_trainer, time_limit):
    view = {"size": 16, "stack": 3, "colour": "rgb"}
    env = make_trainer(obs="both", envs=2, renderer="kernel", time_limit=time_limit, **view).env
    replay, given = Replay(env.spec, rows=11), []
    for _ in range(10):
        actions = [torch.randint(12, (2,)) for _ in range(3)]
        steps = [env.current(), *map(env.step, actions)]
        replay.add(Rollout(steps, actions))
        given += [step.observation for step in steps[:-1]]
        index, _ = replay.sample(100, length=1)
        rebuilt = replay.observation(index)
        for place, age in enumerate(replay.ages()[index // 2]):
            for key, values in given[-1 - age].items():
                assert torch.equal(rebuilt[key][place], values[index[place] % 2])


def test_200_000_stacked_observations_take_under_a_gigabyte():
    spec = EnvSpec(envs=64, shapes={"pixels": (4, 64, 64)}, actions=12, frame_stack=4)
    with torch.device("meta"):
        size = sum(buffer.nbytes for buffer in Replay(spec, rows=200_000 // 64).buffers())
    assert 200_000 * 64 * 64 < size < 1e9


def test_a_deep_tree_draws_by_priority_and_only_what_is_readable_also_after_loading():
    spec = EnvSpec(envs=7, shapes={"pixels": (3, 1, 1)}, actions=2, frame_stack=3)
    replay, priorities = Replay(spec, rows=301), Priorities(7 * 301, alpha=1, length=4)
    for _ in range(90):
        replay.written.add_(5)
        priorities.welcome(replay, rows=5)
        priorities.update(priorities.sample(50, 1)[0], torch.rand(50) * 9)
        readable = replay.readable(4).expand(-1, 7).flatten()
        assert torch.equal(priorities.shares > 0, readable)
    loaded = Priorities(7 * 301, alpha=1, length=4)
    loaded.load_state_dict(priorities.state_dict())
    assert all(map(torch.equal, loaded.levels, priorities.levels))
    drawn = loaded.sample(200_000, 1)[0].bincount(minlength=7 * 301)
    expected = 200_000 * priorities.shares / priorities.shares.sum()
    assert not drawn[~readable].any()
    assert ((drawn - expected) ** 2 / expected)[expected > 5].mean() == pytest.approx(1, abs=0.15)
