"""The arena of one game, at any moment between its last two ticks."""

import cmath
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pygame
from pygame import draw

from spacewar.kernels.state import THRUST, World
from spacewar.picture import style
from spacewar.picture.style import point
from spacewar.rules import TICK, Rules

# Outlines in ship radii, with the nose along the real axis.
_HULL = (1.6, -1 + 1.05j, -0.5, -1 - 1.05j)
_HIT_TICKS, _DEATH_TICKS = 4, 12


class Moment(NamedTuple):
    ships: np.ndarray
    obstacles: np.ndarray
    bullets: np.ndarray
    ticks: int

    @classmethod
    def of(cls, world: World, game: int) -> "Moment":
        bodies = (world.ships[game], world.obstacles[game], world.bullets[game])
        return cls._make([*(each.copy() for each in bodies), int(world.games["ticks"][game])])


class _Blast(NamedTuple):
    place: complex
    seat: int
    tick: int
    lasts: int


class Arena:
    def __init__(self, rules: Rules, names: Sequence[str], size: tuple[int, int]) -> None:
        self._rules, self._names = rules, [style.shortened(name) for name in names]
        self._scale = size[0] / rules.width  # pixels a metre
        self._lettering = style.Lettering(size[1] / 33)
        self._sky = pygame.Surface(size)
        self._sky.fill(style.SPACE)
        for x, y, strength in np.random.default_rng(0).random((140, 3)):
            self._sky.set_at((x * size[0], y * size[1]), style.faded(style.STAR, 0.3 + strength))
        self._blasts: list[_Blast] = []
        self._moments: list[Moment] = []

    def follow(self, now: Moment) -> None:
        if not self._moments or now.ticks < self._moments[-1].ticks:  # a new game
            self._moments, self._blasts = [now], []
        before = self._moments[-1]
        self._moments = [before, now]
        self._blasts = [blast for blast in self._blasts if now.ticks < blast.tick + blast.lasts]
        for seat in np.flatnonzero(now.ships["health"] < before.ships["health"]).tolist():
            lasts = _HIT_TICKS if now.ships["alive"][seat] else _DEATH_TICKS
            self._blasts.append(
                _Blast(complex(now.ships["position"][seat]), seat, now.ticks, lasts)
            )

    def paint(self, surface: pygame.Surface, share: float) -> None:
        """`share` of the way from the last tick but one to the last."""
        (before, now), scale = self._moments, self._scale
        surface.blit(self._sky)
        radius = float(now.obstacles["radius"].max(initial=0)) * scale
        for place in self._between(before.obstacles, now.obstacles, share):
            for at in self._images(place, radius):
                draw.aacircle(surface, style.ROCK_EDGE, point(at), radius)
                draw.aacircle(surface, style.ROCK, point(at), radius - max(scale / 6, 1))
        for bullet in now.bullets[now.bullets["alive"]]:
            velocity, colour = complex(bullet["velocity"]), style.ship_colour(bullet["owner"])
            for at in self._images(complex(bullet["position"]) - velocity * TICK * (1 - share), 0):
                tail = at - velocity.conjugate() * scale * TICK / 2
                draw.aaline(surface, style.faded(colour, 0.6), point(tail), point(at))
                draw.aacircle(
                    surface, colour, point(at), max(self._rules.bullet_radius * scale, 1.5)
                )
        places = self._between(before.ships, now.ships, share)
        for seat in np.flatnonzero(now.ships["alive"]):
            for at in self._images(places[seat], 12 * scale):
                self._ship(surface, int(seat), at, share)
        for blast in self._blasts:
            self._blast(surface, blast, (now.ticks - blast.tick + share) / blast.lasts)

    def _ship(self, surface: pygame.Surface, seat: int, at: complex, share: float) -> None:
        before, now = (moment.ships[seat] for moment in self._moments)
        heading = complex(before["heading"] * (1 - share) + now["heading"] * share)
        radius, colour = self._rules.ship_radius * self._scale, style.ship_colour(seat)
        nose = cmath.rect(radius, -cmath.phase(heading))
        ahead = at + complex(now["velocity"]).conjugate() * self._scale  # where it is in a second
        draw.aaline(surface, style.faded(colour, 0.65), point(at), point(ahead))
        if now["keys"] & THRUST and now["fuel"] < before["fuel"]:
            flame = (-0.5 + 0.5j, -2.3 - 0.6 * (share % 0.5), -0.5 - 0.5j)
            _shape(surface, style.FLAME, [at + nose * corner for corner in flame])
        is_hit = now["health"] < before["health"]
        _shape(surface, style.FLASH if is_hit else colour, [at + nose * corner for corner in _HULL])
        write = self._lettering.write
        write(surface, self._names[seat], colour, midbottom=at - 1.9j * radius)
        write(surface, f"{now['health']:.0f}", style.TEXT, topleft=at + (1.3 + 1.1j) * radius)

    def _blast(self, surface: pygame.Surface, blast: _Blast, age: float) -> None:
        reach = self._scale * (1.5 + age**0.6 * blast.lasts / 2)
        colour = style.faded(style.FLAME, 1.1 - age)
        for at in self._images(blast.place, reach):
            for spark in range(2 * blast.lasts):
                ray = cmath.rect(reach * (1 - spark % 3 / 6), 2.4 * spark + blast.tick)
                draw.aaline(surface, colour, point(at + 0.7 * ray), point(at + ray))

    def _between(self, before: np.ndarray, now: np.ndarray, share: float) -> list[complex]:
        width, height = self._rules.width, self._rules.height
        way = now["position"] - before["position"]
        way -= np.round(way.real / width) * width + 1j * np.round(way.imag / height) * height
        return list(map(complex, before["position"] + way * share))

    def _images(self, place: complex, reach: float) -> Iterator[complex]:
        """In pixels: wherever on the torus something of this reach shows."""
        width, height = self._sky.get_size()
        x, y = width / 2 + place.real * self._scale, height / 2 - place.imag * self._scale
        for across in (x - width, x, x + width):
            for down in (y - height, y, y + height):
                if -reach <= across <= width + reach and -reach <= down <= height + reach:
                    yield complex(across, down)


def _shape(surface: pygame.Surface, colour: style.Colour, corners: list[complex]) -> None:
    draw.polygon(surface, colour, list(map(point, corners)))
    draw.aalines(surface, colour, True, list(map(point, corners)))
