"""Each interface that users call, at small and large sizes.

    python benchmarks/interfaces.py [--device cuda] [PART ...]

The parts are game, gymnasium, drawing, training, evaluation, watching, checkpoints, scaling and
start.
"""

import argparse
import itertools
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from timing import config_for, heading, print_machine, rate, row, spread

# isort: split
import gymnasium as gym
import numpy as np
import psutil
import torch

from algos.registry import suited_to
from runners import evaluate, hardware, train, watch
from runners.config.resolve import resolve
from runners.runs.folder import RunFolder
from runners.tasks.spacewar.env import SpacewarEnv
from runners.training.trainer import Trainer

ROUNDS, SECONDS = 3, 0.3
UNEVALUATED = {"eval_games": 0, "final_games": 0}


def rates(work: Callable[[], object], units: int, seconds: float = SECONDS) -> list[float]:
    work()
    return [rate(work, units, seconds) for _ in range(ROUNDS)]


def seconds_of(work: Callable[[], object], rounds: int = ROUNDS) -> str:
    def once() -> float:
        began = time.perf_counter()
        work()
        return time.perf_counter() - began

    return spread([once() for _ in range(rounds)], ".2f")


def open_game(device: str, games: int, **settings: Any) -> SpacewarEnv:
    env = SpacewarEnv(resolve(settings), games, hardware.choose_device(device))
    env.reset((0,))
    return env


def game(device: str) -> None:
    """One tick a step, with four heuristics, random actions and the 51-value vector."""
    threads = (1, 2) if device == "cpu" else (1,)
    heading("Games", *(f"Steps/s, threads={count}" for count in threads))
    for games in (1, 64, 4096, 65_536, *([] if device == "cpu" else [2**20])):
        row(f"{games:,}", *(spread(game_rates(device, games, count)) for count in threads))
    hardware.use_threads(0)


