"""The settings of a run on Spacewar."""

from typing import Literal, Self

from pydantic import Field, model_validator

from render.choose import RendererName
from runners.config.schema import Config
from runners.runs import plugins
from spacewar.kernels.state import HEURISTICS
from spacewar.rewards import Weights
from spacewar.rules import Rules
from spacewar.seats import ActionName, Seat, View

_SEAT = Seat.model_fields


class SpacewarConfig(Config):
    obs: Literal["vector", "pixels", "both"] = "pixels"
    opponents: tuple[str, ...] = HEURISTICS
    """Heuristics, shipped policies, run folders or `self`."""
    pool_versions: int = Field(50, ge=1, le=10**6)
    """How many times over `schedule_steps` the learner joins the pool that `self` draws from."""
    pool_size: int = Field(20, ge=1, le=1000)
    """The newest versions that the pool keeps."""
    actions: tuple[ActionName, ...] = _SEAT["actions"]  # type: ignore[assignment]
    repeat: int = _SEAT["repeat"]  # type: ignore[assignment]
    sort: bool = _SEAT["sort"]  # type: ignore[assignment]
    reward: str = "survival"
    """A preset for `weights`, or a .py file."""
    renderer: RendererName = "auto"
    rules: Rules = Rules()
    view: View = View()
    weights: Weights = Weights()

    def unused(self) -> set[str]:
        return {"weights"} if plugins.is_file(self.reward) else set()

    @model_validator(mode="after")
    def _has_room(self) -> Self:
        self.rules.check_room(ships=1 + len(self.opponents))
        return self
