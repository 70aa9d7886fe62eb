"""What a seat sees, as shapes, and the stack of its latest frames."""

import math
from typing import NamedTuple

import numpy as np

from render.kernel import GPU_LANES, Array, F, Record, device_function
from render.shapes import add_stroke, clear
from spacewar.kernels.geometry import wrap
from spacewar.kernels.streams import is_dark

# Rows are kinds of thing; columns are grey, then red, green and blue.
_OBSTACLE, _OPPONENT, _OWN_SHIP, _BULLET, _HEALTH, _FUEL = range(6)
PALETTE = np.array(
    [
        [0.45, 0.45, 0.45, 0.50],
        [0.80, 1.00, 0.30, 0.25],
        [1.00, 0.30, 0.80, 1.00],
        [1.00, 1.00, 1.00, 0.60],
        [1.00, 0.30, 1.00, 0.40],
        [0.80, 1.00, 0.70, 0.10],
    ],
    np.float32,
)
NOSE = F(2.2)  # from a ship's centre to the tip drawn on it, in radii
LEAST_RADIUS = F(0.6)  # pixels; a bullet to scale would flicker

CAMERA = np.dtype(
    [
        ("seat", "i4"),
        ("follows", "?"),
        ("pixels_per_metre", "f4"),
        ("reach", "f4"),
        ("blackout", "f4"),
    ],
    align=True,
)


class Scene(NamedTuple):
    """A world's bodies beside a `Canvas`'s fields, since a kernel's batch must be flat."""

    camera: Array  # [1] of CAMERA; nothing centred beyond `reach` metres can show
    palette: Array  # [kinds, channels]
    rules: Array
    games: Array
    ships: Array
    obstacles: Array
    bullets: Array
    shapes: Array
    counts: Array
    pixels: Array


@device_function
def describe_plane(plane: int, scene: Scene) -> None:
    index, channel = divmod(plane, scene.palette.shape[1])
    rules, camera, shades = scene.rules[0], scene.camera[0], scene.palette[:, channel]
    ships = scene.ships[index]
    own = ships[camera.seat]
    none = complex(F(0), F(0))
    clear(scene, plane)
    sees = not is_dark(scene.games[index], camera.seat, camera.blackout)
    for body in scene.obstacles[index]:
        if sees:
            _add_body(scene, plane, own, body.position, body.radius, none, shades[_OBSTACLE])
    for seat in range(len(ships)):
        ship = ships[seat]
        if ship.alive and (sees or seat == camera.seat):
            nose = ship.heading * (ship.radius * NOSE)
            shade = shades[_OWN_SHIP if seat == camera.seat else _OPPONENT]
            _add_body(scene, plane, own, ship.position, ship.radius, nose, shade)
    for bullet in scene.bullets[index]:
        if bullet.alive and sees:
            _add_body(scene, plane, own, bullet.position, bullet.radius, none, shades[_BULLET])
    _add_gauge(scene, plane, F(0), own.health / F(rules.health), shades[_HEALTH])
    _add_gauge(scene, plane, F(0.5), own.fuel / rules.fuel, shades[_FUEL])


@device_function
def _add_body(
    scene: Scene,
    plane: int,
    own: Record,
    position: complex,
    radius: float,
    nose: complex,
    shade: float,
) -> None:
    """Add every image of a body round the torus that the camera can see."""
    rules, camera = scene.rules[0], scene.camera[0]
    to_screen = complex(camera.pixels_per_metre, F(0))
    if camera.follows:
        position = wrap(rules, position - own.position)
        to_screen *= own.heading.conjugate() * complex(F(0), F(1))  # the nose points up
    middle = F(0.5) * F(scene.pixels.shape[1])
    radius = max(radius * camera.pixels_per_metre, LEAST_RADIUS)
    along = (nose * to_screen).conjugate()  # y runs down the screen
    tip_radius = radius if nose.real == F(0) and nose.imag == F(0) else F(0)
    x = _first_image(position.real, rules.width, camera.reach)
    while x < camera.reach:
        y = _first_image(position.imag, rules.height, camera.reach)
        while y < camera.reach:
            start = (complex(x, y) * to_screen).conjugate() + complex(middle, middle)
            add_stroke(scene, plane, start, start + along, radius, tip_radius, shade)
            y += rules.height
        x += rules.width


@device_function
def _first_image(coordinate: float, size: float, reach: float) -> float:
    return coordinate - size * F(math.floor((coordinate + reach) / size))


@device_function
def _add_gauge(scene: Scene, plane: int, left: float, share: float, shade: float) -> None:
    """A bar along half of the bottom edge, beginning `left` of the way across."""
    if share > F(0):
        size = F(scene.pixels.shape[1])
        radius = max(size / F(64), F(1))
        start = complex(left * size + F(2) * radius, size - radius)
        tip = start + share * (F(0.5) * size - F(4) * radius)
        add_stroke(scene, plane, start, tip, radius, radius, shade)


class Stack(NamedTuple):
    """Frames as 8-byte words, oldest first."""

    frames: Array  # [games, depth, words]
    newest: Array  # [games, words]
    first: Array  # [games]; a new game fills the whole stack with its first frame


@device_function
def push_frame(index: int, stack: Stack) -> None:
    _push(stack, index, 0, 1)


@device_function
def push_columns(thread: int, stack: Stack) -> None:
    """A warp pushes a frame."""
    _push(stack, thread // GPU_LANES, thread % GPU_LANES, GPU_LANES)


@device_function
def _push(stack: Stack, index: int, lane: int, lanes: int) -> None:
    frames, newest = stack.frames[index], stack.newest[index]
    for age in range(len(frames)):
        target = frames[age]
        source = newest if age == len(frames) - 1 or stack.first[index] else frames[age + 1]
        for turn in range((len(newest) - lane + lanes - 1) // lanes):
            word = np.uint64(lane + turn * lanes)
            target[word] = source[word]