def game_rates(device: str, games: int, threads: int) -> list[float]:
    hardware.use_threads(threads)
    with closing(open_game(device, games, obs="vector", repeat=1)) as env:
        native, draws = env.game, np.random.default_rng(0).integers(12, size=(29, games))
        actions = itertools.cycle(draws)
        for _ in range(max(min(200, 2**21 // games), 30)):
            native.step({0: next(actions)})
        if device == "cpu":
            return rates(lambda: native.step({0: next(actions)}), games)
        on_card, table = itertools.cycle(torch.tensor(draws, device=device)), native.world.actions
        table = torch.as_tensor(table)[0]
        return rates(lambda: (table.copy_(next(on_card)), native.advance()), games)


def gymnasium(_: str) -> None:
    """Through `gymnasium.make` and `make_vec`, with random actions and three ticks a step."""
    heading("Env", "Envs", "Steps/s")
    spacewar = "spacewar:Spacewar-v0"
    for envs in (None, 16, 1024):
        for name, options in [("CartPole-v1", {}), (spacewar, {}), (spacewar, {"obs": "pixels"})]:
            env = gym.make_vec(name, envs, **options) if envs else gym.make(name, **options)
            with closing(env):
                label = f"{name.partition(':')[2] or name} {options.get('obs', '')}"
                row(label.strip(), envs or "single", spread(gymnasium_rates(env, envs)))


def gymnasium_rates(env: Any, envs: int | None) -> list[float]:
    env.reset(seed=0)
    draws = [env.action_space.sample() for _ in range(101)]

    def play() -> None:
        for action in draws:
            _, _, terminated, truncated, _ = env.step(action)
            if envs is None and (terminated or truncated):
                env.reset()

    return rates(play, len(draws) * (envs or 1))


def drawing(device: str) -> None:
    """From the game's state to stacked frames, 10 s into games in which the player drifts."""
    heading("Frames", "View", "OpenGL, frames/s", "Kernel, frames/s")
    usual = 256 if device == "cpu" else 4096
    for games, view in [
        *((games, {}) for games in (1, 64, usual, 16 * usual)),
        *((usual, view) for view in ({"size": 128}, {"colour": "rgb"}, {"camera": "arena"})),
    ]:
        cells = [frame_rates(device, games, renderer=name, **view) for name in ("gl", "kernel")]
        row(f"{games:,}", ", ".join(f"{k} {v}" for k, v in view.items()) or "default", *cells)


def frame_rates(device: str, games: int, **settings: Any) -> str:
    try:
        env = open_game(device, games, repeat=100, **settings)
    except ValueError as error:  # no OpenGL here
        return str(error)
    with closing(env):
        env.game.advance()
        return spread(rates(env.game.screens[0].refresh, games))


def open_trainer(device: str, **settings: Any) -> Trainer:
    trainer = Trainer(config_for(device, **settings))
    for _ in range(max(5, 40 // trainer.config.learner.cycle)):
        trainer.cycle()
    return trainer


def training(device: str) -> None:
    """Early in a run. The network's share is all that is neither the game nor drawing."""
    heading("Algorithm", "Vectors, decisions/s", "Pixels, decisions/s", "Network's share of pixels")
    for algo in suited_to("discrete"):
        cells = []
        for obs in ("vector", "pixels"):
            with closing(open_trainer(device, algo=algo, obs=obs)) as trainer:
                trainer.collector.env_seconds, began = 0, time.perf_counter()
                cells.append(spread(rates(trainer.cycle, trainer.cycle_steps, 2 * SECONDS)))
                share = 1 - trainer.collector.env_seconds / (time.perf_counter() - began)
        row(f"`{algo}`", *cells, f"{share:.0%}" if device == "cpu" else "")


def evaluation(device: str) -> None:
    """Of an untrained A2C, whose games go on until its opponents are dead too."""
    heading("Observation", "Games", "Seconds")
    for obs, games in itertools.product(("vector", "pixels"), (10, 1000)):
        with tempfile.TemporaryDirectory() as folder:
            train(obs=obs, steps=1, device=device, out=folder, quiet=True, **UNEVALUATED)
            call = {"games": games, "device": device}
            row(obs, f"{games:,}", seconds_of(lambda: evaluate(folder, **call), 1))  # noqa: B023


def watching(device: str) -> None:
    """With the shipped policies, whose games mostly last the whole 300 s."""
    heading("Task", "Seconds")
    evaluate("ace-vector", games=1, device=device)
    row(
        "Evaluate `ace-vector` on 1,000 games",
        seconds_of(lambda: evaluate("ace-vector", device=device)),
    )
    for kind in ("mp4", "gif"):
        row(f"Record 10 s of `ace-pixels` as {kind.upper()}", seconds_of(partial(record, kind)))


def record(kind: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        watch("ace-pixels", out=Path(folder, f"game.{kind}"), seconds=10)
    hardware.use_threads(0)


def checkpoints(device: str) -> None:
    heading("Run", "Megabytes", "Seconds to save", "Seconds to load")
    for algo, obs in (("a2c", "vector"), ("a2c", "pixels"), ("ddqn", "pixels")):
        row(f"`{algo}` on {obs}", *checkpoint_costs(open_trainer(device, algo=algo, obs=obs)))


def checkpoint_costs(trainer: Trainer) -> list[str]:
    with closing(trainer), tempfile.TemporaryDirectory() as scratch:
        folder = RunFolder(scratch)
        saving = seconds_of(lambda: folder.write_checkpoint(trainer.state_dict()))
        loading = seconds_of(lambda: trainer.load_state_dict(folder.read_checkpoint()))
        return [f"{folder.checkpoint_file.stat().st_size / 1e6:,.0f}", saving, loading]


def scaling(device: str) -> None:
    """The usual envs, batch and replay, and ten times those. Each is a process of its own."""
    heading("Run", "Scale", "Decisions/s", "GB on the host")
    for algo, obs, scale in itertools.product(("a2c", "ddqn"), ("vector", "pixels"), (1, 10)):
        usual: Any = resolve({"algo": algo, "obs": obs})
        sizes = usual.learner.model_dump(include={"batch_size", "replay_size"})
        settings = {key: value * scale for key, value in (sizes | {"envs": usual.envs}).items()}
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            costs = process.submit(speed_and_memory, device, algo=algo, obs=obs, **settings)
            row(f"`{algo}` on {obs}", scale, *costs.result())


def speed_and_memory(device: str, **settings: Any) -> tuple[str, str]:
    with closing(open_trainer(device, **settings)) as trainer:
        speed = spread(rates(trainer.cycle, trainer.cycle_steps))
        return speed, f"{psutil.Process().memory_info().rss / 1e9:.2f}"


def command(folder: str, *flags: str, **environment: str) -> None:
    """Run `spacewar-train` with no evaluation."""
    program = Path(sys.executable).with_name("spacewar-train")
    arguments = [program, *flags, "--set", "eval_games=0", "final_games=0"]
    variables = os.environ | environment
    subprocess.run(arguments, cwd=folder, env=variables, check=True, capture_output=True)


def start(device: str) -> None:
    heading("Command", "Seconds")
    flags = ("--steps", "1", "--device", device)
    with tempfile.TemporaryDirectory() as folder:
        row("`--help`", seconds_of(lambda: command(folder, "--help")))
        for label, rounds in (("cold", 1), ("warm", ROUNDS)):
            seconds = seconds_of(lambda: command(folder, *flags, NUMBA_CACHE_DIR=folder), rounds)
            row(f"Start, one cycle from pixels, save and exit; {label} cache", seconds)


PARTS = {
    part.__name__: part
    for part in (
        game,
        gymnasium,
        drawing,
        training,
        evaluation,
        watching,
        checkpoints,
        scaling,
        start,
    )
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    asked = parser.parse_args()
    hardware.use_threads(0)
    print_machine(asked.device)
    for name in asked.parts:
        PARTS[name](asked.device)
