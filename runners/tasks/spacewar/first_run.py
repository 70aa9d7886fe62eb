"""What happens when Numba's cache is empty: a notice, and a second core for the compiling."""

import logging
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from numba.core import event

from runners import hardware
from runners.tasks.spacewar.settings import SpacewarConfig
from spacewar.kernels.scene import describe_plane
from spacewar.kernels.step import step_game

_CACHED_KERNELS = step_game, describe_plane  # a user's reward is compiled in every run
_COMPILE_THE_CNN = """
import runners, torch
from algos.parts.cnns import small_cnn
small_cnn((1, 16, 16))(torch.zeros(1, 1, 16, 16, dtype=torch.uint8)).sum().backward()
"""


class _OnFirstCompile(event.Listener):
    def __init__(self, config: SpacewarConfig, helpers: ExitStack) -> None:
        self._config, self._helpers, self._began = config, helpers, False

    def on_start(self, started: Any) -> None:
        name = started.data["dispatcher"].py_func.__qualname__
        if self._began or not any(kernel.__name__ in name for kernel in _CACHED_KERNELS):
            return
        self._began = True
        logging.getLogger(__name__).warning(
            "Compiling the kernels for this machine. It takes about half a minute, once."
        )
        config = self._config
        uses_cnn = config.obs != "vector" and config.backbone in ("auto", "cnn") and config.fused
        if uses_cnn and hardware.cpus() > 1 and not hardware.means_gpu(config.device):
            # Numba compiles on one thread. Should this process fail, ours does the work later.
            command = [sys.executable, "-P", "-c", _COMPILE_THE_CNN]
            self._helpers.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))

    def on_end(self, _: Any) -> None:
        pass


@contextmanager
def compiling_side_by_side(config: SpacewarConfig) -> Iterator[None]:
    """If the game must be compiled within this block, the CNN is in the cache by its end."""
    with (
        ExitStack() as helpers,
        event.install_listener("numba:compile", _OnFirstCompile(config, helpers)),
    ):
        yield
