"""`spacewar watch` as a function."""

import math
from collections.abc import Iterable, Mapping
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch

from render.video import write_gif, write_mp4
from render.window import Window, has_display
from runners import hardware
from runners.config.values import above_zero, at_least
from runners.errors import UsageError, require
from runners.outputs import new_file
from runners.runs.policies import config_of, policy_for
from runners.runs.trust import accepts_trust
from runners.tasks import player_names
from runners.tasks.registry import task_for

_CPU = torch.device("cpu")  # one game is quickest there
WINDOW = 60, 600
_RATES_AND_HEIGHTS = {None: WINDOW, ".mp4": (50, 600), ".gif": (20, 420)}
_GIF_SECONDS = 30  # its frames are all held in memory


@accepts_trust
def watch(
    player: str | Path,
    settings: Mapping[str, Any] | None = None,
    /,
    *,
    out: str | Path | None = None,
    seed: int | str = 0,
    seconds: float | str | None = None,
    config: str | Path | None = None,
    **more_settings: Any,
) -> None:
    """Show one game in a window, or record it to an .mp4 or .gif."""
    kind = _checked_kind(out)
    seed = at_least("seed", seed, 0)
    most = _GIF_SECONDS if kind == ".gif" else math.inf
    most = most if seconds is None else above_zero("seconds", seconds)
    resolved_name = player_names.player(str(player))
    resolved, weights = config_of(resolved_name, {**(settings or {}), **more_settings}, config)
    hardware.use_threads(1)
    task, name, policy = task_for(resolved), player_names.label(resolved_name), None
    with closing(
        task.open(1, _CPU, "evaluation") if weights else task.open_scripted(name, 1, _CPU)
    ) as env:
        if weights:
            policy = policy_for(env, resolved, weights, _CPU)
    film = task.film(name, policy, _CPU, seed, _RATES_AND_HEIGHTS[kind])
    with closing(film):
        frames = islice(film.frames, math.ceil(min(most, 1e9) * film.rate))
        if out is None:
            with closing(Window(name, film.rate)) as window:
                shown_in(window, frames)
            return
        with new_file(out) as partial:
            if kind == ".mp4":
                write_mp4(partial, frames, film.rate)
            else:
                with partial.open("wb") as file:
                    write_gif(file, frames, film.rate)


def _checked_kind(out: str | Path | None) -> str | None:
    kind = None if out is None else Path(out).suffix.lower()
    if kind not in _RATES_AND_HEIGHTS:
        raise UsageError(f"--out must end in .mp4 or .gif, not {str(out)!r}")
    if kind == ".mp4":
        require("imageio_ffmpeg", "video", "an MP4")
    if kind is None and not has_display():
        raise UsageError("there is no display here; record with --out FILE.mp4 or FILE.gif")
    return kind


def shown_in(window: Window, frames: Iterable[np.ndarray]) -> int:
    shown = 0
    for frame in frames:
        window.show(frame)
        shown += 1
        if not window.is_open:
            break
    return shown
