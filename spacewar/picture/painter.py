"""The arena, beside a panel with the clock, the ships and what the first one sees."""

import cmath
import math
from collections.abc import Sequence

import numpy as np
import pygame
from pygame import draw

from spacewar.env import Spacewar
from spacewar.kernels import vector as layout
from spacewar.picture import style
from spacewar.picture.arena import Arena, Moment
from spacewar.picture.style import point
from spacewar.rules import TICK

_LISTED_SHIPS = 6


class Painter:
    """Call `follow` after each step of the batch, and `paint` for each frame."""

    def __init__(
        self, game: Spacewar, names: Sequence[str], height: int = 600, index: int = 0
    ) -> None:
        self._game, self._names, self._index = game, names, index
        self._unit = unit = height / 600
        rules = game.rules
        scale = min(height / rules.height, 2 * height / rules.width)
        size = max(round(rules.width * scale), 1), max(round(rules.height * scale), 1)
        self._arena = Arena(rules, names, size)
        self._surface = pygame.Surface((2 * math.ceil(size[0] / 2 + 120 * unit), height))
        self._field = self._surface.subsurface((0, (height - size[1]) // 2), size)
        self._panel = self._surface.subsurface(size[0], 0, self._surface.width - size[0], height)
        self._small, self._large = style.Lettering(21 * unit), style.Lettering(44 * unit)
        self._last_alive = np.zeros(len(names))
        self.caption = ""

    def follow(self) -> None:
        now = Moment.of(self._game.world, self._index)
        self._arena.follow(now)
        self._last_alive[now.ships["alive"]] = now.ticks
        self._paint_panel(now)

    def paint(self, share: float = 1.0) -> np.ndarray:
        """uint8 [height, width, 3], `share` of the way through the last step."""
        field = self._field
        self._arena.paint(field, share)
        bottom = complex(field.width / 2, field.height - 12 * self._unit)
        self._small.write(field, self.caption, style.TEXT, midbottom=bottom)
        pixels = bytearray(pygame.image.tobytes(self._surface, "RGB"))
        return np.frombuffer(pixels, np.uint8).reshape(self._surface.height, -1, 3)

    def _paint_panel(self, now: Moment) -> None:
        panel, unit, rules, write = self._panel, self._unit, self._game.rules, self._small.write
        panel.fill(style.PANEL)
        self._large.write(panel, f"{now.ticks * TICK:.1f} s", style.TEXT, midleft=(20 + 36j) * unit)
        for seat, ship in enumerate(now.ships[:_LISTED_SHIPS]):
            top = 70 + 46 * seat
            colour = style.ship_colour(seat) if ship["alive"] else style.DIM
            ended = f"{(self._last_alive[seat] + 1) * TICK:.0f} s"
            name = style.shortened(self._names[seat])
            write(panel, name, colour, midleft=complex(20, top + 8) * unit)
            state = f"{ship['health']:.0f}" if ship["alive"] else f"out at {ended}"
            write(panel, state, colour, midright=complex(220, top + 8) * unit)
            fuel = ship["fuel"] / rules.fuel * ship["alive"]
            bars = (20, 6, ship["health"] / rules.health, colour), (28, 2, fuel, style.FLAME)
            for down, thickness, share, fill in bars:
                for length, paint in ((1, style.RULE), (share, fill)):
                    panel.fill(paint, np.array([20, top + down, 200 * length, thickness]) * unit)
        if 0 in self._game.latest and (seen := self._game.latest[0].observation):
            kind = "pixels" if "pixels" in seen else "vector"
            write(panel, f"What it sees: {kind}", style.DIM, midleft=(20 + 364j) * unit)
            inset = panel.subsurface(np.round(np.array([20, 380, 200, 200]) * unit).tolist())
            inset.fill((0, 0, 0))
            (self._pixels if kind == "pixels" else self._vector)(inset, seen[kind][self._index])
            draw.rect(inset, style.RULE, inset.get_rect(), 1)

    def _pixels(self, inset: pygame.Surface, stack: np.ndarray) -> None:
        newest = stack[-len(stack) // self._game.seats[0].view.stack :]
        frame = pygame.surfarray.make_surface(np.broadcast_to(newest, (3, *newest.shape[1:])).T)
        inset.blit(pygame.transform.scale(frame, inset.size))

    def _vector(self, inset: pygame.Surface, values: np.ndarray) -> None:
        """Each body at its angle and distance, with its relative motion. The nose is up."""
        rules, half = self._game.rules, inset.width / 2
        centre, farthest = complex(half, half), math.hypot(rules.width, rules.height) / 2
        rock = rules.largest_radius / farthest * half
        for ring in (0.33, 0.66, 0.99):
            draw.aacircle(inset, style.RULE, point(centre), half * ring, 1)
        start = layout.opponents_start(len(values), len(self._names) - 1)
        opponents = range(start, len(values) - layout.OWN, layout.PER_OPPONENT)
        for at in (*range(0, start, layout.PER_OBSTACLE), *opponents):
            angle, distance, towards, around = values[at : at + layout.PER_OBSTACLE].tolist()
            if distance:
                way = -1j * cmath.rect(half, -angle * math.pi)
                place, is_ship = centre + way * distance, at >= start
                radius = 3 * self._unit if is_ship else rock
                colour = style.TEXT if is_ship else style.ROCK_EDGE
                draw.aacircle(
                    inset, colour if is_ship else style.ROCK, point(place), max(radius, 2)
                )
                motion = -way * complex(towards, around) * 20 / farthest  # in two seconds
                draw.aaline(inset, colour, point(place), point(place + motion))
        hull = [point(centre + corner * self._unit) for corner in (-6j, 4 + 4j, -4 + 4j)]
        draw.polygon(inset, style.ship_colour(0), hull)
