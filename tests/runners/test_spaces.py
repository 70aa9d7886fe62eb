"""Any observation, and any action."""

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium import spaces

from algos.parts.distributions import Categoricals, Gaussian, sample
from algos.registry import suited_to
from runners import evaluate, export, load, train
from runners.errors import RunError, UsageError

QUICK = {"envs": 2, "steps": 64, "eval_games": 0, "final_games": 0, "clips": False}


class Scripted(gym.Env):
    """Shows one observation, or after 30 steps the `later` one, and notes each action."""

    def __init__(self, space, shown, actions=None, reward=0.0, later=None):
        self.observation_space, self.action_space = space, actions or spaces.Discrete(3, start=-1)
        self.shown, self.reward, self.later, self.taken = shown, reward, later, []

    def reset(self, *, seed=None, options=None):
        return self.shown, {"ragged": [0] * len(self.taken)}

    def step(self, action):
        self.taken.append(action)
        is_late = self.later is not None and len(self.taken) > 30
        return self.later if is_late else self.shown, self.reward, False, False, {}


def register(*arguments, **keywords):
    gym.registry.pop("Scripted-v0", None)
    gym.register("Scripted-v0", lambda: Scripted(*arguments, **keywords), max_episode_steps=40)
    return "Scripted-v0"


def box(shape, dtype=np.uint8, low=0, high=255):
    return spaces.Box(low, high, shape, dtype)


DRAWS = np.random.default_rng(0)
IMAGE = DRAWS.integers(256, size=(24, 28, 3), dtype=np.uint8)
PLANES = IMAGE.transpose(2, 0, 1)
BOARD = DRAWS.integers(2, size=(17, 9, 9))
STACK = DRAWS.integers(256, size=(4, 24, 24, 3), dtype=np.uint8)
CODES = np.array([[0, 1, 2]] * 3)


@pytest.mark.parametrize(
    ("space", "observation", "expected", "reader"),
    [
        (spaces.Discrete(3, start=5), 6, [0, 1, 0], "mlp"),
        (spaces.MultiDiscrete([2, 3]), np.array([1, 0]), [0, 1, 1, 0, 0], "mlp"),
        (box((2, 2), np.float64), np.eye(2), [1, 0, 0, 1], "mlp"),
        (box((5, 5), np.float32, -np.inf, np.inf), np.eye(5), np.eye(5).ravel(), "mlp"),
        (box(IMAGE.shape), IMAGE, PLANES, "small_cnn"),
        (box(PLANES.shape), PLANES, PLANES, "small_cnn"),
        (box((24, 28)), PLANES[0], PLANES[:1], "small_cnn"),
        (box(IMAGE.shape, np.float32, -1, 1), IMAGE / 127.5 - 1, PLANES, "small_cnn"),
        (box(IMAGE.shape, np.int32, 0, 25500), IMAGE * np.int32(100), PLANES, "small_cnn"),
        (box(STACK.shape), STACK, STACK.transpose(0, 3, 1, 2).reshape(12, 24, 24), "small_cnn"),
        (box(BOARD.shape, high=1), BOARD.astype(np.uint8), BOARD * 255, "grid_cnn"),
        (box((9, 9, 17), bool, high=1), BOARD.transpose(1, 2, 0) > 0, BOARD * 255, "grid_cnn"),
        (box((3, 3), np.int8, -1, 1), CODES - 1, [CODES * 127], "grid_cnn"),
        (spaces.MultiBinary((9, 9)), BOARD[0], BOARD[:1] * 255, "grid_cnn"),
        (spaces.MultiDiscrete([[3] * 3] * 3), CODES, np.eye(3)[:, CODES] * 255, "grid_cnn"),
    ],
)
def test_how_each_space_is_read(make_trainer, space, observation, expected, reader):
    trainer = make_trainer(env=register(space, observation), envs=2)
    trainer.cycle()
    (seen,) = trainer.env.current().observation.values()
    np.testing.assert_allclose(seen[1], expected, atol=1e-4)
    assert list(trainer.algorithm.policy.network.backbone.encoder.readers.values()) == [reader]
    assert trainer.statistics.learner_means()["learner/gradient_norm"] > 0


def test_a_run_says_how_it_reads_each_part_and_a_guess_can_be_corrected(capsys):
    cube = DRAWS.integers(256, size=(5, 5, 5), dtype=np.uint8)
    space = spaces.Dict(a=spaces.Tuple([spaces.Discrete(2)]), b=box(cube.shape), c=spaces.Text(3))
    env = register(space, {"a": (1,), "b": cube, "c": "go"})
    train(env=env, **QUICK)
    said = capsys.readouterr().err
    assert "a/0: one-hot of 2 -> mlp" in said
    assert "channels last (a guess; for the other order, set layout=chw)" in said
    assert "c: text, left out" in said
    train(env=env, layout="b:chw", **QUICK)
    assert "(5, 5, 5), channels first, 0 to 255 -> grid cnn" in capsys.readouterr().err


