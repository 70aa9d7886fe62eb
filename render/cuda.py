"""Runs kernels on an NVIDIA GPU. The only file that names the CUDA compiler."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numba import cuda

from render.kernel import GPU_LANES, Array, Kernel, Launch, specialise

_THREADS_PER_BLOCK = 64
KERNEL: Any = None  # see `specialise`


class Cuda:
    """A GPU, used on whichever stream `current_stream` names at the time of each call.

    Following the caller's stream orders our work with theirs and lets a CUDA graph capture it.
    """

    is_gpu = True
    lanes = GPU_LANES

    def __init__(self, index: int, current_stream: Callable[[], int]) -> None:
        cuda.select_device(index)
        cuda.config.CUDA_LOW_OCCUPANCY_WARNINGS = False
        cuda.config.CUDA_ARRAY_INTERFACE_SYNC = False
        self.index = index
        self.current_stream = current_stream

    def _stream(self) -> Any:
        return cuda.external_stream(self.current_stream())

    def put(self, host: np.ndarray) -> Array:
        return cuda.to_device(host)

    def get(self, array: Array) -> np.ndarray:
        self._stream().synchronize()
        host: np.ndarray = array.copy_to_host()
        return host

    def assign(self, array: Array, host: np.ndarray) -> None:
        self._stream().synchronize()
        array.copy_to_device(np.ascontiguousarray(host, array.dtype))
        cuda.synchronize()

    def bind(self, kernel: Kernel, count: int, batch: tuple[Array, ...]) -> Launch:
        launcher, blocks = _cuda_launcher(kernel), -(-count // _THREADS_PER_BLOCK)
        return lambda: launcher[blocks, _THREADS_PER_BLOCK, self._stream()](count, batch)


def _launch_on_cuda(count: int, batch: tuple[Array, ...]) -> None:
    index = cuda.grid(1)
    if index < count:
        KERNEL(index, batch)


@cache
def _cuda_launcher(kernel: Kernel) -> Any:
    return specialise(_launch_on_cuda, kernel, cuda.jit)


def compile_to_ptx(kernel: Kernel, batch: tuple[Array, ...]) -> str:
    """Compile for a batch of these types, as a check that needs no GPU."""
    from numba.cuda.typing.typeof import typeof  # which the simulator lacks

    launcher = _cuda_launcher(kernel).py_func
    ptx, _ = cuda.compile_ptx(launcher, (typeof(0), typeof(batch)), cc=(9, 0))
    return str(ptx)
