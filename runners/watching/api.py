"""`spacewar watch` and `spacewar play` as functions."""

import math
import time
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
from runners.config import player_names
from runners.config.player_names import SELF
from runners.config.resolve import resolve
from runners.config.schema import SPACEWAR
from runners.config.values import above_zero, at_least
from runners.errors import UsageError, require
from runners.outputs import new_file
from runners.players import Player, line_up, player_of, policy_for, task_of
from runners.runs.trust import accepts_trust
from runners.watching import films
from spacewar.kernels import state
from spacewar.rules import TICK
from spacewar.seats import Seat

_CPU = torch.device("cpu")  # one game is quickest there
_RATES_AND_HEIGHTS = {None: (60, 600), ".mp4": (50, 600), ".gif": (20, 420)}
_GIF_SECONDS = 30  # its frames are all held in memory
_KEYS = {
    state.THRUST: {"up", "w"},
    state.LEFT: {"left", "a"},
    state.RIGHT: {"right", "d"},
    state.FIRE: {"space"},
}
_ACTION_OF = {keys: action for action, keys in enumerate(state.ACTIONS.values())}
_HELP = "Up: thrust    Left, Right: turn    Space: fire    Esc: quit"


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
    task, weights = task_of(player, {**(settings or {}), **more_settings}, config)
    hardware.use_threads(1)
    name, look = player_names.label(player_names.player(str(player))), _RATES_AND_HEIGHTS[kind]
    if task.env == SPACEWAR:
        players = line_up(player_of(name, task, weights, _CPU), task, _CPU)
        film = films.spacewar_film(players, task.rules, _CPU, seed, *look)
    else:
        env = films.open_watched(task, _CPU)
        film = films.foreign_film(env, policy_for(env, task, Path(weights), _CPU), seed, *look)
    with closing(film):
        frames = islice(film.frames, math.ceil(min(most, 1e9) * film.rate))
        if out is None:
            with closing(Window(name, film.rate)) as window:
                _show(window, frames)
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


def _show(window: Window, frames: Iterable[np.ndarray]) -> int:
    shown = 0
    for frame in frames:
        window.show(frame)
        shown += 1
        if not window.is_open:
            break
    return shown


@accepts_trust
def play(
    settings: Mapping[str, Any] | None = None,
    /,
    *,
    seed: int | str | None = None,
    config: str | Path | None = None,
    **more_settings: Any,
) -> dict[str, Any]:
    """Fly a ship until the window is closed. Returns each game's lifetime, and the frame rate."""
    task = resolve({**(settings or {}), **more_settings}, config, to_play=True)
    seed = time.time_ns() if seed is None else at_least("seed", seed, 0)
    if task.env != SPACEWAR or SELF in task.opponents:
        raise UsageError("a person plays Spacewar, against heuristics, shipped policies or runs")
    if not has_display():
        raise UsageError("there is no display here to play on")
    hardware.use_threads(1)
    players = line_up(Player("you", Seat(obs="none", repeat=1)), task, _CPU)
    rate, height = _RATES_AND_HEIGHTS[None]
    lifetimes: list[float] = []
    with (
        closing(films.Show(players, task.rules, height, _CPU)) as show,
        closing(Window("Spacewar", rate)) as window,
    ):
        show.start(seed)
        shown, began = 0, time.perf_counter()
        while window.is_open:
            keys, has_ended = window.take_keys(), show.is_over or not show.first_is_alive
            if has_ended and "return" in keys:
                lifetimes.append(round(show.lifetime, 1))
                show.start(seed, len(lifetimes))
            ending = f"You lasted {show.lifetime:.1f} s.    Enter: play again    Esc: quit"
            show.painter.caption = ending if has_ended else _HELP if show.lifetime < 8 else ""
            shown += _show(window, show.tick(round(rate * TICK), action_for(keys)))
        lifetimes.append(round(show.lifetime, 1))
        return {"lifetimes": lifetimes, "frames_a_second": shown / (time.perf_counter() - began)}


def action_for(keys: set[str]) -> int:
    held = sum(key for key, names in _KEYS.items() if names & keys)
    return _ACTION_OF.get(held, _ACTION_OF[held & ~(state.LEFT | state.RIGHT)])
