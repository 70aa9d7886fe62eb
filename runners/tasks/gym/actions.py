"""From the learner's actions to an env's own."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces

from runners.errors import UsageError

_MOST_CHOICES = 10**6


@dataclass(frozen=True)
class Actions:
    """Its fields are plain, so that a checkpoint can hold them."""

    kind: Any  # an `algos.contracts.ActionKind`
    shape: tuple[int, ...]
    dtype: str
    low: tuple[float, ...]
    high: tuple[float, ...]

    @classmethod
    def of(cls, space: Any) -> "Actions":
        kind, low = "multi-discrete", getattr(space, "start", 0)
        if isinstance(space, spaces.Discrete):
            kind, high = "discrete", low + space.n - 1
        elif isinstance(space, spaces.MultiDiscrete):
            high = low + space.nvec.astype(np.int64) - 1
        elif isinstance(space, spaces.MultiBinary):
            low, high = np.zeros(space.shape, int), np.ones(space.shape, int)
        elif isinstance(space, spaces.Box):
            low, high = space.low, space.high
            if space.dtype.kind == "f":
                kind = "continuous" if _are_finite(low, high).all() else "unbounded"
        else:
            raise UsageError(
                f"actions of {space} do not work; use Discrete, MultiDiscrete, MultiBinary or Box"
            )
        bounds = (tuple(np.ravel(each).tolist()) for each in (low, high))
        actions = cls(kind, tuple(map(int, space.shape)), space.dtype.name, *bounds)
        if actions.size > _MOST_CHOICES:
            raise UsageError(f"{space} has more than {_MOST_CHOICES:,} choices")
        return actions

    @property
    def is_discrete(self) -> bool:
        return self.kind in ("discrete", "multi-discrete")

    @cached_property
    def choices(self) -> tuple[int, ...]:
        pairs = zip(self.low, self.high, strict=True) if self.is_discrete else ()
        return tuple(int(high) - int(low) + 1 for low, high in pairs)

    @property
    def size(self) -> int:
        return sum(self.choices) or len(self.low)

    def own(self, chosen: np.ndarray) -> np.ndarray:
        """A new array. Continuous values from -1 to 1 span their bounds, and are clipped there."""
        offset, gain = self._line
        values = chosen.reshape(len(chosen), -1) * gain + offset
        if not self.is_discrete:
            values = values.clip(self.low, self.high)
        return values.astype(self.dtype).reshape(len(chosen), *self.shape)

    @cached_property
    def _line(self) -> tuple[Any, Any]:
        low, high = np.array(self.low), np.array(self.high)
        if self.is_discrete:
            return low.astype(np.int64), 1
        finite = _are_finite(low, high)
        low, high = np.where(finite, low, -1), np.where(finite, high, 1)
        return (low + high) / 2, (high - low) / 2

    def idle(self, count: int, legal: np.ndarray | None) -> np.ndarray:
        """As the learner would give them, and legal."""
        if legal is None:
            shape = (count,) if self.kind == "discrete" else (count, len(self.low))
            return np.zeros(shape, np.int64 if self.is_discrete else np.float32)
        parts = np.split(legal, np.cumsum(self.choices)[:-1], axis=1)
        firsts = np.stack([part.argmax(axis=1) for part in parts], axis=1)
        return firsts[:, 0] if self.kind == "discrete" else firsts


def _are_finite(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    return np.maximum(np.abs(low), np.abs(high)).astype(np.float64) < 1e30
