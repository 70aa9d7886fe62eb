"""`spacewar play` as a function."""

import time
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

import torch

from render.window import Window, has_display
from runners import hardware
from runners.analysis.watching import WINDOW, shown_in
from runners.config.resolve import resolve
from runners.config.values import at_least
from runners.errors import UsageError
from runners.runs.trust import accepts_trust
from runners.tasks.player_names import SELF
from runners.tasks.spacewar import films
from runners.tasks.spacewar.players import Player, line_up
from runners.tasks.spacewar.settings import SpacewarConfig
from spacewar.kernels import state
from spacewar.rules import TICK
from spacewar.seats import Seat

_CPU = torch.device("cpu")
_KEYS = {
    state.THRUST: {"up", "w"},
    state.LEFT: {"left", "a"},
    state.RIGHT: {"right", "d"},
    state.FIRE: {"space"},
}
_ACTION_OF = {keys: action for action, keys in enumerate(state.ACTIONS.values())}
_HELP = "Up: thrust    Left, Right: turn    Space: fire    Esc: quit"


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
    if not isinstance(task, SpacewarConfig) or SELF in task.opponents:
        raise UsageError("a person plays Spacewar, against heuristics, shipped policies or runs")
    if not has_display():
        raise UsageError("there is no display here to play on")
    hardware.use_threads(1)
    players = line_up(Player("you", Seat(obs="none", repeat=1)), task, _CPU)
    rate, height = WINDOW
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
            shown += shown_in(window, show.tick(round(rate * TICK), action_for(keys)))
        lifetimes.append(round(show.lifetime, 1))
        return {"lifetimes": lifetimes, "frames_a_second": shown / (time.perf_counter() - began)}


def action_for(keys: set[str]) -> int:
    held = sum(key for key, names in _KEYS.items() if names & keys)
    return _ACTION_OF.get(held, _ACTION_OF[held & ~(state.LEFT | state.RIGHT)])
