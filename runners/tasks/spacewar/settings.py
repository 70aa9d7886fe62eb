"""The settings of a run on Spacewar."""

from typing import Literal, Self

from pydantic import Field, model_validator

from render.choose import RendererName
from runners.config.schema import Config
from runners.runs import plugins
from spacewar.kernels.state import HEURISTICS
from spacewar.rewards import Weights
from spacewar.rules import RangedRules, Rules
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
    blackout: float = _SEAT["blackout"]  # type: ignore[assignment]
    reward: str = "survival"
    """A preset for `weights`, or a .py file."""
    score: Literal["lifetime", "outlived"] = "lifetime"
    """What runs are judged by. `outlived` is the share of the opponents that died first."""
    renderer: RendererName = "auto"
    rules: Rules = Rules()
    held_out: RangedRules = RangedRules()
    """Rules that take the place of those in `rules` whenever a policy is scored."""
    view: View = View()
    weights: Weights = Weights()

    def unused(self) -> set[str]:
        return {"weights"} if plugins.is_file(self.reward) else set()

    @property
    def scored_rules(self) -> Rules:
        return self.rules.model_copy(update=self.held_out.model_dump(exclude_none=True))

    @model_validator(mode="after")
    def _has_room(self) -> Self:
        for rules in (self.rules, self.scored_rules):
            rules.check_room(ships=1 + len(self.opponents))
        if self.score == "outlived" and not self.opponents:
            raise ValueError("score cannot be outlived when there are no opponents")
        return self
