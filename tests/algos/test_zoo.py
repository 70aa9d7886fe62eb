"""What every algorithm, or every one of a family, must do."""

import copy
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch

from algos.registry import suited_to
from runners import check
from runners.studies import lessons
from runners.studies.checks import learned_return
from runners.training.agent import build_algorithm
from runners.training.collector import Collector
from runners.training.statistics import Statistics

EXAMPLES = Path(__file__).parents[2] / "examples"
SHORT_GAMES = {"obs": "vector", "envs": 4, "time_limit": 1.5}
OWN_BACKBONE = """
from torch import nn
from algos.parts.cnns import small_cnn

class Twice(nn.Module):
    def __init__(self, shapes):
        super().__init__()
        self.cnn, self.shared = small_cnn(shapes["pixels"]), nn.Linear(128, 128)

    def forward(self, observation):
        return self.shared(self.shared(self.cnn(observation["pixels"])).tanh())

backbone = Twice
"""


class Forever(gym.Env):
    """Reward 1 at every step, and one observation; `ends` makes every fifth step terminal."""

    action_space, observation_space = gym.spaces.Discrete(1), gym.spaces.Discrete(1)

    def __init__(self, ends):
        self.ends = ends

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, 1.0, self.ends, False, {}


gym.register("CutOff-v0", Forever, max_episode_steps=5, kwargs={"ends": False})
gym.register("Ends-v0", Forever, max_episode_steps=5, kwargs={"ends": True})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("algo", "settings"),
    [
        *((name, {}) for name in suited_to("discrete")),
        ("sac", {}),
        ("ppo", {"memory": 32}),
        ("c51", {"dueling": True, "prioritised": True}),
        ("drqn", {"prioritised": True}),
        (str(EXAMPLES / "awr.py"), {}),
        (str(EXAMPLES / "auxiliary.py"), {"obs": "both"}),
    ],
    ids=lambda value: Path(value).stem if isinstance(value, str) else "+".join(value),
)
def test_passes_the_checker(algo, settings):
    results = list(check(algo, settings))
    assert len(results) >= 3
    assert [result for result in results if not result.passed] == []


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["a2c", "ddqn"])
def test_without_memory_the_delayed_cue_is_a_guess(algo):
    settings = {"algo": algo, "env": lessons.env_id("DelayedCue"), "steps": 10_000, "device": "cpu"}
    assert learned_return(settings) == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("algo", [name for name in suited_to("discrete") if name != "olgarb"])
@pytest.mark.parametrize(("env", "value"), [("CutOff-v0", 10), ("Ends-v0", 1)])
def test_a_cut_off_bootstraps_and_a_termination_does_not(make_trainer, algo, env, value):
    quick = {"envs": 2, "gamma": 0.9, "learning_rate": 0.005, "cycle": 6, "steps": 3000}
    if algo in ("ddqn", "dueling", "c51", "drqn", "iqn"):
        quick |= {"target_rate": 0.5, "batch_size": 8}
    quick |= {
        "reinforce": {"batch_size": 8},
    }.get(algo, {})
    trainer = make_trainer(algo=algo, env=env, normalise=False, reward_scale=1, **quick)
    while trainer.steps < trainer.config.steps:
        trainer.cycle()
    policy, step = trainer.algorithm.policy, trainer.env.current()
    outputs, _ = policy.network(step.observation, torch.zeros(2, policy.state_size), step.first)
    values = policy.values(outputs) if hasattr(policy, "values") else policy.split(outputs)[1]
    assert values.mean().item() == pytest.approx(value, rel=0.1)


@pytest.mark.parametrize("algo", suited_to("discrete"))
def test_a_reset_step_is_never_training_data(make_trainer, algo):
    def weights(reward_on_reset):
        trainer = make_trainer(algo=algo, **SHORT_GAMES)
        step = trainer.env.step

        def poisoned(actions):
            result = step(actions)
            return result._replace(reward=torch.where(result.valid, result.reward, reward_on_reset))

        trainer.env.step = poisoned
        before = torch.nn.utils.parameters_to_vector(trainer.algorithm.parameters())
        while trainer.steps < 1024:
            trainer.cycle()
        after = torch.nn.utils.parameters_to_vector(trainer.algorithm.parameters())
        assert not torch.equal(before, after)
        return after

    assert torch.equal(weights(0.0), weights(1000.0))


