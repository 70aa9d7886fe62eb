"""Defend the Center, on the real engine."""

import os
import signal
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch
from PIL import Image

from algos.registry import suited_to
from runners import evaluate, train, watch
from runners.analysis import tables
from runners.analysis.records import Record
from runners.config.resolve import resolve
from runners.errors import RunError, UsageError
from runners.runs.folder import RunFolder
from runners.studies.doom import _FINDINGS, write_report
from runners.tasks.registry import task_for

CPU, ATTACK = torch.device("cpu"), 2
SMALL = {"env": "doom", "envs": 2, "threads": 1, "device": "cpu", "final_games": 2, "quiet": True}


def episode(env, action):
    steps = [env.current()]
    while not (steps[-1].terminated[0] or steps[-1].truncated[0]):
        steps.append(env.step(torch.full((env.spec.envs,), action)))
    return steps


def test_the_posts_task():
    with closing(task_for(resolve({"env": "doom"})).open(2, CPU)) as env:
        env.reset((0,))
        steps = episode(env, ATTACK)
        restart = env.step(torch.zeros(2, dtype=torch.int64))
        env.reset((0,))
        again = episode(env, ATTACK)
    frames = torch.stack([step.observation["pixels"][0] for step in steps])
    assert (frames.shape[1:], env.spec.actions) == ((4, 64, 64), 3)
    assert torch.equal(frames[1:, :3], frames[:-1, 1:])
    assert torch.equal(frames[-1], again[-1].observation["pixels"][0])
    kills = torch.stack([step.tallies[0, 0] for step in steps])
    costs = kills - torch.stack([step.reward[0] for step in steps])
    assert kills.sum() >= 1
    assert {round(cost, 3) for cost in costs[:-1].tolist()} <= {0, 0.1, 0.2}
    assert steps[-1].terminated[0]
    assert costs[-1] >= 1.09  # dying, and the wound
    fresh = restart.observation["pixels"][0]
    assert (restart.first[0], restart.valid[0]) == (True, False)
    assert (fresh == fresh[0]).all()


def test_the_best_preset_sees_the_horizon_unshrunk_and_pays_more_for_a_bullet():
    whole = {"doom.top": 0, "doom.bottom": 1, "doom.frame_height": 120}
    episodes = []
    for changes in ({}, whole):
        with closing(task_for(resolve(changes, "doom-best")).open(1, CPU, "evaluation")) as env:
            env.reset((0,))
            episodes.append(episode(env, ATTACK))
    band, screen = (torch.cat([step.observation["pixels"] for step in each]) for each in episodes)
    assert torch.equal(band, screen[:, :, 52:68])
    costs = [round(float(step.tallies[0, 0] - step.reward[0]), 3) for step in episodes[0][:-1]]
    assert {0, 0.9} <= set(costs) <= {0, 0.1, 0.9, 1.0}


def test_bullets_grow_dearer_in_training_and_stay_so_on_resuming():
    task = task_for(resolve({"ammunition_ramp": 30, "health_cost": 0}, "doom-best"))

    def costs(env):
        steps = enumerate(episode(env, ATTACK)[:-1])
        paid = {at: float(step.tallies[0, 0] - step.reward[0]) for at, step in steps}
        return {at: cost for at, cost in paid.items() if cost}

    with closing(task.open(1, CPU)) as env, closing(task.open(1, CPU)) as resumed:
        for each in (env, resumed):
            each.reset((0,))
        first = costs(env)
        resumed.load_state_dict(env.state_dict())
        resumed.step(torch.zeros(1, dtype=torch.int64))
        later = costs(resumed)
    assert min(first) < 10 < 30 < max(first)
    assert first == pytest.approx({at: min(0.3 + 0.02 * at, 0.9) for at in first}, abs=1e-5)
    assert {round(cost, 3) for cost in later.values()} == {0.9}


@pytest.mark.slow
@pytest.mark.parametrize("algo", suited_to("discrete"))
def test_every_deep_algorithm_takes_finite_steps_on_it(make_trainer, algo):
    replay = {"replay_size": 1000} if algo in ("ddqn", "dueling", "c51", "drqn") else {}
    small = replay | ({"batch_size": 8} if replay or algo == "reinforce" else {})
    trainer = make_trainer(algo=algo, env="doom", envs=2, cycle=16, **small)
    before = torch.cat([each.flatten() for each in trainer.algorithm.parameters()])
    for _ in range(12 if algo == "reinforce" else 2):
        trainer.cycle()
    after = torch.cat([each.flatten() for each in trainer.algorithm.parameters()])
    assert 0 < (after - before).abs().max() < 1


