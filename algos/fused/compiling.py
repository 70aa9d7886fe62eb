"""How this folder's functions are compiled, and how threads divide a batch."""

from typing import Any

import numba
import numpy as np
import torch

from render.caching import cached

_FEWEST_ROWS_FOR_A_THREAD = 8
_INNER: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}

allocating: Any = numba.njit(no_cpython_wrapper=True, **_INNER)
helper: Any = numba.njit(no_cpython_wrapper=True, _nrt=False, **_INNER)  # counts no references


def threaded(function: Any) -> Any:
    """Compile a `prange` loop."""
    return cached(numba.njit(function, parallel=True, **_INNER), __file__)


@helper
def share(rows: int, parts: int, part: int) -> tuple[int, int]:
    """Where one thread's rows start and stop."""
    return rows * part // parts, rows * (part + 1) // parts


@allocating
def blank(rows: int, width: int) -> np.ndarray:
    """Zeros that begin at a cache line. A vector across two lines takes twice as long to load."""
    values = np.zeros(rows * width + 16, np.float32)
    start = -np.int64(values.ctypes.data) % 64 // 4
    return values[start : start + rows * width].reshape(rows, width)


def laid_out(array: np.ndarray) -> np.ndarray:
    """Contiguous, and aligned likewise."""
    return torch.from_numpy(array).contiguous().numpy()


def parts_for(rows: int) -> int:
    return max(min(torch.get_num_threads(), rows // _FEWEST_ROWS_FOR_A_THREAD), 1)


def zeros(*shape: int) -> np.ndarray:
    return torch.zeros(shape, dtype=torch.float32, device="cpu").numpy()  # aligned, unlike NumPy's


def summed(parts: np.ndarray) -> np.ndarray:
    total, *others = torch.from_numpy(parts)
    for other in others:
        total += other
    return total.numpy()
