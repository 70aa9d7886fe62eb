"""How one ship is driven and what it is told."""

from typing import TYPE_CHECKING, Literal, TypeAlias

from pydantic import Field

from spacewar.kernels.state import ACTIONS, HEURISTICS
from spacewar.rewards import REWARDS, RewardFunction, Weights
from spacewar.settings import Positive, Settings

if TYPE_CHECKING:
    Heuristic: TypeAlias = str
    ActionName: TypeAlias = str
else:
    Heuristic = Literal[HEURISTICS]
    ActionName = Literal[tuple(ACTIONS)]


class View(Settings):
    """How a seat's frames are drawn."""

    camera: Literal["ship", "arena"] = "ship"
    """`ship` is centred on the ship with its nose up; `arena` is fixed and shows everything."""
    span: Positive = 40.0
    """Metres across the `ship` view."""
    size: int = Field(64, ge=16, le=2048, multiple_of=4)
    colour: Literal["grey", "rgb"] = "grey"
    stack: int = Field(2, ge=1, le=32)
    blank: bool = False
    """Leave the frames black, as a control."""


class Seat(Settings):
    """A ship whose time steps are reported to the caller."""

    obs: Literal["vector", "pixels", "both", "none"] = "vector"
    view: View = View()
    sort: bool = True
    """Order the vector's obstacles and opponents by distance."""
    blackout: float = Field(0.0, ge=0, le=1)
    """The chance, at each decision, that the ship senses nothing but itself."""
    actions: tuple[ActionName, ...] = Field(tuple(ACTIONS), min_length=1, max_length=len(ACTIONS))
    repeat: int = Field(3, ge=1, le=100)
    """Ticks for which each action is held."""
    reward: Weights | RewardFunction = REWARDS["survival"]
    learner: bool = True
    """Unless games are played out, a game ends once all its learners are dead."""
    autopilot: Heuristic | None = None
    """A heuristic that flies this ship in place of the caller."""
