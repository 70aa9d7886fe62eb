"""The scene description that both rasterisers draw.

There is one shape: a stroke with round ends, whose radius tapers from its start to its tip. A
disc is a stroke of no length. Coordinates are pixels from the top left corner, and a point is
the complex number `x + y * 1j`. Each colour channel of each frame is its own grey *plane*.
"""

import math
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from render.kernel import Array, Device, F, Record, device_function

# All float32, in the order of the vertex shader's inputs.
SHAPE = np.dtype(
    [
        *[(side, "f4") for side in ("left", "top", "right", "bottom")],  # clipped to the plane
        ("start", "c8"),
        ("direction", "c8"),
        ("length", "f4"),
        ("radius", "f4"),
        ("taper", "f4"),  # change of radius for each pixel along the stroke
        ("shade", "f4"),  # 0 to 1
        ("plane", "f4"),
    ],
    align=True,  # or a GPU reads and writes it a byte at a time
)


class Canvas(NamedTuple):
    """What to draw, and where it ends up. Later shapes cover earlier ones."""

    shapes: Array  # [planes, capacity] of SHAPE; unused ones have an empty box
    counts: Array  # [planes]
    pixels: Array  # [planes, size, size] of uint8

    @classmethod
    def blank(cls, device: Device, planes: int, size: int, capacity: int) -> "Canvas":
        return cls(
            shapes=device.put(np.zeros((planes, capacity), SHAPE)),
            counts=device.put(np.zeros(planes, np.int32)),
            pixels=device.put(np.zeros((planes, size, size), np.uint8)),
        )


CanvasFields: TypeAlias = Any  # a `Canvas`, or any other batch that has its fields


class Renderer(Protocol):
    name: str  # "gl" or "kernel"
    description: str

    def draw(self) -> None:
        """Overwrite the canvas's pixels with its shapes, on black."""

    def close(self) -> None: ...


@device_function
def clear(canvas: CanvasFields, plane: int) -> None:
    for slot in range(canvas.counts[plane]):
        shape = canvas.shapes[plane, slot]
        shape.right = shape.left
    canvas.counts[plane] = 0


@device_function
def add_stroke(
    canvas: CanvasFields,
    plane: int,
    start: complex,
    tip: complex,
    radius: float,
    tip_radius: float,
    shade: float,
) -> None:
    """Add a stroke to a plane, unless it falls outside."""
    size = F(canvas.pixels.shape[1])
    margin = max(radius, tip_radius)  # pixel centres up to half a pixel further out are touched
    left = max(min(start.real, tip.real) - margin, F(0))
    top = max(min(start.imag, tip.imag) - margin, F(0))
    right = min(max(start.real, tip.real) + margin, size)
    bottom = min(max(start.imag, tip.imag) + margin, size)
    if left > right or top > bottom:
        return
    shape = canvas.shapes[plane, canvas.counts[plane]]
    canvas.counts[plane] += 1
    shape.left, shape.top = F(math.floor(left)), F(math.floor(top))
    shape.right, shape.bottom = F(math.ceil(right)), F(math.ceil(bottom))
    along = tip - start
    length = math.sqrt(along.real * along.real + along.imag * along.imag)
    per_pixel = F(1) / max(length, F(1e-6))
    shape.start = start
    shape.direction = along * per_pixel
    shape.length = length
    shape.radius = radius
    shape.taper = (tip_radius - radius) * per_pixel
    shape.shade = shade
    shape.plane = F(plane)


@device_function
def coverage(shape: Record, x: float, y: float) -> float:
    """How much of the pixel centred here the shape covers. Soft edges carry sub-pixel motion."""
    x, y = x - shape.start.real, y - shape.start.imag
    along = min(max(x * shape.direction.real + y * shape.direction.imag, F(0)), shape.length)
    x, y = x - along * shape.direction.real, y - along * shape.direction.imag
    inside = shape.radius + shape.taper * along + F(0.5) - math.sqrt(x * x + y * y)
    return min(max(inside, F(0)), F(1))
