"""The moderngl rasteriser: every plane is a tile of one offscreen framebuffer."""

import os
import sys
from functools import cache
from typing import Any

import moderngl
import numpy as np

from render.kernel import Array, Cpu, device_function
from render.shapes import SHAPE, Canvas

_SOFTWARE = ("llvmpipe", "softpipe", "swrast", "swiftshader", "software", "basic render")

# Tiles fill a column before the next begins, so each column reads back as whole planes. Image y
# runs up the framebuffer, because OpenGL reads the bottom row first.
_VERTEX_SHADER = """
#version 330
uniform float size;
uniform ivec2 tiles;
in vec4 box, line, style;
in float plane;
flat out vec4 stroke, look;
flat out vec2 origin;
void main() {
    origin = vec2(int(plane) / tiles.y, int(plane) % tiles.y) * size;
    vec2 corner = origin + mix(box.xy, box.zw, vec2(ivec2(gl_VertexID, gl_VertexID >> 1) & 1));
    gl_Position = vec4(corner / (vec2(tiles) * size) * 2.0 - 1.0, 0.0, 1.0);
    stroke = line;
    look = style;
}
"""
# The twin of `render.shapes.coverage`. `look` is length, radius, taper and shade.
_FRAGMENT_SHADER = """
#version 330
flat in vec4 stroke, look;
flat in vec2 origin;
out vec4 colour;
void main() {
    vec2 point = (gl_FragCoord.xy - origin) - stroke.xy;
    float along = clamp(dot(point, stroke.zw), 0.0, look.x);
    float inside = look.y + look.z * along + 0.5 - length(point - along * stroke.zw);
    colour = vec4(look.w, 0.0, 0.0, clamp(inside, 0.0, 1.0));
}
"""


class OpenGlUnavailableError(ValueError):
    """No context opens, or none that can hold this batch."""


_OPENED_IN: set[int] = set()  # processes; a forked child inherits its parent's entry


def open_context(**options: Any) -> moderngl.Context:
    if _OPENED_IN - {os.getpid()}:
        raise OpenGlUnavailableError(
            "OpenGL would hang in a process forked from one that used it; "
            "start processes by spawning, or take renderer='kernel'"
        )
    _OPENED_IN.add(os.getpid())
    if sys.platform == "linux":
        options["backend"] = "egl"  # needs no display
    try:
        return moderngl.create_context(require=330, standalone=True, **options)
    except Exception as error:  # glcontext raises plain `Exception`
        raise OpenGlUnavailableError(
            f"no OpenGL context opens ({error}); "
            "on Debian or Ubuntu, `apt install libegl1 libgl1 libgl1-mesa-dri` provides one"
        ) from error


@cache
def has_graphics_card() -> bool:
    """Whether a context opens, on a driver that is not software."""
    try:
        context = open_context()
    except OpenGlUnavailableError:
        return False
    driver = context.info["GL_RENDERER"].lower()
    context.release()
    return not any(name in driver for name in _SOFTWARE)


class Framebuffer:
    """The OpenGL side of drawing a canvas. Call its methods inside `with context:`.

    The shape buffer holds each shape once if `instanced`, and otherwise once for each corner.
    """

    def __init__(self, context: moderngl.Context, canvas: Canvas, instanced: bool) -> None:
        self._instanced = instanced
        self._planes, self._size, _ = canvas.pixels.shape
        per_side = context.info["GL_MAX_TEXTURE_SIZE"] // self._size
        if self._planes > per_side**2:
            context.release()
            raise OpenGlUnavailableError(
                f"one framebuffer holds {per_side**2} planes of size {self._size}, "
                f"not {self._planes}"
            )
        columns = -(-self._planes // per_side)
        self._rows = -(-self._planes // columns)
        with context:
            texture = context.texture((columns * self._size, self._rows * self._size), 1)
            self._target = context.framebuffer(texture)
            self._target.use()
            context.enable_only(moderngl.BLEND)
            program: Any = context.program(_VERTEX_SHADER, _FRAGMENT_SHADER)
            program["size"].value = self._size
            program["tiles"].value = (columns, self._rows)
            quads = 1 if instanced else canvas.shapes.size
            corners = np.add.outer(np.arange(quads) * 4, [0, 1, 2, 2, 1, 3]).astype(np.int32)
            records = canvas.shapes.size * (1 if instanced else 4)
            self.shapes = context.buffer(reserve=records * SHAPE.itemsize, dynamic=True)
            formats = "4f 4f 4f 1f" + ("/i" if instanced else "")
            layout = (self.shapes, formats, "box", "line", "style", "plane")
            self._quads = context.vertex_array(program, [layout], context.buffer(corners))

    def draw(self, shapes: int, into: np.ndarray | moderngl.Buffer) -> None:
        """Draw the first `shapes` of the shape buffer, and read the planes out in order."""
        self._target.clear()
        quads, instances = (1, shapes) if self._instanced else (shapes, 1)
        self._quads.render(moderngl.TRIANGLES, vertices=6 * quads, instances=instances)
        for column, first in enumerate(range(0, self._planes, self._rows)):
            rows = min(self._rows, self._planes - first)
            viewport = (column * self._size, 0, self._size, rows * self._size)
            offset = first * self._size**2
            self._target.read_into(into, viewport, components=1, write_offset=offset)


class GlRenderer:
    """Draws a canvas that lives in host memory."""

    name = "gl"

    def __init__(self, canvas: Canvas) -> None:
        self._context = open_context()
        self.description = f"OpenGL on {self._context.info['GL_RENDERER']}"
        self._framebuffer = Framebuffer(self._context, canvas, instanced=False)
        self._canvas = canvas
        self._packed = np.zeros((canvas.shapes.size, 4), SHAPE)
        self._pack = Cpu().bind(_pack, 1, (canvas.shapes, canvas.counts, self._packed))

    def draw(self) -> None:
        # A software driver pays for each quad, empty or not, and more for each instance.
        _, counts, pixels = self._canvas
        self._pack()
        used = int(counts.sum())
        with self._context:  # or another renderer's context may be the current one
            self._framebuffer.shapes.write(self._packed[:used].view(np.uint8))
            self._framebuffer.draw(used, into=pixels)

    def close(self) -> None:
        self._context.release()


@device_function
def _pack(_: int, batch: tuple[Array, Array, Array]) -> None:
    shapes, counts, packed = batch
    used = 0
    for plane in range(len(counts)):
        for slot in range(counts[plane]):
            for corner in range(4):
                packed[used, corner] = shapes[plane, slot]
            used += 1
