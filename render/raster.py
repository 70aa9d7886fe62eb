"""The kernel rasteriser: for machines without OpenGL, and for CUDA graphs."""

import numpy as np

from render.kernel import GPU_LANES, Device, F, device_function
from render.shapes import Canvas, coverage


class KernelRenderer:
    name = "kernel"
    description = "kernel rasteriser"

    def __init__(self, canvas: Canvas, device: Device) -> None:
        kernel = draw_columns if device.is_gpu else draw_plane
        self._draw = device.bind(kernel, len(canvas.counts) * device.lanes, canvas)

    def draw(self) -> None:
        self._draw()

    def close(self) -> None:
        pass


@device_function
def draw_plane(plane: int, canvas: Canvas) -> None:
    _draw(canvas, plane, 0, 1)


@device_function
def draw_columns(index: int, canvas: Canvas) -> None:
    """A warp draws a plane. Each thread owns every 32nd column, so none waits for another."""
    _draw(canvas, index // GPU_LANES, index % GPU_LANES, GPU_LANES)


@device_function
def _draw(canvas: Canvas, plane: int, lane: int, lanes: int) -> None:
    pixels = canvas.pixels[plane]
    size = np.uint32(len(pixels))  # unsigned indices skip the check for negative ones
    for y in range(size):
        for turn in range((size - lane + lanes - 1) // lanes):
            pixels[y, np.uint32(lane + turn * lanes)] = 0
    for slot in range(canvas.counts[plane]):
        shape = canvas.shapes[plane, slot]
        shade = shape.shade * F(255)
        first = int(shape.left) + ((lane - int(shape.left)) & (lanes - 1))
        for y in range(np.uint32(shape.top), np.uint32(shape.bottom)):
            for x in range(np.uint32(first), np.uint32(shape.right), np.uint32(lanes)):
                below = F(pixels[y, x])
                covered = coverage(shape, F(x) + F(0.5), F(y) + F(0.5))
                pixels[y, x] = np.uint8(below + (shade - below) * covered + F(0.5))
