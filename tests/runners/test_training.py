"""Run folders, resuming and failures."""

import csv
import json
import shutil
import signal
from pathlib import Path

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from algos import Rollout, TimeStep
from algos.registry import suited_to
from runners import evaluate, train
from runners.analysis.games import play
from runners.errors import RunError, UsageError
from runners.runs.folder import RunFolder
from runners.training import checkpoints, loop
from runners.training.statistics import Statistics
from runners.training.trainer import Trainer

QUICK = {"quiet": True, "device": "cpu", "steps": 2048, "envs": 8, "cycle": 16, "time_limit": 6}
QUICK |= {"eval_games": 2, "final_games": 4, "size": 32, "checkpoint_every": 512, "obs": "vector"}


def tensors(tree, path=""):
    if isinstance(tree, dict | list):
        items = tree.items() if isinstance(tree, dict) else enumerate(tree)
        return {k: v for key, value in items for k, v in tensors(value, f"{path}/{key}").items()}
    return {path: tree.numpy().tobytes()} if isinstance(tree, torch.Tensor) else {}


def stored(run):
    return tensors(RunFolder(run).read_checkpoint())


def metrics(run):
    """Without the timings."""
    with Path(run, "metrics.csv").open(newline="") as file:
        timed = ("seconds", "speed/", "time/")
        return [
            {k: v for k, v in row.items() if not k.startswith(timed)}
            for row in csv.DictReader(file)
        ]


def crash_at(steps, monkeypatch, /, **settings):
    cycle = Trainer.cycle

    def failing(trainer):
        if trainer.steps >= steps:
            raise ZeroDivisionError
        cycle(trainer)

    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Trainer, "cycle", failing)
        train(**settings)


@pytest.mark.parametrize(
    ("algo", "obs"),
    [
        *((name, "vector") for name in suited_to("discrete")),
        *((name, "pixels") for name in ("a2c", "drqn", "sarsa")),
    ],
)
def test_a_run_resumed_twice_is_identical_to_an_unbroken_one(algo, obs, monkeypatch):
    settings = QUICK | {"algo": algo, "obs": obs}
    whole = train(out="whole", **settings)
    crash_at(800, monkeypatch, resume="broken", **settings)
    crash_at(1400, monkeypatch, resume="broken", **settings)
    broken = train(resume="broken", quiet=True)
    assert stored("broken") == stored("whole")
    assert metrics("broken") == metrics("whole")
    assert broken.summary["evaluation"] == whole.summary["evaluation"]
    assert Path("broken/config.toml").read_text() == Path("whole/config.toml").read_text()


def test_tensorboard_has_the_shared_tags_with_no_gap_or_repeat_after_a_crash(monkeypatch):
    crash_at(800, monkeypatch, out="run", **QUICK | {"obs": "both"})
    train(resume="run", quiet=True)
    events = EventAccumulator("run").Reload()
    assert [event.step for event in events.Scalars("loss/total")] == list(range(128, 2049, 128))
    assert set(events.Tags()["scalars"]) >= {
        *("episode/lifetime", "episode/return", "episode/return_damage", "eval/lifetime"),
        *("loss/policy", "loss/value", "learner/entropy", "learner/explained_variance"),
        *("learner/gradient_norm", "speed/decisions_per_second"),
        *("time/game", "time/drawing", "time/network"),
    }
    assert events.Tags()["images"] == ["observation/pixels"]
    assert b"gae_lambda" in events.Tensors("settings/text_summary")[0].tensor_proto.string_val[0]


def test_a_runs_config_repeats_it_and_evaluation_does_not_disturb_it():
    first = train(seed=5, normalise=True, **QUICK)
    second = train(config=first.path / "config.toml", eval_games=0, quiet=True)
    other_seed = train(config=first.path / "config.toml", seed=6, quiet=True)
    assert len({first.path, second.path, other_seed.path}) == 3
    assert stored(first.path) == stored(second.path) != stored(other_seed.path)
    summary = json.loads((first.path / "summary.json").read_text())
    assert (summary["steps"], summary["hardware"]["precision"]) == (2048, "float32")
    assert summary["versions"]["torch"] == torch.__version__


