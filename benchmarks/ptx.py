"""Counts the instructions of the game's step as a GPU would get it. It needs no GPU."""

import re
from types import SimpleNamespace
from unittest import mock

from render.cuda import compile_to_ptx
from spacewar.env import Spacewar
from spacewar.kernels.step import step_game

if __name__ == "__main__":
    h100 = SimpleNamespace(compute_capability=(9, 0))
    with mock.patch("numba.cuda.dispatcher.get_current_device", lambda: h100):
        ptx = compile_to_ptx(step_game, Spacewar(2).world)
    print(len(re.findall(r"^\s+[a-z@].*;$", ptx, re.MULTILINE)), "instructions")