@pytest.mark.slow
def test_an_agent_learns_to_kill_more_than_one_that_is_untrained():
    settings = SMALL | {"envs": 8, "cycle": 16, "final_games": 16}
    before, after = (
        train(config="doom-best", steps=steps, **settings).summary["evaluation"]["kills"]
        for steps in (1, 40_000)
    )
    assert after["low"] > before["high"]


def test_runs_report_kills_record_and_make_the_studys_report():
    run = train(out="study/a", steps=600, **SMALL)
    kills = run.summary["evaluation"]["kills"]["mean"]
    assert 0 <= evaluate("study/a", games=1)["kills"]["mean"] <= 26
    Path("study/report.md").write_text("mine")
    assert f"| {kills:.1f} (" in write_report(Path("study"))
    assert Path("study/report.md").read_text() == "mine"
    train(out="study/b", steps=400, seed=1, **SMALL)
    report = write_report(Path("study"))
    assert "| a2c steps=400 " in report
    assert "| a2c steps=600 " in report
    watch("study/a", out="doom.gif", seconds=1)
    assert Image.open("doom.gif").n_frames > 10
    assert {path.name for path in Path().iterdir()} == {"study", "doom.gif"}
    with pytest.raises(UsageError, match="a setting of Doom"):
        resolve({"doom.frames": 2})


def test_a_dead_engine_is_named_and_the_others_are_stopped(make_trainer):
    trainer = make_trainer(env="doom", envs=2)
    (worker,) = trainer.env._workers
    engines = psutil.Process(worker.process.pid).children()
    engines[0].kill()
    with pytest.raises(RunError, match="Doom engine's process died"):
        trainer.cycle()
    trainer.close()
    assert not still_running(engines)


def still_running(processes):
    _, alive = psutil.wait_procs(processes, timeout=0)
    for _ in range(100):
        alive = [p for p in alive if p.is_running() and p.status() != psutil.STATUS_ZOMBIE]
        time.sleep(0.1 * bool(alive))
    return alive


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_nothing_is_left_behind(stop):
    Path("scratch").mkdir()
    command = [
        sys.executable,
        "-m",
        "runners",
        "train",
        "--env",
        "doom",
        "--envs",
        "2",
        "--out",
        "run",
    ]
    scratch = os.environ | {"TMPDIR": str(Path("scratch").absolute())}
    process = subprocess.Popen(
        [*command, "--set", "log_every=16"], env=scratch, start_new_session=True
    )
    while not Path("run/metrics.csv").exists():
        assert process.poll() is None
        time.sleep(0.1)
    family = psutil.Process(process.pid).children(recursive=True)
    os.killpg(process.pid, stop)  # as a terminal sends Ctrl-C
    assert process.wait(30) == (130 if stop == signal.SIGINT else -stop)
    assert len(family) >= 3
    assert not still_running(family)
    assert {path.name for path in Path().iterdir()} == {"run", "scratch"}
    assert not list(Path("scratch").glob("tmp*"))
    assert Path("run/checkpoint.pt").exists() == (stop == signal.SIGINT)


def test_the_posts_findings_are_read_off_the_curves():
    def runs(kills, seeds=3):
        columns = {"episode/count": np.full(len(kills), 100.0), "step": np.arange(len(kills))}
        return [
            Record(Path(), {}, columns | {"episode/kills": np.array(kills) * (1 + seed / 100)})
            for seed in range(seeds)
        ]

    steady, swinging = runs([1, 8, 9, 10, 11]), runs([1, 2, 13, 3, 12])
    posts = {"ddqn": steady, "a2c": swinging, "reinforce": runs([1, 2, 3, 4, 4])}
    swapped = posts | {"ddqn": swinging, "a2c": steady}
    lone = {algo: group[:1] for algo, group in posts.items()}
    for test in list(_FINDINGS.values())[:3]:
        holds = [tables.verdict("", *test(each))["Holds"] for each in (posts, swapped, lone)]
        assert holds == ["yes", "**no**", "undecided"]


def test_a_tenth_of_a_kill_on_one_seed_is_no_finding():
    groups = {}
    for algo, kills in (("a2c", [18.6, 19.9, 19.8]), ("a2c-lstm", [19.5])):
        for seed, mean in enumerate(kills):
            (folder := RunFolder(f"{algo}{seed}")).path.mkdir()
            folder.write_summary({"evaluation": {"kills": {"mean": mean}}})
            groups.setdefault(algo, []).append(Record(folder.path, {}, {}))
    verdict = tables.verdict("", *_FINDINGS["a2c-lstm improves on a2c"](groups))
    assert (verdict["Holds"], verdict["Evidence"]) == ("undecided", "19.5 against 19.4 kills")
