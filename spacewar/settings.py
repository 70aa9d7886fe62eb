"""The base of the game's settings, and the types of their values."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

# The bounds keep every quantity, and its square, well inside float32.
Positive = Annotated[float, Field(ge=1e-3, le=1e4)]
NonNegative = Annotated[float, Field(ge=0, le=1e4)]


class Settings(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )
