"""Colours, and lettering."""

import pygame

Colour = tuple[int, int, int]

SPACE, PANEL, RULE = (9, 12, 24), (18, 23, 41), (44, 53, 82)
ROCK, ROCK_EDGE, STAR = (50, 58, 82), (104, 116, 150), (84, 94, 128)
TEXT, DIM, FLAME, FLASH = (228, 233, 245), (128, 139, 168), (255, 170, 60), (255, 255, 255)
_SHIPS = [(90, 215, 255), (255, 120, 110), (255, 214, 90), (130, 230, 140), (205, 150, 255)]
_LONGEST_NAME = 16


def ship_colour(seat: int) -> Colour:
    """The first is kept for the first seat."""
    return _SHIPS[seat and 1 + (seat - 1) % (len(_SHIPS) - 1)]


def faded(colour: Colour, strength: float) -> pygame.Color:
    return pygame.Color(SPACE).lerp(colour, min(max(strength, 0), 1))


def point(place: complex) -> tuple[float, float]:
    return place.real, place.imag


def shortened(name: str) -> str:
    return name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 1]}…"


class Lettering:
    def __init__(self, size: float) -> None:
        pygame.font.init()
        self._font = pygame.font.Font(None, max(round(size), 13))

    def write(self, surface: pygame.Surface, text: str, colour: Colour, **anchor: complex) -> None:
        """`anchor` is one of a rectangle's, such as `midleft`."""
        letters = self._font.render(text, True, colour)
        surface.blit(letters, letters.get_rect(**{key: point(at) for key, at in anchor.items()}))
