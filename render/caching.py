"""Numba's cache on disk, made to notice edits to callees, and another CPU."""

import contextlib
import hashlib
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm


def cached(compiled: Any, *files: str) -> Any:
    """Cache a jitted function, under a name that changes with any file beside these."""
    folders = sorted({Path(file).parent for file in files})
    compiled.py_func.__qualname__ += "_" + _digest(*folders)
    with contextlib.suppress(RuntimeError, AttributeError):  # read-only; the CUDA simulator
        compiled.enable_caching()
    return compiled


@cache
def _digest(*folders: Path) -> str:
    sources = [file.read_bytes() for folder in folders for file in sorted(folder.glob("*.py"))]
    # Unlike machines may share a home, and Numba lets their compiled files take the same name.
    cpu = llvm.get_host_cpu_name() + llvm.get_host_cpu_features().flatten()
    return hashlib.sha256(b"".join([*sources, cpu.encode()])).hexdigest()[:12]
