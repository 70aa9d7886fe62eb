"""The settings of a run on an id, or on a file."""

from pydantic import Field, JsonValue, field_validator

from runners.config.schema import Config
from runners.config.values import flatten


class GymConfig(Config):
    episode_limit: int = Field(default=0, ge=0, le=10**9)
    """Decisions after which an episode is cut off, in place of the env's own limit; 0 for that."""
    endless_limit: int = Field(default=27_000, ge=1, le=10**9)
    """The same for an env that declares no limit."""
    layout: tuple[str, ...] = ()
    """How arrays are read: flat, chw, hwc or bytes; or for one part, PART:chw."""
    masks: bool = True
    """Keep to the env's `action_mask` or `action_masks()`, if it has one."""
    preprocess: bool = True
    """Give an Atari game its usual frames."""
    options: dict[str, JsonValue] = Field(default_factory=dict)
    """Passed to whatever makes the env."""

    @field_validator("options", mode="before")
    @classmethod
    def _can_be_stored(cls, options: dict[str, object]) -> dict[str, object]:
        if None in flatten(options).values():
            raise ValueError("a config file cannot hold None; leave that option out")
        return {
            key: list(each) if isinstance(each, tuple) else each for key, each in options.items()
        }
