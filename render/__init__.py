"""Batches of shapes in, uint8 frames out. Knows no game."""

import os

# Idle OpenMP threads (torch's and Numba's) spin for milliseconds by default, on the very cores
# that a software OpenGL driver needs next. This is read once, when OpenMP loads.
os.environ.setdefault("GOMP_SPINCOUNT", "10000")
os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")  # its greeting would spoil `--json`