@pytest.mark.parametrize("memory", [0, 16])
def test_ppo_ratios_are_one_before_its_first_update_with_resets_in_the_cycle(make_trainer, memory):
    one_update = {"epochs": 1, "minibatches": 1, "learning_rate": 0.05, "warm_up": 0, "cycle": 16}
    trainer = make_trainer(algo="ppo", memory=memory, normalise=True, **one_update, **SHORT_GAMES)
    for _ in range(5):
        trainer.cycle()
    assert trainer.statistics.learner_means()["learner/ratio_change"] < 1e-5


@pytest.mark.parametrize("algo", ["a2c", "a2c-lstm"])
def test_recomputing_the_forward_pass_changes_no_gradient(make_trainer, algo):
    def gradient_norm(recompute):
        trainer = make_trainer(algo=algo, recompute=recompute, **SHORT_GAMES)
        for _ in range(3):
            trainer.cycle()
        return trainer.statistics.learner_means()["learner/gradient_norm"]

    assert gradient_norm(True) == pytest.approx(gradient_norm(False), rel=1e-4)


@pytest.mark.parametrize("algo", ["a2c-lstm", "drqn"])
def test_memory_is_kept_within_an_episode_and_forgotten_between(make_trainer, algo):
    trainer = make_trainer(algo=algo, **SHORT_GAMES)
    policy, seen = trainer.algorithm.policy, trainer.env.current().observation
    first, noise = torch.tensor([True, False] * 2), torch.zeros(4)
    states = [policy(seen, torch.randn(4, policy.state_size), first, noise)[1] for _ in range(2)]
    assert (states[0] == states[1]).all(dim=1).tolist() == first.tolist()


def test_reinforce_waits_for_the_end_and_stores_true_returns(make_trainer):
    settings = {"envs": 1, "gamma": 0.5, "cycle": 2, "baseline": False, "reward_scale": 1}
    trainer = make_trainer(algo="reinforce", env="CutOff-v0", **settings)
    for _ in range(4):
        trainer.cycle()
    episodes = trainer.algorithm.episodes
    assert episodes["returns"][:5].tolist() == [1.9375, 1.875, 1.75, 1.5, 1]
    assert episodes["status"][:8].tolist() == [2, 2, 2, 2, 2, 0, 1, 1]


@pytest.mark.parametrize("algo", ["sarsa", "olgarb"])
@pytest.mark.parametrize(
    ("obs", "backbone"),
    [("vector", "auto"), ("pixels", "impala"), ("both", "auto"), ("both", "own.py")],
)
def test_traces_make_the_reports_updates_as_autograd_does(make_trainer, algo, obs, backbone):
    Path("own.py").write_text(OWN_BACKBONE)
    plain = {
        "step_rule": "plain",
        "learning_rate": 1e-3,
        "final_learning_rate": 1,
        "warm_up": 0,
        "precision": "float32",
        "online": True,
    }
    game = {"envs": 2, "time_limit": 0.9, "size": 16, "renderer": "kernel", "reward": "sarsa-2006"}
    own = {"trace_lambda": 0.5} if algo == "sarsa" else {"entropy_weight": 0}
    trainer = make_trainer(algo=algo, obs=obs, backbone=backbone, gamma=0.8, **plain, **game, **own)
    learner, env = trainer.algorithm, trainer.env
    network = copy.deepcopy(learner.policy.network)
    weights = list(network.parameters())
    traces, rewards, step = [[0] * len(weights)] * 2, [], env.current()
    for _ in range(7):  # through a time limit and a reset
        actions = learner.act(step)
        following = env.step(actions)
        learner.observe(step, actions, following)

        outputs = network.outputs(step.observation)
        if algo == "sarsa":
            scores, decay = outputs[[0, 1], actions, 0], 0.8 * 0.5
            ahead = network.outputs(following.observation)[[0, 1], learner.act(following), 0]
            errors = (following.reward + 0.8 * ahead - scores).tolist()
        else:
            scores, decay = outputs[:, :-1].log_softmax(1)[[0, 1], actions], 0.8
            rewards += following.reward[following.valid].tolist()
            errors = (following.reward - np.mean(rewards)).tolist()
        gradients = [torch.autograd.grad(score, weights, retain_graph=True) for score in scores]
        for game_index, gradient in enumerate(gradients):
            kept = 0 if step.first[game_index] else decay
            traces[game_index] = [
                kept * z + g for z, g in zip(traces[game_index], gradient, strict=True)
            ]
            for weight, trace in zip(weights, traces[game_index], strict=True):
                weight.data += 1e-3 * errors[game_index] * trace * following.valid[game_index] / 2
        step = following
    torch.testing.assert_close(
        list(learner.policy.network.parameters()), weights, atol=1e-6, rtol=1e-4
    )


