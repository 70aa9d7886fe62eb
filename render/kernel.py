"""Write a kernel once, as `kernel(index, batch)`, and run it on any `Device`.

`batch` is a flat named tuple of arrays. Kernel code stays in float32: Numba turns a bare float
literal, or a float32 times an int, into float64, hence `F(0.5)` everywhere.
"""

from collections.abc import Callable
from functools import cache, partial
from types import FunctionType
from typing import Any, Protocol, TypeAlias, TypeVar, cast

import numba
import numpy as np
from numba import prange

from render.caching import cached

Array: TypeAlias = Any  # a NumPy array, or its twin in GPU memory
Record: TypeAlias = Any  # one element of a structured array; its fields are attributes
Kernel: TypeAlias = Callable[[int, Any], None]
Launch: TypeAlias = Callable[[], None]
Function = TypeVar("Function", bound=Callable[..., Any])

F: Any = np.float32
GPU_LANES = 32  # a warp

# Neither flag reorders or fuses arithmetic, so serial and threaded runs round alike. They let
# the compiler drop the multiplications by zero in `complex * float`.
_JIT_OPTIONS: dict[str, Any] = {"fastmath": {"nnan", "nsz"}, "error_model": "numpy"}
_FEWEST_WORTH_THREADING = 16


def device_function(function: Function) -> Function:
    """Compile for kernels alone to call. It may not allocate, which spares reference counting."""
    options = {
        "_nrt": False,
        "forceinline": True,
        "no_cfunc_wrapper": True,
        "no_cpython_wrapper": not numba.config.ENABLE_CUDASIM,  # the simulator calls from Python
    }
    return cast(Function, numba.njit(**options, **_JIT_OPTIONS)(function))


class Device(Protocol):
    """Where arrays live and kernels run."""

    is_gpu: bool
    lanes: int  # how many threads should share the pixels of one frame

    def put(self, host: np.ndarray) -> Array:
        """Move an array to this device. The caller gives up `host`."""

    def get(self, array: Array) -> np.ndarray:
        """Return a copy on the host."""

    def assign(self, array: Array, host: np.ndarray) -> None:
        """Overwrite `array` in place."""

    def bind(self, kernel: Kernel, count: int, batch: tuple[Array, ...]) -> Launch:
        """What calls `kernel(index, batch)` for each index below `count`, in any order."""


class Cpu:
    """Runs kernels on Numba's threads, or serially where the batch is small."""

    is_gpu = False
    lanes = 1

    def put(self, host: np.ndarray) -> Array:
        return host

    def get(self, array: Array) -> np.ndarray:
        # By way of bytes, since NumPy's own copy leaves the padding in records uninitialised.
        return np.frombuffer(bytearray(array.tobytes()), array.dtype).reshape(array.shape)

    def assign(self, array: Array, host: np.ndarray) -> None:
        array[...] = host

    def bind(self, kernel: Kernel, count: int, batch: tuple[Array, ...]) -> Launch:
        # Finding the batch's types at each call would cost more than a step of one game.
        compiled = _cpu_launcher(kernel).compile((numba.int64, numba.typeof(batch)))
        return partial(compiled, count, batch)


def _launch_on_cpu(count: int, batch: tuple[Array, ...]) -> None:
    if count < _FEWEST_WORTH_THREADING:
        for index in range(count):
            KERNEL(index, batch)
    else:
        for index in prange(count):
            KERNEL(np.int64(index), batch)


KERNEL: Any = None  # each copy that `specialise` makes of a launcher has its own


@cache
def _cpu_launcher(kernel: Kernel) -> Any:
    return specialise(_launch_on_cpu, kernel, numba.njit(parallel=True, **_JIT_OPTIONS))


def specialise(launcher: Callable[..., None], kernel: Any, jit: Callable[..., Any]) -> Any:
    """Compile a copy of `launcher` whose global `KERNEL` is `kernel`, cached on disk.

    Numba's cache never hits when a kernel is an argument or in a closure, and it misses edits
    to callees. A global, and a name that holds a hash of the sources, avoid both.
    """
    function = FunctionType(launcher.__code__, {**launcher.__globals__, "KERNEL": kernel})
    source = kernel.py_func
    function.__qualname__ = f"{launcher.__name__}_{source.__name__}"
    if source.__closure__ is not None:  # it holds user code, which no hash covers
        return jit(function)
    return cached(jit(function), source.__code__.co_filename, __file__)
