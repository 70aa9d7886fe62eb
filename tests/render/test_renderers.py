import ctypes.util
import sys

import numba
import numpy as np
import pytest

from render import gl, shapes
from render.choose import open_renderer
from render.kernel import Cpu, F
from render.shapes import Canvas

add_stroke, clear = (numba.njit(each.py_func) for each in (shapes.add_stroke, shapes.clear))
needs_opengl = pytest.mark.skipif(
    sys.platform == "linux" and not ctypes.util.find_library("EGL"), reason="no libEGL"
)
RENDERERS = [pytest.param("gl", marks=needs_opengl), "kernel"]


def stroke(canvas, plane, start, tip, *numbers):
    add_stroke(canvas, plane, np.complex64(start), np.complex64(tip), *map(F, numbers))


def random_canvas(seed, planes=20, size=64):
    rng, canvas = np.random.default_rng(seed), Canvas.blank(Cpu(), planes, size, capacity=6)
    for plane in range(planes):
        for _ in range(rng.integers(1, 7)):
            start = complex(*rng.uniform(-5, size + 5, 2))
            tip = start + complex(*rng.normal(0, 6, 2)) * rng.integers(2)
            stroke(canvas, plane, start, tip, *rng.uniform(0, 9, 2), rng.random())
    return canvas


def drawn(name, canvas):
    renderer = open_renderer(name, canvas, Cpu())
    renderer.draw()
    renderer.close()
    return canvas.pixels.astype(int)


@needs_opengl
@pytest.mark.parametrize(("planes", "size"), [(1, 16), (20, 64), (201, 84), (600, 64)])
def test_the_rasterisers_agree_within_three_grey_levels(planes, size):
    frames = [drawn(name, random_canvas(size, planes, size)) for name in ("gl", "kernel")]
    assert frames[0].max() > 50
    assert abs(frames[0] - frames[1]).max() <= 3


@pytest.mark.parametrize("name", RENDERERS)
def test_a_disc_keeps_its_area_and_its_place_to_a_fraction_of_a_pixel(name):
    canvas = Canvas.blank(Cpu(), 1, 32, capacity=1)
    stroke(canvas, 0, 10.3 + 20.6j, 10.3 + 20.6j, 4, 4, 1)
    frame, centres = drawn(name, canvas)[0] / 255, np.arange(32) + 0.5
    assert frame.sum() == pytest.approx(np.pi * 16, rel=0.02)
    assert np.average(centres, weights=frame.sum(axis=0)) == pytest.approx(10.3, abs=0.02)
    assert np.average(centres, weights=frame.sum(axis=1)) == pytest.approx(20.6, abs=0.02)


@pytest.mark.parametrize("name", RENDERERS)
def test_later_shapes_cover_earlier_ones_and_none_spills_or_lingers(name):
    canvas = Canvas.blank(Cpu(), 3, 16, capacity=2)
    renderer = open_renderer(name, canvas, Cpu())
    stroke(canvas, 1, 8 + 8j, 8 + 8j, 100, 100, 1)
    stroke(canvas, 1, 8 + 8j, 8 + 8j, 3, 3, 0.2)
    renderer.draw()
    assert (canvas.pixels[1, 0, 0], canvas.pixels[1, 8, 8]) == (255, 51)
    assert not canvas.pixels[[0, 2]].any()
    clear(canvas, 1)
    renderer.draw()
    assert not canvas.pixels.any()
    renderer.close()


@needs_opengl
def test_two_live_renderers_do_not_disturb_each_other():
    alone = [drawn("gl", random_canvas(seed)) for seed in (1, 2)]
    canvases = [random_canvas(seed) for seed in (1, 2)]
    renderers = [open_renderer("gl", canvas, Cpu()) for canvas in canvases]
    for turn, which in enumerate([0, 1, 0, 1, 0]):
        if turn == 4:
            renderers[1].close()
        canvases[which].pixels[:] = 7
        renderers[which].draw()
        assert np.array_equal(canvases[which].pixels, alone[which])
    renderers[0].close()


@pytest.fixture
def unknown_driver():
    gl.has_graphics_card.cache_clear()
    yield
    gl.has_graphics_card.cache_clear()


def test_without_opengl_auto_is_the_kernel_and_gl_is_refused(monkeypatch, unknown_driver):
    def fail(**_):
        raise Exception("libEGL.so not loaded")

    monkeypatch.setattr(gl.moderngl, "create_context", fail)
    assert open_renderer("auto", random_canvas(0), Cpu()).name == "kernel"
    with pytest.raises(gl.OpenGlUnavailableError, match=r"not loaded.*apt install libegl1"):
        open_renderer("gl", random_canvas(0), Cpu())


@needs_opengl
@pytest.mark.parametrize(
    ("driver", "chosen"), [("llvmpipe (LLVM 15.0.6)", "kernel"), ("NVIDIA H200/PCIe", "gl")]
)
def test_auto_is_opengl_only_on_a_graphics_card(monkeypatch, unknown_driver, driver, chosen):
    def renamed(real=gl.open_context):
        context = real()
        context.info["GL_RENDERER"] = driver
        return context

    monkeypatch.setattr(gl, "open_context", renamed)
    renderer = open_renderer("auto", random_canvas(0), Cpu())
    assert renderer.name == chosen
    renderer.close()
