"""The settings that every run has."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, SerializeAsAny

import algos
from algos.parts.encoders import NetworkSettings

MOST_GAMES = 10**7
Steps = Annotated[int, Field(ge=1, le=10**15)]


class Config(BaseModel):
    """A task's subclass adds its own. The learner is `algo`, `backbone`, `network`, `learner`."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )

    algo: str = "a2c"
    """A name or a .py file."""
    backbone: str = "auto"
    """auto, mlp, cnn, grid, nature, impala, sigmoid, tanh or a .py file."""
    normalise: bool = False
    """Standardise vector observations by their running statistics."""
    steps: Steps = 1_000_000
    """Decisions, summed over envs."""
    envs: int = Field(64, ge=1, le=2**24)
    """Games played at once."""
    seed: int = Field(0, ge=0, lt=2**63)
    init_from: str | None = None
    """A player whose weights the policy starts from."""

    env: str
    """A task's name, an id or a .py file."""

    device: str = Field("auto", pattern=r"^(auto|cpu|cuda(:\d{1,3})?)$")
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """Of the backbone. `auto` is bfloat16 for images where the hardware has it."""
    threads: int = Field(0, ge=0, le=1024)
    """0 for one a core, up to 8."""
    processes: Literal["auto", "always", "never"] = "auto"
    """`always` gives each copy of an env a process; `auto` shares the cores if that is quicker."""
    graphs: bool = True
    """Replay whole cycles as CUDA graphs where the env and the algorithm allow."""
    fused: bool = True
    """On a CPU, run the built-in networks and traces as kernels where that gives the same."""
    compiled: bool = False
    """Run the game and one of the 2006 report's online learners as one CPU kernel."""

    schedule_steps: Steps = 1
    """Steps after which schedules hold their last values; by default `steps`."""
    log_every: Steps = 1
    """By default `steps` / 200, or 256 cycles if that is less."""
    checkpoint_every: Steps = 1
    """By default `steps` / 10."""
    checkpoint_share: float = Field(0.02, gt=0, le=1)
    """A periodic checkpoint is skipped if saving would pass this share of the training time.
    Giving `checkpoint_every` makes it 1."""
    eval_every: Steps = 1
    """By default `steps` / 5."""
    eval_games: int = Field(32, ge=0, le=MOST_GAMES)
    """Games in each periodic evaluation."""
    final_games: int = Field(200, ge=0, le=MOST_GAMES)
    """Games in the evaluation that ends the run."""
    clips: bool = True
    """Add a short clip to TensorBoard every `eval_every` steps, as far as 2% of the time allows."""

    learner: SerializeAsAny[algos.Settings] = algos.Settings()
    network: NetworkSettings = NetworkSettings()

    def unused(self) -> set[str]:
        """The settings that others make pointless."""
        return set()


# Unless set, each of these is `steps` divided by this.
SHARES_OF_STEPS = {"schedule_steps": 1, "log_every": 200, "checkpoint_every": 10, "eval_every": 5}

MACHINE = ("device", "renderer", "threads", "processes", "graphs", "fused")

# These say where a run goes on and what it records; not what it learns.
BOOKKEEPING = (
    *MACHINE,
    *("clips", "log_every", "checkpoint_every", "checkpoint_share"),
    *("eval_every", "eval_games", "final_games"),
)
