"""Vectors on a torus."""

import math

from render.kernel import Array, F, Record, device_function


@device_function
def dot(a: complex, b: complex) -> float:
    return a.real * b.real + a.imag * b.imag


@device_function
def length(vector: complex) -> float:
    return math.sqrt(dot(vector, vector))


@device_function
def unit(vector: complex) -> complex:
    return vector * (F(1) / max(length(vector), F(1e-12)))


@device_function
def angle(vector: complex) -> float:
    """`atan2` to 1e-5 (Abramowitz and Stegun 4.4.47). The library's costs a third of a step."""
    x, y = abs(vector.real), abs(vector.imag)
    ratio = min(x, y) / max(x, y, F(1e-30))
    square = ratio * ratio
    result = F(0.1801410) + square * (F(-0.0851330) + square * F(0.0208351))
    result = ratio * (F(0.9998660) + square * (F(-0.3302995) + square * result))
    # Reflect into the right octant by signs: branches here would be unpredictable.
    result = F(math.pi / 4) - math.copysign(F(math.pi / 4) - result, x - y)
    result = F(math.pi / 2) - math.copysign(F(math.pi / 2) - result, vector.real)
    return math.copysign(result, vector.imag)


@device_function
def _fold(value: float, size: float) -> float:
    return value - math.copysign(size * F(abs(value) > F(0.5) * size), value)


@device_function
def wrap(rules: Record, point: complex) -> complex:
    """Bring a point at most one arena away back in. The arena is centred on 0."""
    return complex(_fold(point.real, rules.width), _fold(point.imag, rules.height))


@device_function
def offset(rules: Record, origin: Record, body: Record) -> complex:
    """The shortest way from one body to another."""
    return wrap(rules, body.position - origin.position)


@device_function
def squared_distance(rules: Record, a: Record, b: Record) -> float:
    """The squared length of `offset`, at half the cost."""
    way = b.position - a.position
    x, y = abs(way.real), abs(way.imag)
    x, y = min(x, rules.width - x), min(y, rules.height - y)
    return x * x + y * y


@device_function
def nearest(rules: Record, origin: Record, bodies: Array, skip: int) -> int:
    """The index of the closest living body other than `skip`, or -1."""
    best, best_distance = -1, F(1e30)
    for index in range(len(bodies)):
        distance = squared_distance(rules, origin, bodies[index])
        if (distance < best_distance) & bodies[index].alive & (index != skip):
            best, best_distance = index, distance
    return best
