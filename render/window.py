"""A window that shows frames at a steady rate, and reads the keyboard."""

import os
import sys

import numpy as np
import pygame

_DISPLAY_VARIABLES = {"DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER"}


def has_display() -> bool:
    if sys.platform == "linux" and not _DISPLAY_VARIABLES & os.environ.keys():
        return False  # and SDL would print errors of its own
    try:
        pygame.display.init()
    except pygame.error:
        return False
    unseen = pygame.display.get_driver() in ("offscreen", "dummy")
    return not unseen or "SDL_VIDEODRIVER" in os.environ


class Window:
    def __init__(self, title: str, rate: float) -> None:
        self._title, self._rate, self._clock = title, rate, pygame.time.Clock()
        self._held: set[str] = set()
        self._pressed: set[str] = set()
        self.is_open = True

    def show(self, frame: np.ndarray) -> None:
        """Waits for the frame's turn. Escape closes the window."""
        pygame.display.init()
        size = frame.shape[1], frame.shape[0]
        if (screen := pygame.display.get_surface()) is None:
            pygame.display.set_caption(self._title)
            screen = pygame.display.set_mode(size)
        screen.blit(pygame.image.frombuffer(np.ascontiguousarray(frame).data, size, "RGB"))
        pygame.display.flip()
        for event in pygame.event.get():
            if event.type == pygame.KEYDOWN:
                self._held.add(pygame.key.name(event.key))
                self._pressed.add(pygame.key.name(event.key))
            elif event.type == pygame.KEYUP:
                self._held.discard(pygame.key.name(event.key))
            self.is_open &= event.type != pygame.QUIT and "escape" not in self._pressed
        self._clock.tick(self._rate)

    def take_keys(self) -> set[str]:
        """Those that are down, or were at any moment since the last call."""
        keys, self._pressed = self._held | self._pressed, set()
        return keys

    def close(self) -> None:
        pygame.display.quit()
