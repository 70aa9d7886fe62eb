"""Gymnasium's observation spaces, as the images and vectors of `algos.Observation`."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from runners.errors import UsageError

Converter = Callable[[np.ndarray], np.ndarray]  # from a batch to a new array in our layout
Parts = dict[tuple[str | int, ...], tuple[tuple[int, ...], Converter]]


def parts_of(space: gym.Space[Any], path: tuple[str | int, ...] = ()) -> Parts:
    """The shape and converter of each leaf of a space, by the keys that lead to it."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        children: Any = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
        return {k: v for key, child in children for k, v in parts_of(child, (*path, key)).items()}
    if isinstance(space, spaces.Discrete):
        return {path: _one_hot(np.array([space.n]), np.array([space.start]))}
    if isinstance(space, spaces.MultiDiscrete):
        return {path: _one_hot(space.nvec.ravel(), space.start.ravel())}
    if isinstance(space, spaces.Box) and space.dtype == np.uint8 and len(space.shape) in (2, 3):
        return {path: _image(space.shape)}
    if isinstance(space, spaces.Box | spaces.MultiBinary):
        size = int(np.prod(space.shape))
        return {path: ((size,), lambda batch: np.array(batch, np.float32).reshape(-1, size))}
    raise UsageError(
        f"observations of {space} do not work; "
        "use Box, Discrete, MultiDiscrete, MultiBinary, or a Dict or Tuple of them"
    )


def names_of(parts: Parts) -> dict[tuple[str | int, ...], str]:
    return {
        path: "/".join(map(str, path)) or ("pixels" if len(shape) == 3 else "vector")
        for path, (shape, _) in parts.items()
    }


def _one_hot(sizes: np.ndarray, starts: np.ndarray) -> tuple[tuple[int, ...], Converter]:
    offsets, total = np.cumsum(sizes) - sizes - starts, int(sizes.sum())

    def convert(batch: np.ndarray) -> np.ndarray:
        encoded = np.zeros((len(batch), total), np.float32)
        np.put_along_axis(encoded, batch.reshape(len(batch), -1) + offsets, 1, axis=1)
        return encoded

    return (total,), convert


def _image(shape: tuple[int, ...]) -> tuple[tuple[int, ...], Converter]:
    """The channels are whichever of the first and last axes is shorter."""
    shape = (1, *shape) if len(shape) == 2 else shape
    order = (0, 1, 2) if shape[0] < shape[2] else (2, 0, 1)
    axes = (0, *(axis + 1 for axis in order))
    return (
        tuple(shape[axis] for axis in order),
        lambda batch: batch.reshape(-1, *shape).transpose(axes).copy(),
    )
