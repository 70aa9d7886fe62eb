"""A reward is weights on a step's events, or the user's own function of them."""

from collections.abc import Callable
from functools import cache
from types import FunctionType
from typing import Annotated, Any, TypeAlias

import numba
from numba.core.errors import NumbaError
from numba.extending import register_jitable
from pydantic import Field

from render.kernel import Array, F, Kernel, device_function
from spacewar.kernels.state import EVENT_NAMES, EVENTS
from spacewar.settings import Settings

RewardFunction: TypeAlias = Callable[[Any], float]
Weight = Annotated[float, Field(ge=-1e9, le=1e9)]


class Weights(Settings):
    """The reward for one of each event. Events are summed over the ticks of a decision."""

    alive: Weight = 0.0
    """Ticks begun alive."""
    damage: Weight = 0.0
    """Health lost."""
    death: Weight = 0.0
    hits: Weight = 0.0
    """Own bullets that struck a ship."""
    speed: Weight = 0.0
    speed_squared: Weight = 0.0
    thrust: Weight = 0.0
    """Ticks with this key held; likewise `turn` and `fire`."""
    turn: Weight = 0.0
    fire: Weight = 0.0
    outlived: Weight = 0.0
    """Other ships that died while this one lived."""


_SURVIVAL = {"alive": 0.008, "damage": -0.25, "death": -1, "thrust": -0.012, "turn": -0.002}
_KEY_COSTS = dict.fromkeys(("thrust", "turn", "fire"), -0.03333)
REWARDS = {
    "survival": Weights(**_SURVIVAL),
    "combat": Weights(**_SURVIVAL, hits=0.15, outlived=0.5),
    "sparse": Weights(death=-1),
    "sarsa-2006": Weights(alive=1, damage=-5, death=-20, **_KEY_COSTS),
    "olgarb-2006": Weights(alive=1, damage=-1000, death=-10_000, speed_squared=-1, **_KEY_COSTS),
    "tabular-q-2006": Weights(alive=1, damage=-5),
}


@cache
def reward_kernel(function: RewardFunction) -> Kernel:
    """Compile `function(events) -> float`, with the helpers beside it, to run with the game."""
    for helper in function.__globals__.values():
        if isinstance(helper, FunctionType) and helper.__module__ == function.__module__:
            register_jitable(helper)
    compiled = numba.njit(function, error_model="numpy")
    try:
        compiled.compile(numba.float32(numba.from_dtype(EVENTS)))
    except (NumbaError, KeyError) as error:  # the latter for an unknown event
        cause = next(line for line in str(error).splitlines() if "pipeline" not in line)
        raise ValueError(
            f"the reward function does not compile ({cause}); it must return a number made from "
            f"the events {', '.join(EVENT_NAMES)} with what Numba supports"
        ) from error

    @device_function
    def score(index: int, batch: tuple[Array, Array, Array]) -> None:
        events, valid, reward = batch
        reward[index] = compiled(events[index]) if valid[index] else F(0)

    return score