@pytest.mark.parametrize(
    ("fault", "failed"),
    [
        (
            "self.cycles += 1; self.scale.mul_(1 + self.cycles / 100)",
            {"resumes exactly", "can be a CUDA graph"},
        ),
        ("self.scale += float(rollout.reward.sum())", {"can be a CUDA graph"}),
        ("rollout.reward.neg_()", {"learns from one-step episodes", "learns from a late reward"}),
    ],
)
def test_the_checker_finds_planted_faults(fault, failed):
    Path("faulty.py").write_text(f"""
import torch
from algos.a2c import A2C

class Faulty(A2C):
    def __init__(self, settings, setup):
        super().__init__(settings, setup)
        self.cycles, self.scale = 0, torch.nn.Buffer(torch.ones(()))

    def learn(self, rollout):
        {fault}
        return super().learn(rollout)
""")
    found = {
        each.name: each.detail for each in check("faulty.py", {"steps": 12_000}) if not each.passed
    }
    assert found.keys() == failed
    assert "not saved: cycles;" in found.get("resumes exactly", "not saved: cycles;")
    assert "inherits from A2C" in found.get("can be a CUDA graph", "inherits from A2C")
    assert "0.9 passes" in found.get("learns from a late reward", "0.9 passes")


@pytest.mark.parametrize("algo", [name for name in suited_to("discrete") if name != "reinforce"])
def test_a_cycle_keeps_to_the_runs_device(make_trainer, algo, monkeypatch):
    """`meta` stands in for a GPU: mixing it with a host tensor is an error there too."""
    prioritised = {"prioritised": True} if algo in ("c51", "drqn") else {}
    trainer = make_trainer(algo=algo, obs="both", renderer="kernel", size=16, envs=4, **prioritised)
    trainer.env._device = meta = torch.device("meta")
    monkeypatch.setattr(torch, "_fused_adam_", lambda *_, **__: None)
    trainer.env.step = lambda actions: trainer.env.current()
    trainer.algorithm = build_algorithm(trainer.config, trainer.env.spec, meta)
    trainer.statistics = Statistics(trainer.env.current())
    Collector(trainer.algorithm, trainer.env, trainer.statistics).run()
    state = [*trainer.algorithm.buffers(), *trainer.statistics.state_dict()["metrics"].values()]
    assert {tensor.device for tensor in state} == {meta}


@pytest.mark.parametrize(
    ("gamma", "reward_scale", "bounds"),
    [(0.99, 1, {}), (0.9, 1000, {}), (0.9, 0.001, {}), (0.9, 1, {"lowest_return": 5})],
)
def test_c51s_bounds_follow_the_discount_and_the_reward(make_trainer, gamma, reward_scale, bounds):
    quick = {"envs": 2, "learning_rate": 0.005, "target_rate": 1, "batch_size": 16, "steps": 8000}
    task = {"env": "CutOff-v0", "gamma": gamma, "reward_scale": reward_scale, "n_step": 5}
    trainer = make_trainer(algo="c51", normalise=False, **quick, **task, **bounds)
    while trainer.steps < trainer.config.steps:
        trainer.cycle()
    policy, value = trainer.algorithm.policy, reward_scale / (1 - gamma)
    learned = policy.values(policy.network.outputs(trainer.env.current().observation))
    assert learned.mean().item() == pytest.approx(value, rel=0.05)
    assert policy.support[0] == pytest.approx(bounds.get("lowest_return", 0), abs=0.1 * value)


@pytest.mark.parametrize("algo", ["sarsa", "olgarb"])
def test_the_forward_view_makes_the_sum_of_the_traces_updates(make_trainer, algo, monkeypatch):
    def directions(online):
        own = {"online": online, "step_rule": "plain", "weight_decay": 0, "cycle": 9}
        trainer, found = make_trainer(algo=algo, **own, **SHORT_GAMES), []

        def note(gradients):  # and leave the weights as they are
            found.append(torch.cat([each.flatten() for each in gradients]))
            return {}

        monkeypatch.setattr(trainer.algorithm.traces.optimiser, "descend", note)
        trainer.cycle()
        return torch.stack(found)

    (forward,), backward = directions(online=False), directions(online=True)
    assert forward.abs().max() > 1e-4
    torch.testing.assert_close(forward, backward.sum(dim=0) / 8, atol=1e-6, rtol=1e-4)  # one resets
