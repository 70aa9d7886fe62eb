"""The game, as scalar functions over one game's slice of the state. See `render.kernel`.

Positions, velocities and headings are complex numbers: multiplying by a unit one rotates, and a
positive angle is to the left.
"""