def test_a_backbone_with_nothing_to_read_is_refused():
    with pytest.raises(UsageError, match="nature reads images"):
        train(env="CartPole-v1", backbone="nature", **QUICK)


@pytest.mark.parametrize("algo", ["a2c", "ddqn"])
def test_large_readings_keep_their_differences_and_a_missing_echo_spoils_none(make_trainer, algo):
    space, time = box((2,), np.float64, 0, np.inf), 1.7e9
    env = register(space, np.array([time, 1]), later=np.array([time + 0.25, np.inf]))
    trainer = make_trainer(env=env, algo=algo, envs=2)
    while trainer.steps < 160:
        trainer.cycle()
    (normaliser,) = trainer.algorithm.policy.network.backbone.normalisers
    early, late = normaliser(torch.tensor([[time, 1], [time + 0.25, 1e30]], dtype=torch.float64))
    assert late[0] - early[0] > 2
    assert (early[1].item(), late[1].item()) == (0, 10)


VECTOR = spaces.Dict(speed=box((2,), np.float32))
FINE = {"speed": np.ones(2, np.float32)}


@pytest.mark.parametrize(
    ("space", "shown", "later", "message"),
    [
        (VECTOR, FINE, {"speed": np.array([1, np.nan])}, "NaN in the observation speed"),
        (VECTOR, FINE, {"speed": np.ones(3)}, r"speed must be numbers of shape \(2,\)"),
        (VECTOR, FINE, {}, "lacks its part speed"),
        (spaces.MultiDiscrete([2, 2]), [0, 0], [1, -1], "vector has -1, outside its space"),
        (box((4, 4), high=1), np.eye(4, dtype="B"), np.eye(4, dtype="B") * 2, "pixels has 2, out"),
    ],
)
def test_a_bad_value_stops_training_and_evaluation_by_name(space, shown, later, message):
    settings = QUICK | {"env": register(space, shown, later=later), "quiet": True}
    with pytest.raises(RunError, match=message):
        train(**settings | {"steps": 200})
    with pytest.raises(RunError, match=message):
        evaluate(train(**settings | {"steps": 1}).path, games=8)


def test_a_reward_is_one_number(make_trainer):
    env = make_trainer(env=register(spaces.Discrete(1), 0, reward=np.array([2])), envs=2).env
    assert env.step(torch.zeros(2, dtype=torch.int64)).reward.tolist() == [2, 2]
    with pytest.raises(UsageError, match="reward must be one number"):
        make_trainer(env=register(spaces.Discrete(1), 0, reward=np.ones(2)))


def test_the_old_api_gets_one_line(make_trainer, monkeypatch):
    monkeypatch.setattr(Scripted, "step", lambda *_: (0, 0.0, False, {}))
    with pytest.raises(UsageError, match="not 4 values"):
        make_trainer(env=register(spaces.Discrete(1), 0))


@pytest.mark.parametrize(
    ("space", "chosen", "expected"),
    [
        (spaces.Discrete(3, start=-1), 0, -1),
        (spaces.MultiDiscrete([3, 2], np.int16, start=[1, 0]), [2, 1], [3, 1]),
        (spaces.MultiBinary((1, 2)), [0, 1], [[0, 1]]),
        (box((2,), np.int8, -2, 2), [0, 4], [-2, 2]),
        (box((3,), np.float64, 2, 6), [-0.5, 1.0, 7.0], [3, 6, 6]),
        (box((2,), np.float32, 0, np.inf), [-1.0, 7.0], [0, 7]),
    ],
)
def test_an_env_gets_actions_of_its_own_space(make_trainer, space, chosen, expected):
    trainer = make_trainer(env=register(spaces.Discrete(1), 0, space), envs=1)
    trainer.env.step(torch.tensor([chosen]))
    taken = trainer.env._here.envs[0].unwrapped.taken
    assert (taken[-1].tolist(), taken[-1].dtype) == (expected, space.dtype)
    trainer.cycle()
    assert all(action in space for action in taken)


def test_a_learner_that_cannot_take_the_actions_names_those_that_can(make_trainer):
    with pytest.raises(UsageError, match=r"ddqn cannot take continuous .* reinforce, olgarb, sac$"):
        make_trainer(env="Pendulum-v1", algo="ddqn")
    with pytest.raises(UsageError, match=r"sac cannot take discrete actions; choose from a2c"):
        make_trainer(env="CartPole-v1", algo="sac")


