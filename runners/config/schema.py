"""Every setting of a run."""

from typing import Annotated, Literal

from pydantic import Field, SerializeAsAny

import algos
from algos.parts.encoders import NetworkSettings
from render.choose import RendererName
from runners.doom.settings import DoomSettings
from spacewar.kernels.state import HEURISTICS
from spacewar.rewards import Weights
from spacewar.rules import Rules
from spacewar.seats import ActionName, Seat, View
from spacewar.settings import Settings

SPACEWAR, DOOM = "spacewar", "doom"
MOST_GAMES = 10**7
Steps = Annotated[int, Field(ge=1, le=10**15)]
_SEAT = Seat.model_fields


class Config(Settings):
    """The task is `env` to `weights`; the learner is `algo`, `backbone`, `network`, `learner`."""

    algo: str = "a2c"
    """A name or a .py file."""
    backbone: str = "auto"
    """auto, mlp, cnn, nature, impala, sigmoid, tanh or a .py file."""
    normalise: bool = False
    """Standardise vector observations by their running statistics."""
    steps: Steps = 1_000_000
    """Decisions, summed over envs."""
    envs: int = Field(64, ge=1, le=2**24)
    """Games played at once."""
    seed: int = Field(0, ge=0, lt=2**63)

    env: str = SPACEWAR
    episode_limit: int = Field(default=0, ge=0, le=10**9)
    """Decisions after which a Gymnasium env is cut off, in place of its own limit; 0 for that."""
    endless_limit: int = Field(default=10_000, ge=1, le=10**9)
    """The same for an env that declares no limit."""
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

    device: str = Field("auto", pattern=r"^(auto|cpu|cuda(:\d{1,3})?)$")
    renderer: RendererName = "auto"
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """Of the backbone. `auto` is bfloat16 for images where the hardware has it."""
    threads: int = Field(0, ge=0, le=1024)
    """0 for one a core, up to 8."""
    processes: Literal["auto", "always", "never"] = "auto"
    """Whether each Gymnasium env gets a process; `auto` is yes if it is slow or has images."""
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
    rules: Rules = Rules()
    view: View = View()
    weights: Weights = Weights()
    doom: DoomSettings = DoomSettings()


# Unless set, each of these is `steps` divided by this.
SHARES_OF_STEPS = {"schedule_steps": 1, "log_every": 200, "checkpoint_every": 10, "eval_every": 5}

SPACEWAR_ONLY = (
    *("obs", "opponents", "actions", "repeat", "sort", "reward", "renderer"),
    *("pool_versions", "pool_size", "rules", "view", "weights"),
)

GYM_ONLY = ("episode_limit", "endless_limit")
TASK = {"env", "doom", *GYM_ONLY, *SPACEWAR_ONLY} - {"renderer"}
MACHINE = ("device", "renderer", "threads", "processes", "graphs", "fused")

# These say where a run goes on and what it records; not what it learns.
BOOKKEEPING = (
    *MACHINE,
    *("clips", "log_every", "checkpoint_every", "checkpoint_share"),
    *("eval_every", "eval_games", "final_games"),
)
