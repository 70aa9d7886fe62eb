"""Numba kernels that run the built-in backbones on a CPU. Tests hold each to its torch layers."""
