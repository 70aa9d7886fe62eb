"""The task of Felix Yu's post, and the ways in which it may be changed."""

from typing import Literal, Self

from pydantic import Field, model_validator

from spacewar.settings import NonNegative, Settings

EPISODE_TICS = 2100
TICS_A_SECOND = 35


class DoomSettings(Settings):
    screen: Literal["160x120", "320x240", "640x480"] = "160x120"
    """What the engine draws."""
    top: float = Field(0.0, ge=0, le=1)
    """With `bottom`, the band of the screen that is kept, as shares of its height."""
    bottom: float = Field(1.0, ge=0, le=1)
    frame_width: int = Field(64, ge=16, le=640)
    """The band is resized to this and `frame_height`."""
    frame_height: int = Field(64, ge=16, le=480)
    frames: int = Field(4, ge=1, le=32)
    """Stacked in an observation."""
    tics: int = Field(4, ge=1, le=100)
    """For which each action is held."""
    hud: bool = True
    ammunition_cost: NonNegative = 0.1
    """Paid in a step in which ammunition falls."""
    ammunition_ramp: int = Field(0, ge=0, le=10**15)
    """Decisions of training over which that cost rises from a third of it."""
    health_cost: NonNegative = 0.1

    @model_validator(mode="after")
    def _has_a_band(self) -> Self:
        if self.bottom - self.top < 0.02:
            raise ValueError("bottom must be at least 0.02 more than top")
        return self