def test_a_larger_budget_extends_a_run_with_its_schedules_held():
    train(out="run", learning_rate=0.01, final_learning_rate=0.05, **QUICK)
    assert train(resume="run", steps=3072, quiet=True).summary["steps"] == 3072
    rates = [float(row["learner/learning_rate"]) for row in metrics("run")]
    assert rates[16:] == pytest.approx([0.0005] * 8)


def test_minutes_stop_at_a_checkpoint():
    run = train(out="run", minutes=0.005, **QUICK | {"steps": 10**9, "checkpoint_every": 10**9})
    assert not run.summary["finished"]
    assert RunFolder("run").read_checkpoint()["steps"] == run.summary["steps"] > 0


def test_nothing_is_overwritten():
    train(out="run", **QUICK)
    before = stored("run")
    Path("notes").mkdir()
    Path("notes/ideas.txt").write_text("mine")
    for arguments, message in [
        ({"out": "run", **QUICK}, "already holds a run; go on with it by --resume"),
        ({"out": "notes", **QUICK}, "not an empty folder"),
        ({"resume": "notes", **QUICK}, "not an empty folder"),
        ({"resume": "run", "gamma": 0.5}, "learner.gamma is 0.9.* cannot be resumed with 0.5"),
        ({"resume": "run", "algo": "ppo"}, "algo is 'a2c'"),
        ({"resume": "typo"}, "holds no run"),
    ]:
        with pytest.raises(UsageError, match=message):
            train(**arguments)
    with RunFolder("run").locked(), pytest.raises(UsageError, match=r"another process.*run/\.lock"):
        train(resume="run", steps=4096)
    assert stored("run") == before
    assert not Path("typo").exists()


def test_a_nan_stops_the_run_and_reaches_no_checkpoint():
    Path("unlucky.py").write_text("""
from algos.a2c import A2C

class Unlucky(A2C):
    def learn(self, rollout):
        if self.setup.progress > 0.6:
            rollout.reward[0, 0] = float("nan")
        return super().learn(rollout)
""")
    with pytest.raises(RunError, match=r"NaN or infinity in loss/total.*step 1,024 is kept"):
        train(algo="unlucky.py", out="run", **QUICK)
    weights = RunFolder("run").read_checkpoint()["policy"].values()
    assert all(weight.isfinite().all() for weight in weights)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_keeps_the_last_checkpoint():
    train(out="run", **QUICK)
    before = stored("run")
    Path("run/checkpoint.pt.partial").symlink_to("/dev/full")
    with pytest.raises(RunError, match=r"cannot write .*checkpoint\.pt.*No space"):
        train(resume="run", steps=4096, quiet=True)
    assert stored("run") == before


def test_a_damaged_or_newer_checkpoint_is_named():
    train(out="run", **QUICK)
    file = Path("run/checkpoint.pt")
    file.write_bytes(file.read_bytes()[:5000])
    for use in (lambda: evaluate("run"), lambda: train(resume="run")):
        with pytest.raises(UsageError, match="damaged"):
            use()
    torch.save({"format": 99}, file)
    with pytest.raises(UsageError, match="has format 99"):
        evaluate("run")


def test_plug_ins_are_copied_so_that_the_run_outlives_them():
    Path("mine").mkdir()
    Path("mine/pay.py").write_text("def reward(events):\n    return 2 * events.alive\n")
    Path("mine/net.py").write_text("""
from torch import nn

class Net(nn.Linear):
    def forward(self, observation):
        return super().forward(observation["vector"]).tanh()

def backbone(shapes):
    return Net(shapes["vector"][0], 7)
""")
    settings = QUICK | {"reward": "mine/pay.py", "backbone": "mine/net.py"}
    train(out="run", **settings)
    train(resume="run", **settings)  # as a requeued job would
    shutil.rmtree("mine")
    Path("run").rename("moved")
    result = evaluate("moved", games=8)
    assert result["return"]["mean"] == pytest.approx(20 * result["lifetime"]["mean"])
    assert RunFolder("moved").read_checkpoint()["policy"]["network.head.weight"].shape == (13, 7)


