"""The fixed rule that picks a rasteriser."""

from contextlib import suppress
from typing import Any, Literal, TypeAlias

from render import gl
from render.kernel import Device
from render.raster import KernelRenderer
from render.shapes import Canvas, Renderer

RendererName: TypeAlias = Literal["auto", "gl", "kernel"]


def open_renderer(name: RendererName, canvas: Canvas, device: Device) -> Renderer:
    """`auto` is OpenGL on a graphics card. The kernel is several times as quick as software."""
    if name == "gl":
        return _open_gl(canvas, device)
    if name == "auto" and (device.is_gpu or gl.has_graphics_card()):
        with suppress(gl.OpenGlUnavailableError):
            return _open_gl(canvas, device)
    return KernelRenderer(canvas, device)


def _open_gl(canvas: Canvas, device: Any) -> Renderer:
    if not device.is_gpu:
        return gl.GlRenderer(canvas)
    from render.interop import InteropRenderer

    return InteropRenderer(canvas, device)