def test_distributions_agree_with_torchs():
    outputs, theirs = torch.randn(2000, 6) / 3, torch.distributions
    gaussian = theirs.Independent(theirs.Normal(outputs[:, :3], outputs[:, 3:].exp()), 1)
    drawn = Gaussian(3).sample(outputs)
    found = Gaussian(3).log_probability_and_entropy(outputs, drawn)
    torch.testing.assert_close(found, (gaussian.log_prob(drawn), gaussian.entropy()))
    assert -found[0].mean().item() == pytest.approx(found[1].mean().item(), abs=0.1)

    drawn = Categoricals((2, 4)).sample(outputs)
    parts = [theirs.Categorical(logits=each) for each in outputs.split([2, 4], dim=1)]
    log_probability = sum(part.log_prob(drawn[:, place]) for place, part in enumerate(parts))
    found = Categoricals((2, 4)).log_probability_and_entropy(outputs, drawn)
    torch.testing.assert_close(found, (log_probability, sum(part.entropy() for part in parts)))
    assert -found[0].mean().item() == pytest.approx(found[1].mean().item(), abs=0.05)


@pytest.mark.parametrize("noise", [0, 1 - 2**-24])
def test_the_extremes_of_noise_draw_no_illegal_action(noise):
    logits = torch.randn(5000, 9)
    logits[:, [0, -1]] = -1e9
    assert set(sample(logits, torch.full((5000,), noise)).tolist()) <= set(range(1, 8))


class Gates(gym.Env):
    """A random half of the gates is shut, and going through one of those is an error."""

    action_space = spaces.Discrete(6)

    def __init__(self, source):
        self.source, parts = source, {"hint": box((1,), np.float32)}
        if source == "observation":
            parts["action_mask"] = spaces.MultiBinary(6)
        if source == "method":
            self.action_masks = lambda: self.open
        self.observation_space = spaces.Dict(parts)

    def show(self):
        self.open = self.np_random.permutation(6) < 3
        seen = {"hint": np.ones(1, np.float32), "action_mask": self.open}
        info = {"action_mask": self.open} if self.source == "info" else {}
        return {key: seen[key] for key in self.observation_space}, info

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.show()

    def step(self, action):
        assert self.open[action]
        seen, info = self.show()
        return seen, float(action), self.np_random.random() < 0.2, False, info


gym.register("Gates-v0", Gates)


@pytest.mark.parametrize(
    ("algo", "source"),
    [
        *((algo, "info") for algo in suited_to("discrete")),
        *(("ppo", source) for source in ("observation", "method")),
    ],
)
def test_no_algorithm_takes_a_masked_action(algo, source):
    settings = QUICK | {"steps": 600, "final_games": 8, "quiet": True, "options.source": source}
    pilot = load(train(env="Gates-v0", algo=algo, **settings).path)
    env = Gates(source)
    for seed in range(20):
        assert env.step(pilot(env.reset(seed=seed)[0], True, action_mask=env.open))


@pytest.mark.parametrize("algo", ["ddqn", "c51", "drqn"])
def test_no_target_counts_on_a_masked_action(make_trainer, algo):
    """The best legal gate is worth 4.25 on average; the best of all, 5."""
    own = {"gamma": 0.5, "n_step": 1, "reward_scale": 1, "steps": 16_000, "learning_rate": 0.003}
    trainer = make_trainer(env="Gates-v0", algo=algo, options={"source": "info"}, **own)
    while trainer.steps < trainer.config.steps:
        trainer.cycle()
    policy, step = trainer.algorithm.policy, trainer.env.current()
    seen = step.observation | {"info/action_mask": torch.ones(16, 6)}
    outputs, _ = policy.network(seen, torch.zeros(16, policy.state_size), step.first)
    future = policy.values(outputs)[0, 3].item() - 3
    assert future == pytest.approx(0.4 * 4.25 / 0.6, abs=0.25)


@pytest.mark.parametrize(
    "actions", [None, spaces.MultiDiscrete([3, 2], start=[4, 4]), box((2,), np.float32, 2, 6)]
)
def test_a_pilot_speaks_the_envs_own_terms_and_its_onnx_file_agrees(actions):
    space = spaces.Dict(actions=spaces.Discrete(3, start=5), view=box((6, 6, 2), np.float32, 0, 1))
    space.seed(0)
    env = register(space, space.sample(), actions)
    run = train(env=env, quiet=True, **QUICK).path
    pilot, own = load(run), gym.make(env).action_space
    assert all(pilot(space.sample()) in own for _ in range(9))
    assert len(pilot(gym.vector.utils.batch_space(space, 5).sample())) == 5

    seen = {"actions": torch.eye(3), "view": 255 * torch.rand(3, 2, 6, 6)}
    rest = torch.zeros(3, 0), torch.ones(3, dtype=bool), torch.rand(3, *pilot.policy.noise_shape)
    session = onnxruntime.InferenceSession(export(run, "policy.onnx"))
    names = ["observation_actions", "view", "state", "first", "noise"]
    feed = {name: each.numpy() for name, each in zip(names, [*seen.values(), *rest], strict=True)}
    expected = pilot.policy(seen, *rest)[0].detach()
    np.testing.assert_allclose(session.run(None, feed)[0], expected, atol=1e-5)
