from contextlib import ExitStack, closing
from importlib.util import find_spec

import pytest
import torch

from runners.config.resolve import resolve
from runners.training.trainer import Trainer


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not (
        torch.cuda.is_available() and find_spec("numba_cuda")
    ):
        pytest.skip("needs an NVIDIA GPU and the cuda extra")


@pytest.fixture(autouse=True)
def _seeded_and_in_a_scratch_folder(tmp_path, tmp_path_factory, monkeypatch):
    torch.manual_seed(0)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "2")  # pytest's two processes share the cores


@pytest.fixture
def make_trainer():
    with ExitStack() as stack:

        def make(**settings):
            config = resolve({"device": "cpu", "threads": 1} | settings)
            return stack.enter_context(closing(Trainer(config)))

        yield make
