"""From an env's own observations to the images and vectors of `algos.Observation`."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np
from gymnasium import Space, spaces

from runners.errors import RunError, UsageError, choose

Keys: TypeAlias = tuple[str | int, ...]
LAYOUTS = ("auto", "flat", "chw", "hwc", "bytes")
_OUT_OF_RANGE = 1e30  # as the normaliser takes it
_LARGE = 1e4  # from here on, float32 loses differences of a thousandth
_MOST_COLOURS, _LEAST_SIDE, _LEAST_PICTURE = 4, 3, 16


@dataclass(frozen=True)
class Part:
    """One leaf of a space. Its fields are plain, so that a checkpoint can hold them."""

    keys: Keys
    kind: Literal["vector", "one-hot", "image", "one-hot image"]
    given: tuple[int, ...]  # the env's shape
    shape: tuple[int, ...]  # the learner's
    dtype: str  # the learner's
    low: tuple[float, ...] = ()  # of each channel, or of each one-hot value
    high: tuple[float, ...] = ()
    channels_last: bool = False
    note: str = ""

    @cached_property
    def name(self) -> str:
        return "/".join(map(str, self.keys)) or ("pixels" if len(self.shape) == 3 else "vector")

    def pick(self, observation: Any) -> Any:
        try:
            for key in self.keys:
                observation = observation[key]
        except (LookupError, TypeError):
            raise RunError(f"the observation lacks its part {self.name}") from None
        return observation

    def read(self, values: Any, count: int, allows_infinity: bool = True) -> np.ndarray:
        """A new array, from a batch of this part."""
        try:
            batch = np.asarray(values)
        except ValueError:  # ragged
            batch = np.empty(0)
        if batch.shape != (count, *self.given) or batch.dtype.kind not in "biuf":
            sizes = {np.size(each) for each in values} if np.iterable(values) else {}
            if (
                len(self.given) > 1
                or sizes != {math.prod(self.given)}
                or batch.dtype.kind not in "biuf"
            ):
                raise RunError(
                    f"the observation {self.name} must be numbers of shape {self.given}, "
                    f"not {batch.dtype} {batch.shape[1:]}"
                )
        if self.kind == "vector":
            return self._finite(batch.reshape(count, -1), allows_infinity)
        if self.kind == "image":
            return self._image(_as_planes(batch, self.channels_last), allows_infinity)
        low, high = self._bounds
        places = self._within_bounds(batch.reshape(count, -1)).astype(np.int64) - low
        if self.kind == "one-hot image":
            planes = np.arange(self.shape[0])[:, None] == places[:, None]
            return planes.reshape(count, *self.shape) * np.uint8(255)
        sizes = high - low + 1
        encoded = np.zeros((count, *self.shape), np.float32)
        encoded[np.arange(count)[:, None], places + np.cumsum(sizes) - sizes] = 1
        return encoded

    @cached_property
    def _bounds(self) -> np.ndarray:
        bounds = np.array([self.low, self.high], np.float64 if self._is_float_image else np.int64)
        return bounds[..., None, None] if self.kind == "image" else bounds

    @property
    def _is_float_image(self) -> bool:
        return self.kind == "image" and self.dtype == "float32"

    def _image(self, planes: np.ndarray, allows_infinity: bool) -> np.ndarray:
        low, high = self._bounds
        if self._is_float_image:
            scaled = (planes - low) * (255 / np.maximum(high - low, 1e-30))
            return self._finite(scaled, allows_infinity)
        if planes.dtype == np.bool_:
            return np.multiply(planes, np.uint8(255), order="C")
        if planes.dtype == np.uint8 and not low.any() and high.min() == 255:
            return planes.copy()
        gain = 255 // np.maximum(high - low, 1)
        return ((self._within_bounds(planes) - low) * gain).astype(np.uint8, order="C")

    def _within_bounds(self, batch: np.ndarray) -> np.ndarray:
        inside = (batch >= self._bounds[0]) & (batch <= self._bounds[1])
        if not inside.all():
            raise RunError(
                f"the observation {self.name} has {batch[~inside][0]}, outside its space"
            )
        return batch

    def _finite(self, batch: np.ndarray, allows_infinity: bool) -> np.ndarray:
        if batch.dtype.kind == "f" and not float(np.abs(batch).max(initial=0)) < _OUT_OF_RANGE:
            if np.isnan(batch).any():
                raise RunError(f"NaN in the observation {self.name}")
            if not allows_infinity:
                raise RunError(f"infinity in the observation {self.name}; set normalise=true")
            batch = batch.astype(np.float64).clip(-_OUT_OF_RANGE, _OUT_OF_RANGE)
        return batch.astype(self.dtype, order="C")


def leaves(space: Space[Any], keys: Keys = ()) -> Iterator[tuple[Keys, Any]]:
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        yield keys, space
        return
    for key, child in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
        yield from leaves(child, (*keys, key))


def is_text(space: Space[Any]) -> bool:
    return space.dtype is not None and space.dtype.kind in "US"


def parts_of(space: Space[Any], example: Any, layouts: Sequence[str]) -> list[Part]:
    """Each of `layouts` is one of `LAYOUTS`, for every part; or `PART:` and one, for that part."""
    found = {keys: leaf for keys, leaf in leaves(space) if not is_text(leaf)}
    if not found:
        raise UsageError("the observation has only text, which no built-in network reads")
    names = {"/".join(map(str, keys)): keys for keys in found}
    chosen = dict.fromkeys(found, "auto")
    for name, _, layout in (each.rpartition(":") for each in layouts):
        for keys in [names[choose("part in layout:", name, names)]] if name else found:
            chosen[keys] = choose("layout", layout, LAYOUTS)
    return [_part(keys, leaf, chosen[keys], example) for keys, leaf in found.items()]


def _part(keys: Keys, space: Any, layout: str, example: Any) -> Part:
    given = tuple(map(int, space.shape or ()))
    if keys[-1:] == ("action_mask",):
        layout = "flat" if layout == "auto" else layout
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        sizes = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)
        low = np.ravel(space.start)
        bounds = tuple(low.tolist()), tuple((low + sizes - 1).tolist())
        if len(given) == 2 and min(given) >= _LEAST_SIDE and layout not in ("flat", "bytes"):
            return Part(keys, "one-hot image", given, (int(sizes.max()), *given), "uint8", *bounds)
        return Part(keys, "one-hot", given, (int(sizes.sum()),), "float32", *bounds)
    if isinstance(space, spaces.MultiBinary):
        space = spaces.Box(0, 1, given, np.int8)
    if not isinstance(space, spaces.Box):
        raise UsageError(
            f"observations of {space} do not work; "
            "use Box, Discrete, MultiDiscrete, MultiBinary, or a Dict or Tuple of them"
        )
    if image := _as_image(keys, space, layout):
        return image
    vector = Part(keys, "vector", given, (math.prod(given),), "float64")
    sizes = np.abs(vector.read([vector.pick(example)], 1))
    is_large = ((sizes > _LARGE) & (sizes < _OUT_OF_RANGE)).any()
    keeps_digits = is_large and space.dtype.itemsize == 8 and layout != "bytes"
    return vector if keeps_digits else Part(keys, "vector", given, vector.shape, "float32")


def _as_image(keys: Keys, space: Any, layout: str) -> Part | None:
    given = tuple(map(int, space.shape))
    if layout == "bytes" and (space.dtype != np.uint8 or len(given) == 4):
        return None
    if layout == "flat" or len(given) not in (2, 3, 4):
        return None
    last, note = _has_channels_last(given[-3:], layout)
    bounds = _as_planes(np.array([space.low, space.high], np.float64), last)
    shape, low, high = bounds.shape[1:], bounds[0].min(axis=(1, 2)), bounds[1].max(axis=(1, 2))
    is_bounded, is_whole = (high - low).max() < _OUT_OF_RANGE, space.dtype.kind != "f"
    # A matrix of real numbers is more often a table, such as of things by their features.
    is_even = is_bounded and np.ptp(bounds, axis=(2, 3)).max() == 0
    is_table = len(given) == 2 and not (is_whole or is_even or min(given) >= _LEAST_PICTURE)
    if layout == "auto" and (is_table or min(shape[1:]) < _LEAST_SIDE):
        return None
    if layout == "bytes" or not is_bounded:
        low, high = np.zeros_like(low), np.full_like(high, 255 if layout == "bytes" else 1)
    dtype = "uint8" if is_whole and is_bounded and (high - low).max() <= 255 else "float32"
    limits = tuple(low.tolist()), tuple(high.tolist())
    return Part(keys, "image", given, shape, dtype, *limits, last, note)


def _has_channels_last(shape: tuple[int, ...], layout: str) -> tuple[bool, str]:
    """And what to tell the user, if it is a guess."""
    if len(shape) == 2 or layout in ("chw", "hwc"):
        return layout == "hwc" and len(shape) > 2, ""
    first, middle, last = shape
    if layout == "auto" and first != last and middle in (first, last):  # images are often square
        return first == middle, ""
    is_last, is_plain = last <= first, min(first, last) <= _MOST_COLOURS < max(first, last)
    other = "chw" if is_last else "hwc"
    return is_last, "" if is_plain else f"a guess; for the other order, set layout={other}"


def _as_planes(batch: np.ndarray, channels_last: bool) -> np.ndarray:
    """[batch, channels, height, width]. A stack of frames goes along the channels."""
    planes = np.moveaxis(batch, -1, -3) if channels_last else batch
    return planes.reshape(len(batch), -1, *planes.shape[-2:])


def described(part: Part) -> str:
    size = " x ".join(map(str, part.shape))
    if part.kind != "image":
        return f"{part.kind} of {size}" + (", kept as float64" * (part.dtype == "float64"))
    order = f", channels {'last' if part.channels_last else 'first'}" * (len(part.given) > 2)
    note = f" ({part.note})" * bool(part.note)
    return (
        f"image of {size} from {part.given}{order}{note}, {min(part.low):g} to {max(part.high):g}"
    )
