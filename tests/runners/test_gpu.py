import pytest

from algos.registry import BUILT_IN
from runners import evaluate, train
from runners.checking import tasks
from runners.checking.checks import graph_matches_eager, learned_return
from runners.config.resolve import resolve

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("algo", [name for name in BUILT_IN if name != "reinforce"])
def test_a_graph_learns_what_eager_cycles_do(algo):
    (result,) = graph_matches_eager(resolve({"algo": algo, "obs": "vector", "envs": 32}))
    assert result.passed, result.detail


@pytest.mark.parametrize("algo", BUILT_IN)
def test_each_algorithm_learns_on_a_gpu(algo):
    task = {"env": tasks.env_id("Match", "both"), "steps": 8000}
    assert learned_return({"algo": algo, "device": "cuda", **task}) >= 0.9


@pytest.mark.parametrize("renderer", ["kernel", "gl"])
def test_a_gpu_run_resumes_and_opens_on_a_cpu(renderer):
    quick = {"envs": 16, "time_limit": 5, "eval_games": 2, "final_games": 4, "quiet": True}
    train(out="run", steps=1024, device="cuda", renderer=renderer, **quick)
    assert train(resume="run", steps=2048, quiet=True).summary["hardware"]["device"] == "cuda:0"
    assert evaluate("run", games=4, device="cpu", renderer="kernel")["games"] == 4
    run = train(resume="run", steps=2304, device="cpu", renderer="kernel", quiet=True)
    assert run.summary["finished"]
