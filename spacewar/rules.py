"""The arena and its physics. docs/game.md marks each default as published or chosen."""

import cmath
import math
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias

import numpy as np
from pydantic import Field, PlainSerializer, WrapValidator

from spacewar.settings import NonNegative, Positive, Settings

TICK = 0.1  # seconds between the report's decisions
MOST_SHIPS = 64
_MOST_COVER = 0.4  # random placement jams at about 0.55 of the area


def _or_range(value: Any, checked: Any) -> Any:
    """`[1, 7]`, also as text; each end is checked as a single value would be."""
    ends = value.strip(" []()").split(",") if isinstance(value, str) else value
    ends = ends if isinstance(ends, list | tuple) else [ends]
    if any(isinstance(end, bool) for end in ends):
        raise ValueError("it must be a number, or a range of them")
    if len(ends) == 1:
        return checked(ends[0])
    if len(ends) != 2 or checked(ends[0]) > checked(ends[1]):
        raise ValueError("a range is a lowest and a highest value, such as [1, 7]")
    return tuple(map(checked, ends))


_RANGE = WrapValidator(_or_range), PlainSerializer(lambda value: value)
if TYPE_CHECKING:
    PositiveOrRange: TypeAlias = float | tuple[float, float]
    NonNegativeOrRange: TypeAlias = float | tuple[float, float]
else:
    PositiveOrRange = Annotated[Positive, *_RANGE]
    NonNegativeOrRange = Annotated[NonNegative, *_RANGE]


class RangedRules(Settings):
    """The rules that each game may draw for itself, uniformly from a range."""

    obstacle_radius: PositiveOrRange | None = None
    obstacle_speed: NonNegativeOrRange | None = None
    acceleration: NonNegativeOrRange | None = None
    damage_per_speed: NonNegativeOrRange | None = None
    fuel_regeneration: NonNegativeOrRange | None = None
    bullet_speed: NonNegativeOrRange | None = None


class Rules(Settings):
    """Metres and seconds throughout."""

    width: Positive = 80.0
    height: Positive = 60.0
    time_limit: float = Field(300.0, ge=TICK, le=1e6)
    start_gap: NonNegative = 1.0
    """The least distance between surfaces at the start."""

    obstacles: int = Field(6, ge=0, le=1000)
    obstacle_radius: PositiveOrRange = 5.0
    obstacle_speed: NonNegativeOrRange = 3.0
    """Starting speeds are uniform up to this."""

    ship_radius: Positive = 1.0
    health: int = Field(16, ge=1, le=10_000)
    acceleration: NonNegativeOrRange = 6.0
    turn_rate: NonNegative = 150.0
    """Degrees a second."""
    ship_restitution: float = Field(0.75, ge=0, le=1)
    damage_per_speed: NonNegativeOrRange = 0.55
    """An impact costs 1 + floor(this * closing speed)."""
    fuel: float = Field(1.5, ge=TICK, le=1e4)
    """Seconds of thrust in a full tank."""
    fuel_regeneration: NonNegativeOrRange = 0.12
    """Seconds of thrust regained each second."""

    bullet_radius: Positive = 0.2
    bullet_speed: NonNegativeOrRange = 15.0
    bullet_life: float = Field(3.0, ge=TICK, le=1e4)
    reload_time: NonNegative = 0.5
    clip: int = Field(5, ge=0, le=100)
    """Bullets that a ship may have in flight."""

    def range_of(self, name: str) -> tuple[float, float]:
        value = getattr(self, name)
        return value if isinstance(value, tuple) else (value, value)

    @property
    def has_ranges(self) -> bool:
        return any(isinstance(value, tuple) for _, value in self)

    @property
    def largest_radius(self) -> float:
        obstacle = self.range_of("obstacle_radius")[1] if self.obstacles else 0.0
        return max(obstacle, self.ship_radius, self.bullet_radius)

    def check_room(self, ships: int) -> None:
        """Refuse an arena in which bodies could not be placed, or could touch on two sides."""
        least_side = 5 * self.largest_radius + 2 * self.start_gap
        if min(self.width, self.height) < least_side:
            raise ValueError(f"width and height must be at least {least_side:g} for these bodies")
        ship, obstacle = (
            math.pi * (radius + self.start_gap / 2) ** 2
            for radius in (self.ship_radius, self.range_of("obstacle_radius")[1])
        )
        room = _MOST_COVER * self.width * self.height
        if ships > (most := min(int(room / ship), MOST_SHIPS)):
            raise ValueError(f"{ships} ships do not fit this arena; at most {most} do")
        if self.obstacles > (most := int((room - ships * ship) / obstacle)):
            raise ValueError(f"{self.obstacles} obstacles do not fit this arena; at most {most} do")

    def record(self, stride: int, period: int) -> np.ndarray:
        """These rules and what follows from them, as run-time data for the kernels."""
        values = self.model_dump()
        for name in RangedRules.model_fields:
            low, high = self.range_of(name)
            values |= {name: low, f"{name}_range": complex(low, high)}
        values |= {
            "has_ranges": int(self.has_ranges),
            "tick": TICK,
            "stride": stride,
            "period": period,
            "game_ticks": round(self.time_limit / TICK),
            "bullet_ticks": round(self.bullet_life / TICK),
            "reload_ticks": round(self.reload_time / TICK),
            "left_turn": cmath.rect(1, math.radians(self.turn_rate * TICK)),
            "farthest": math.hypot(self.width, self.height) / 2,
            "safe_travel": min(self.width, self.height) / 2 - 2 * self.largest_radius,
        }
        formats = {int: "i4", float: "f4", complex: "c8"}
        dtype = np.dtype([(key, formats[type(value)]) for key, value in values.items()], align=True)
        return np.array([tuple(values.values())], dtype)