def test_episode_statistics_worked_by_hand():
    def step(reward, ends=False, valid=True):
        ends, valid, reward = torch.tensor([ends]), torch.tensor([valid]), torch.tensor([reward])
        return TimeStep({}, reward, ends, ends & False, ~valid, valid, 10 * reward[:, None])

    reset = step(0.0, valid=False)
    statistics = Statistics(reset)
    cycles = [
        [step(1.0), step(2.0)],
        [step(3.0, ends=True), reset, step(4.0, ends=True), reset, step(100.0)],
        [reset, step(5.0, ends=True)],  # the episode that had 100 was abandoned
    ]
    for loss, steps in enumerate(cycles):
        rollout = Rollout([reset, *steps], [torch.zeros(1)] * len(steps))
        statistics.add(rollout, rollout.reward, {"loss": torch.tensor(float(loss))})
    assert statistics.take(lambda tallies: {"tally": tallies[0]}) == pytest.approx(
        {
            "loss": 1,
            "episode/count": 3,
            "episode/return": 5,
            "episode/length": 5 / 3,
            "episode/tally": 50,
        }
    )
    assert statistics.take(lambda _: {}) == {}


def test_the_best_weights_are_kept_across_a_resume(monkeypatch):
    settings = QUICK | {"health": 1, "time_limit": 30, "eval_every": 256, "learning_rate": 0.05}
    crash_at(1400, monkeypatch, out="run", **settings)
    train(resume="run", quiet=True)
    scored = [row for row in metrics("run") if row["eval/lifetime"]]
    top = max(scored, key=lambda row: (float(row["eval/lifetime"]), float(row["eval/return"])))
    assert RunFolder("run").read_checkpoint(Path("run/best.pt"))["steps"] == int(top["step"]) < 2048
    train(out="until-then", **settings | {"steps": top["step"], "schedule_steps": 2048})
    assert (
        evaluate("run/best.pt", games=8)
        == evaluate("until-then", games=8)
        != evaluate("run", games=8)
    )


def test_a_signal_cuts_an_evaluation_short_and_the_resumed_run_makes_it_up(monkeypatch):
    train(out="whole", **QUICK)
    with monkeypatch.context() as patch:
        patch.setattr(
            loop,
            "play",
            lambda *a, **k: signal.raise_signal(signal.SIGTERM) or play(*a, **k),
        )
        assert train(out="cut", **QUICK).signal == signal.SIGTERM
    assert "eval/lifetime" not in metrics("cut")[-1]
    train(resume="cut", quiet=True)
    assert (metrics("cut"), stored("cut")) == (metrics("whole"), stored("whole"))


def test_dear_checkpoints_are_skipped_unless_they_were_asked_for(monkeypatch):
    saved, write = [], RunFolder.write_checkpoint
    monkeypatch.setattr(
        RunFolder, "write_checkpoint", lambda *a: saved.append(a[1]["steps"]) or write(*a)
    )
    monkeypatch.setattr(checkpoints, "_GUESSED_BYTES_A_SECOND", 1)
    train(**QUICK | {"eval_games": 0})
    assert saved == [512, 1024, 1536, 2048]
    train(
        **{key: value for key, value in QUICK.items() if key != "checkpoint_every"}
        | {"eval_games": 0}
    )
    assert saved[4:] == [2048]


def test_an_infinity_that_waits_in_replay_reaches_no_checkpoint():
    Path("unlucky.py").write_text("""
from algos.ddqn import DDQN

class Unlucky(DDQN):
    def learn(self, rollout):
        metrics = super().learn(rollout)
        self.replay["reward"][-1] = float("inf")
        return metrics
""")
    with pytest.raises(RunError, match=r"in replay\.reward by step 512; nothing was saved"):
        train(algo="unlucky.py", out="run", **QUICK | {"eval_games": 0})


def test_a_line_of_metrics_that_was_cut_short_is_dropped(monkeypatch):
    train(out="whole", **QUICK)
    crash_at(800, monkeypatch, out="run", **QUICK)
    with Path("run/metrics.csv").open("a") as file:
        file.write("89")
    train(resume="run", quiet=True)
    assert metrics("run") == metrics("whole")


def test_a_run_through_opengl_sees_and_learns_what_the_kernel_gives():
    settings = QUICK | {"obs": "pixels", "steps": 128, "eval_games": 0, "final_games": 0}
    drawn = {name: train(renderer=name, out=name, **settings) for name in ("gl", "kernel")}
    assert "OpenGL" in drawn["gl"].summary["hardware"]["renderer"]
    norms = [float(metrics(name)[0]["learner/gradient_norm"]) for name in drawn]
    assert norms[0] == pytest.approx(norms[1], rel=0.1)
