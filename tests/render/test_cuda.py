"""The kernels compile for CUDA anywhere; the tests marked `gpu` run them."""

import re
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from render.raster import draw_columns
from render.shapes import Canvas
from spacewar.env import Spacewar
from spacewar.kernels import scene
from spacewar.kernels.state import HEURISTICS
from spacewar.kernels.step import step_game
from spacewar.kernels.streams import write_noise
from spacewar.rewards import reward_kernel
from spacewar.seats import Seat, View


def reward(events):
    return events.alive - events.damage


@pytest.mark.parametrize("name", ["step", "scene", "draw", "stack", "reward", "noise"])
def test_kernels_compile_to_ptx_without_float64(name, monkeypatch):
    pytest.importorskip("numba_cuda")
    from render.cuda import compile_to_ptx

    h100 = SimpleNamespace(compute_capability=(9, 0))
    monkeypatch.setattr("numba.cuda.dispatcher.get_current_device", lambda: h100)
    env = Spacewar(2, [Seat(obs="both"), *HEURISTICS], renderer="kernel")
    screen, step = env.screens[0], env.latest[0]
    kernel, batch = {
        "step": (step_game, env.world),
        "scene": (scene.describe_plane, screen._scene),
        "draw": (draw_columns, Canvas(*screen._scene[-3:])),
        "stack": (scene.push_columns, screen._stack),
        "noise": (write_noise, (env.world.games, env.noise())),
        "reward": (reward_kernel(reward), (env.world.events[:, 0], step.valid, step.reward)),
    }[name]
    records = [array.dtype for array in batch if array.dtype.names]
    assert all(record.isalignedstruct for record in records)  # or they are read byte by byte
    ptx = compile_to_ptx(kernel, batch)
    assert ".entry" in ptx
    assert re.findall(r"\S*\.f64\S*", ptx) == []


def observations(device=None, renderer="kernel", steps=5):
    seat = Seat(obs="both", view=View(size=84, colour="rgb", stack=3), reward=reward)
    rng = np.random.default_rng(0)
    with Spacewar(200, [seat, *HEURISTICS], renderer=renderer, device=device) as env:
        env.reset(1)
        for _ in range(steps):
            step = env.step({0: rng.integers(12, size=200)})[0]
        arrays = step.observation | {"reward": step.reward}
        return {key: env.device.get(array).astype(float) for key, array in arrays.items()}


def test_dividing_frames_among_a_warps_threads_changes_no_pixel():
    """The GPU's split of the work, run on the CPU."""
    from render.kernel import GPU_LANES, Cpu

    class Warps(Cpu):
        is_gpu, lanes = True, GPU_LANES

    assert np.array_equal(observations(Warps())["pixels"], observations()["pixels"])


SIMULATED = """
import numpy as np
from render.cuda import Cuda
from render.kernel import Cpu
from spacewar.env import Spacewar
from spacewar.kernels.state import HEURISTICS
from spacewar.rules import Rules
from spacewar.seats import Seat, View

class Simulated(Cuda):
    put, get, assign = Cpu.put, Cpu.get, Cpu.assign  # the simulator's arrays cannot be compiled for

    def __init__(self):
        self._stream = lambda: 0

def reward(events):
    return events.alive - events.speed

def played(device):
    seat = Seat(obs="both", view=View(size=16), reward=reward, repeat=20, blackout=0.5)
    rules = Rules(acceleration=(3, 9))
    with Spacewar(3, [seat, *HEURISTICS], rules, renderer="kernel", device=device) as env:
        env.reset(1)
        for action in (1, 7):
            env.step({0: np.full(3, action)})
        return env.snapshot()

on_cpu, simulated = played(Cpu()), played(Simulated())
assert all(on_cpu[name].any() for name in ("frames_0", "vectors", "reward"))
np.testing.assert_equal(simulated, on_cpu)
"""


def test_the_cuda_simulator_gives_the_cpus_results(monkeypatch):
    pytest.importorskip("numba_cuda")
    monkeypatch.setenv("NUMBA_ENABLE_CUDASIM", "1")
    subprocess.run([sys.executable, "-c", SIMULATED], check=True, timeout=200)


@pytest.mark.gpu
@pytest.mark.parametrize("renderer", ["kernel", "gl"])
def test_cuda_agrees_with_the_cpu(renderer):
    import torch

    from render.cuda import Cuda

    torch.cuda.init()
    on_gpu = observations(Cuda(0, lambda: torch.cuda.current_stream().cuda_stream), renderer)
    on_cpu = observations()
    # A GPU fuses multiplications with additions, so a rare threshold may fall the other way.
    for key, tolerance in {"vector": 1e-3, "pixels": 3, "reward": 0}.items():
        errors = abs(on_gpu[key] - on_cpu[key]).reshape(200, -1).max(axis=1)
        assert (errors <= tolerance).mean() >= 0.98
