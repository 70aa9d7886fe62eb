"""One seat's pixels."""

import math

import numpy as np

from render.choose import RendererName, open_renderer
from render.kernel import Device
from render.shapes import Canvas
from spacewar.kernels import scene
from spacewar.kernels.state import World
from spacewar.rules import Rules
from spacewar.seats import Seat, View

_GAUGES = 2


class Screen:
    """Keeps `frames`: [games, stack * channels, size, size] of uint8, oldest frame first."""

    def __init__(
        self,
        seat: Seat,
        rules: Rules,
        world: World,
        place: int,
        device: Device,
        renderer: RendererName,
    ) -> None:
        self._view = view = seat.view
        games = len(world.games)
        palette = scene.PALETTE[:, :1] if view.colour == "grey" else scene.PALETTE[:, 1:]
        channels = palette.shape[1]
        pixels_per_metre, reach = _camera(view, rules)
        follows = view.camera == "ship"
        camera = np.array([(place, follows, pixels_per_metre, reach, seat.blackout)], scene.CAMERA)
        capacity = shape_capacity(view, rules, len(world.seats))
        canvas = Canvas.blank(device, games * channels, view.size, capacity)
        self.renderer = open_renderer(renderer, canvas, device)
        self._scene = scene.Scene(
            device.put(camera),
            device.put(np.ascontiguousarray(palette)),
            world.rules,
            world.games,
            world.ships,
            world.obstacles,
            world.bullets,
            *canvas,
        )
        frame_bytes = channels * view.size**2
        stacked = device.put(np.zeros((games, view.stack, frame_bytes), np.uint8))
        self.frames = stacked.reshape(games, view.stack * channels, view.size, view.size)
        self._stack = scene.Stack(
            frames=stacked.view(np.uint64),
            newest=canvas.pixels.reshape(games, frame_bytes).view(np.uint64),
            first=world.first[place],
        )
        self._describe = device.bind(scene.describe_plane, games * channels, self._scene)
        push = scene.push_columns if device.is_gpu else scene.push_frame
        self._push = device.bind(push, games * device.lanes, self._stack)

    def refresh(self) -> None:
        if self._view.blank:
            return
        self._describe()
        self.renderer.draw()
        self._push()


def _camera(view: View, rules: Rules) -> tuple[float, float]:
    """The scale in pixels a metre, and how far off, in metres, a body's centre can still show."""
    follows = view.camera == "ship"
    span = view.span if follows else max(rules.width, rules.height)
    scale = view.size / span
    extent = max(rules.largest_radius, rules.ship_radius * scene.NOSE, scene.LEAST_RADIUS / scale)
    return scale, span / 2 * (math.sqrt(2) if follows else 1) + float(extent)


def shape_capacity(view: View, rules: Rules, ships: int) -> int:
    """The most shapes that one plane can need."""
    across = 2.001 * _camera(view, rules)[1]  # a little over, for rounding
    images = math.ceil(across / rules.width) * math.ceil(across / rules.height)
    return images * (rules.obstacles + ships * (1 + rules.clip)) + _GAUGES
