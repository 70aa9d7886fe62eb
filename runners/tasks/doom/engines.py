"""The engines that a worker holds.

An engine takes over its process's signals, writes in the working folder and outlives Python, so
none runs in the trainer's process.
"""

import tempfile
from contextlib import ExitStack, chdir
from pathlib import Path
from typing import Any

import numpy as np
import vizdoom
from PIL import Image
from vizdoom import GameVariable

from runners.tasks.doom.settings import EPISODE_TICS, DoomSettings
from runners.tasks.outcome import Outcome

_BUTTONS = np.eye(3).tolist()  # left, right, attack
_COUNTS = (GameVariable.KILLCOUNT, GameVariable.AMMO2, GameVariable.HEALTH)


def _open_game(screen: str, colours: Any, hud: bool, closer: ExitStack) -> Any:
    game = vizdoom.DoomGame()
    game.load_config(str(Path(vizdoom.scenarios_path, "defend_the_center.cfg")))
    game.set_screen_resolution(getattr(vizdoom.ScreenResolution, f"RES_{screen.upper()}"))
    game.set_screen_format(colours)
    game.set_render_hud(hud)
    game.set_window_visible(False)
    game.set_episode_timeout(0)  # the engine's own limit would withhold the last frame
    closer.callback(game.close)
    game.init()
    return game


class Engine:
    def __init__(self, settings: DoomSettings, watched: bool, closer: ExitStack) -> None:
        self._settings, formats = settings, vizdoom.ScreenFormat
        self._game = _open_game(settings.screen, formats.GRAY8, settings.hud, closer)
        # The same seed and actions give the same episode, here in colour.
        self._twin = _open_game("640x480", formats.RGB24, True, closer) if watched else None
        self._counts = np.zeros(len(_COUNTS))
        self.pictures: list[np.ndarray] = []

    def start(self, seed: int) -> tuple[Any, ...]:
        self._seeds, self._ended = np.random.default_rng(seed), True
        return self.step(0)

    def step(self, action: int) -> tuple[Any, ...]:
        """Its frame and reward; if it died, ran out of time or began; its kills and shots."""
        game, settings = self._game, self._settings
        if self._ended:
            return self._begin(), 0.0, False, False, True, (0, 0)
        tics = min(settings.tics, EPISODE_TICS - self._tics)
        game.make_action(_BUTTONS[action], tics)
        self._tics += tics
        before, self._counts = self._counts, self._read_counts()
        kills, ammunition, health = self._counts - before
        died, cut_off = game.is_episode_finished(), self._tics >= EPISODE_TICS
        costs = settings.ammunition_cost * (ammunition < 0) + settings.health_cost * (health < 0)
        self._ended = died or cut_off
        if not died:  # then there is no screen, and nothing is learned from one
            self._frame = self._look()
        if self._twin is not None:
            self.pictures = []
            for _ in range(tics):
                self._twin.make_action(_BUTTONS[action])
                self._photograph()
        return self._frame, kills - died - costs, died, cut_off, False, (kills, ammunition < 0)

    def _begin(self) -> np.ndarray:
        seed = int(self._seeds.integers(2**31))
        for game in filter(None, (self._game, self._twin)):
            game.set_seed(seed)
            game.new_episode()
        self._tics, self._ended, self._counts = 0, False, self._read_counts()
        self._frame, self.pictures = self._look(), []
        self._photograph()
        return self._frame

    def _photograph(self) -> None:
        if self._twin is not None and not self._twin.is_episode_finished():
            self.pictures.append(self._twin.get_state().screen_buffer)

    def _read_counts(self) -> np.ndarray:
        return np.array([self._game.get_game_variable(each) for each in _COUNTS])

    def _look(self) -> np.ndarray:
        settings, screen = self._settings, Image.fromarray(self._game.get_state().screen_buffer)
        band = (0, round(settings.top * screen.height), screen.width)
        box = (*band, round(settings.bottom * screen.height))
        size = settings.frame_width, settings.frame_height
        return np.asarray(screen.resize(size, Image.Resampling.BOX, box))


class Engines:
    def __init__(self, settings: DoomSettings, count: int, watched: bool) -> None:
        with ExitStack() as closer:
            closer.enter_context(chdir(closer.enter_context(tempfile.TemporaryDirectory())))
            self._engines = [Engine(settings, watched, closer) for _ in range(count)]
            self.close = closer.pop_all().close

    def start(self, seeds: np.ndarray) -> Outcome:
        return _outcome(map(Engine.start, self._engines, seeds.tolist()))

    def step(self, actions: np.ndarray) -> Outcome:
        return _outcome(map(Engine.step, self._engines, actions.tolist()))

    def pictures(self) -> list[np.ndarray]:
        return self._engines[0].pictures


def _outcome(steps: Any) -> Outcome:
    frames, reward, died, cut_off, first, tallies = map(np.array, zip(*steps, strict=True))
    return Outcome({"pixels": frames[:, None]}, reward, died, cut_off, first, tallies)
