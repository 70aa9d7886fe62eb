"""The fixed rule that picks a rasteriser."""

import logging
from functools import cache
from typing import Any, Literal, TypeAlias

from render.gl import GlRenderer, OpenGlUnavailableError
from render.kernel import Device
from render.raster import KernelRenderer
from render.shapes import Canvas, Renderer

RendererName: TypeAlias = Literal["auto", "gl", "kernel"]


def open_renderer(name: RendererName, canvas: Canvas, device: Device) -> Renderer:
    """`auto` is OpenGL on a CPU if it opens, and the kernel on a GPU, where graphs need it."""
    if name == "kernel" or (name == "auto" and device.is_gpu):
        return KernelRenderer(canvas, device)
    if device.is_gpu:
        from render.interop import InteropRenderer

        gpu: Any = device
        return InteropRenderer(canvas, gpu)
    try:
        return GlRenderer(canvas)
    except OpenGlUnavailableError as error:
        if name == "gl":
            raise
        _warn_once(f"Drawing with the kernel rasteriser: {error}")
        return KernelRenderer(canvas, device)


@cache
def _warn_once(message: str) -> None:
    logging.getLogger(__name__).warning(message)
