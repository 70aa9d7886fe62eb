"""moderngl beside CUDA: shapes go in and frames come out without leaving the card."""

import os
from contextlib import suppress
from typing import Any

import moderngl
from cuda.bindings import driver

from render.cuda import Cuda
from render.gl import Framebuffer, OpenGlUnavailableError, open_context
from render.shapes import Canvas

_MOST_EGL_DEVICES = 32  # as many as glcontext lists


class InteropRenderer:
    """Draws a canvas that lives in GPU memory. OpenGL calls cannot be captured in a graph."""

    name = "gl"

    def __init__(self, canvas: Canvas, device: Cuda) -> None:
        self._context = _context_on_card(device.index)
        self.description = f"OpenGL on {self._context.info['GL_RENDERER']}"
        self._framebuffer = Framebuffer(self._context, canvas, instanced=True)
        self._canvas = canvas
        self._device = device
        with self._context:
            self._pixels = self._context.buffer(reserve=canvas.pixels.nbytes, dynamic=True)
            self._shared_shapes = _share(self._framebuffer.shapes)
            self._shared_pixels = _share(self._pixels)

    def draw(self) -> None:
        with self._context:
            self._copy(self._canvas.shapes, self._shared_shapes, to_opengl=True)
            self._framebuffer.draw(self._canvas.shapes.size, into=self._pixels)
            self._copy(self._canvas.pixels, self._shared_pixels, to_opengl=False)

    def _copy(self, array: Any, shared: Any, *, to_opengl: bool) -> None:
        stream = driver.CUstream(self._device.current_stream())
        ours = array.__cuda_array_interface__["data"][0]
        _check(driver.cuGraphicsMapResources(1, shared, stream))
        theirs, _ = _check(driver.cuGraphicsResourceGetMappedPointer(shared))  # may move each time
        target, source = (theirs, ours) if to_opengl else (ours, theirs)
        _check(driver.cuMemcpyDtoDAsync(target, source, array.nbytes, stream))
        _check(driver.cuGraphicsUnmapResources(1, shared, stream))

    def close(self) -> None:
        with self._context:
            for shared in (self._shared_shapes, self._shared_pixels):
                _check(driver.cuGraphicsUnregisterResource(shared))
        self._context.release()


def _context_on_card(card: int) -> moderngl.Context:
    """EGL numbers its devices in its own order, and counts software ones, so ask each."""
    # glcontext obeys this variable, whatever index it is given.
    for egl_index in range(1 if "GLCONTEXT_DEVICE_INDEX" in os.environ else _MOST_EGL_DEVICES):
        with suppress(OpenGlUnavailableError):
            context = open_context(device_index=egl_index)
            every = driver.CUGLDeviceList.CU_GL_DEVICE_LIST_ALL
            status, found, cards = driver.cuGLGetDevices(1, every)
            if status == driver.CUresult.CUDA_SUCCESS and found and int(cards[0]) == card:
                return context
            context.release()
    raise OpenGlUnavailableError(
        f"no OpenGL context opens on cuda:{card}; install NVIDIA's EGL library (in a container, "
        "add `graphics` to NVIDIA_DRIVER_CAPABILITIES), unset GLCONTEXT_DEVICE_INDEX, "
        "or use --renderer kernel"
    )


def _share(buffer: moderngl.Buffer) -> Any:
    return _check(driver.cuGraphicsGLRegisterBuffer(buffer.glo, 0))[0]


def _check(result: tuple[Any, ...]) -> tuple[Any, ...]:
    if result[0] != driver.CUresult.CUDA_SUCCESS:
        raise RuntimeError(f"sharing a buffer between OpenGL and CUDA failed: {result[0].name}")
    return result[1:]
