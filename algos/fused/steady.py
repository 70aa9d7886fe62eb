"""The kernel for `parts.steady`, which turns only the frames that need it."""

import numpy as np
from numba import prange
from numpy import ndarray, uint64

from algos.fused.compiling import allocating, helper, threaded

WHOLE = 1024  # what a blend's weights add up to


Tables = tuple[ndarray, ...]  # the probes, the disc, the corners and the weights


def steadied(frames: ndarray, width: int, tables: Tables) -> ndarray:
    """`frames` is [envs, frames, channels, pixels]."""
    out = np.empty_like(frames)
    _steady(frames, out, width, tables)
    return out


@threaded
def _steady(frames: ndarray, out: ndarray, width: int, tables: Tables) -> None:
    for env in prange(len(frames)):
        _steady_stack(frames[env], out[env], width, tables)


@allocating
def _steady_stack(frames: ndarray, out: ndarray, width: int, tables: Tables) -> None:
    probes, disc, corners, weights = tables
    _copy(frames.ravel(), out.ravel())
    for age in range(len(frames) - 1):
        turn = _best_turn(frames[age], frames[age + 1], probes)
        if turn > 0:
            before = np.empty(frames.shape[2], np.uint8)
            for earlier in range(age + 1):
                for channel in range(frames.shape[1]):
                    plane = out[earlier, channel]
                    _copy(plane, before)
                    _turn(before, plane, width, disc, corners[turn], weights[turn])


@helper
def _copy(source: ndarray, target: ndarray) -> None:
    for place in range(len(source)):
        target[place] = source[place]


@helper
def _best_turn(before: ndarray, after: ndarray, probes: ndarray) -> int:
    best, least = 0, 2**62
    for turn in range(len(probes)):
        gap = 0
        for channel in range(len(before)):
            for probe in range(probes.shape[1]):
                was = before[channel, uint64(probes[turn, probe])]
                now = after[channel, uint64(probes[0, probe])]
                gap += int(np.int64(max(was, now) - min(was, now)))
        if gap < least:
            best, least = turn, gap
    return best


@helper
def _turn(
    plane: ndarray, out: ndarray, width: int, disc: ndarray, corners: ndarray, weights: ndarray
) -> None:
    for place in range(len(out)):
        out[place] = 0
    one, down = uint64(1), uint64(width)
    for pixel in range(len(disc)):
        at = uint64(corners[pixel])
        a, b, c, d = plane[at], plane[at + one], plane[at + down], plane[at + down + one]
        if a | b | c | d:
            total = a * weights[pixel, 0] + b * weights[pixel, 1]
            total += c * weights[pixel, 2] + d * weights[pixel, 3]
            out[uint64(disc[pixel])] = min((total + WHOLE // 2) // WHOLE, 255)
