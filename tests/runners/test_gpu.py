from pathlib import Path

import pytest
import torch

from algos.registry import suited_to
from runners import evaluate, league, sweep, train, watch
from runners.config.resolve import resolve
from runners.runs.folder import RunFolder
from runners.studies import lessons
from runners.studies.checks import graph_matches_eager, learned_return

pytestmark = pytest.mark.gpu

EXAMPLES = Path(__file__).parents[2] / "examples"
QUICK = {"envs": 16, "time_limit": 5, "eval_games": 2, "final_games": 4}


@pytest.mark.parametrize(
    ("algo", "settings"),
    [
        *((name, {}) for name in suited_to("discrete") if name != "reinforce"),
        *((name, {"obs": "pixels"}) for name in ("a2c", "drqn", "sarsa")),
        ("c51", {"prioritised": True}),
        ("a2c", {"opponents": "self,ace-vector,ace-pixels"}),
        ("ddqn", {"target_every": 3, "learning_starts": 128}),
        ("ppo", {"memory": 32, "normalise": True}),
        (str(EXAMPLES / "awr.py"), {}),
    ],
    ids=lambda value: Path(value).stem if isinstance(value, str) else "+".join(value),
)
def test_a_graph_learns_what_eager_cycles_do(algo, settings):
    config = resolve({"algo": algo, "obs": "vector", "envs": 32, **settings})
    (result,) = graph_matches_eager(config)
    assert result.passed, result.detail


@pytest.mark.parametrize("algo", ["ppo", "ddqn"])
def test_a_torch_env_is_part_of_the_graph(algo):
    (result,) = graph_matches_eager(resolve({"algo": algo, "env": str(EXAMPLES / "catch.py")}))
    assert result.passed, result.detail


def test_a_child_that_cannot_be_captured_learns_without_a_graph(caplog):
    Path("mine.py").write_text(
        "from algos.a2c import A2C\nclass Mine(A2C):\n    calls = 0\n"
        "    def learn(self, rollout):\n        self.calls += 1\n"
        "        return super().learn(rollout) | {'calls': self.calls}\n"
    )
    run = train(algo="mine.py", obs="vector", steps=1024, quiet=True, **QUICK)
    assert RunFolder(run.path).read_metrics()[-1]["calls"] == 8
    assert "inherits from A2C" in caplog.text


@pytest.mark.parametrize("algo", ["ppo", "sac"])
def test_continuous_actions_are_learned_on_a_gpu(algo):
    task = {"env": lessons.env_id("Match-dial"), "steps": 20_000}
    assert learned_return({"algo": algo, "device": "cuda", **task}) >= 0.9


@pytest.mark.parametrize("algo", suited_to("discrete"))
def test_each_algorithm_learns_on_a_gpu(algo):
    task = {"env": lessons.env_id("Match", "both"), "steps": 20_000}
    assert learned_return({"algo": algo, "device": "cuda", **task}) >= 0.9


@pytest.mark.parametrize("renderer", ["kernel", "gl"])
def test_a_run_moves_between_a_gpu_and_a_cpu(renderer):
    train(out="run", steps=1024, device="cuda", renderer=renderer, quiet=True, **QUICK)
    assert train(resume="run", steps=2048, quiet=True).summary["hardware"]["device"] == "cuda:0"
    assert evaluate("run", games=4, device="cpu", renderer="kernel")["games"] == 4
    for steps, device in ((2304, "cpu"), (4096, "cuda")):
        run = train(resume="run", steps=steps, device=device, renderer="kernel", quiet=True)
        assert run.summary["steps"] == steps


@pytest.mark.parametrize(
    ("algo", "obs"), [("a2c", "vector"), ("ddqn", "vector"), ("ppo", "pixels")]
)
def test_a_resumed_gpu_run_ends_as_an_unbroken_one(algo, obs):
    settings = QUICK | {"algo": algo, "obs": obs, "schedule_steps": 8192, "quiet": True}
    train(out="whole", steps=8192, **settings)
    train(out="parts", steps=4096, **settings)
    train(resume="parts", steps=8192, quiet=True)
    whole, parts = (RunFolder(run).read_checkpoint()["policy"] for run in ("whole", "parts"))
    torch.testing.assert_close(whole, parts, rtol=0, atol=0)


@pytest.mark.parametrize(
    "settings",
    [
        {"obstacles": 0},
        {"clip": 0},
        {"envs": 1},
        {"opponents": []},
        {"opponents": "self,ace-pixels,ace-vector,seek"},
        {"backbone": "nature", "colour": "rgb"},
        {"algo": "tabular-q", "obs": "vector"},
        {"algo": "switching-olgarb", "obs": "vector"},
        {"algo": str(EXAMPLES / "auxiliary.py"), "obs": "both"},
    ],
    ids=lambda settings: Path(str(next(iter(settings.items())))).name,
)
def test_unusual_runs_finish_on_a_gpu(settings):
    summary = train(steps=1024, quiet=True, **QUICK | settings).summary
    assert summary["hardware"]["device"] == "cuda:0"
    assert 0 < summary["evaluation"]["lifetime"]["mean"] <= 5.001


@pytest.mark.parametrize("player", ["seek", "ace-vector", "ace-pixels"])
def test_a_player_scores_on_a_gpu_as_on_a_cpu(player):
    task = {"games": 256, "time_limit": 60, "health": 4, "renderer": "kernel"}
    on_cpu, on_gpu = (evaluate(player, device=name, **task)["lifetime"] for name in ("cpu", "cuda"))
    assert on_cpu["low"] < on_gpu["mean"] < on_cpu["high"]


def test_a_league_a_film_and_a_sweep_work_beside_a_gpu():
    ratings = league(["random", "ace-vector", "ace-pixels"], games=64, time_limit=60)
    assert ratings[-1]["name"] == "random"
    watch("ace-pixels", out="game.gif", seconds=1)
    assert Path("game.gif").stat().st_size > 1000
    runs = sweep({"seed": [0, 1]}, obs="vector", steps=1024, quiet=True, **QUICK)
    assert [run.summary["hardware"]["device"] for run in runs] == ["cuda:0"] * 2


def test_runs_that_share_a_card_equal_the_same_runs_alone():
    grid, settings = {"algo": ["a2c", "ddqn"], "seed": [0, 1]}, QUICK | {"obs": "vector"}
    alone, shared = (sweep(grid, out=f"{n}", together=n, steps=4096, **settings) for n in (1, 4))
    for pair in zip(alone, shared, strict=True):
        policies = (RunFolder(run.path).read_checkpoint()["policy"] for run in pair)
        torch.testing.assert_close(*policies, rtol=0, atol=0)
