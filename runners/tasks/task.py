"""What the rest of `runners` may ask of a task."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, ClassVar, Literal, Protocol, TypeAlias

import numpy as np
import torch
from torch import Tensor

from algos import Env, EnvSpec, Policy
from runners.analysis.games import Film, film_of_env
from runners.analysis.intervals import interval
from runners.config.schema import Config
from runners.config.values import Flat
from runners.errors import UsageError, as_usage_errors
from runners.training.agent import make_setup

Use: TypeAlias = Literal["training", "graph", "evaluation", "watching"]


class Companion(Protocol):
    """Something that the task keeps beside the learner while it trains."""

    def advance(self, passed: Callable[[int], bool]) -> None:
        """After each cycle. `passed` tells if that reached a multiple of a number of steps."""

    def state_dict(self) -> dict[str, Any]: ...

    def load_state_dict(self, state: dict[str, Any]) -> None: ...


class Task:
    """A subclass gives its `Settings` and `open`. The class methods serve to resolve settings."""

    Settings: ClassVar[type[Config]]
    kind: ClassVar[str]  # as messages name it
    code: ClassVar[tuple[str, ...]]  # patterns for the files that decide how it plays
    packages: ClassVar[tuple[str, ...]]  # whose versions a run records

    def __init__(self, config: Any) -> None:
        self.config, self.headline = config, self.headline_of(dict(config))

    @classmethod
    def headline_of(cls, settings: Mapping[str, Any]) -> str:
        """The score by which a run is judged."""
        return "return"

    @classmethod
    def presets(cls, setting: Callable[[str], str]) -> tuple[str, ...]:
        """Each INPUT of `[for.ALGO.INPUT]` that holds, from the most general."""
        raise NotImplementedError

    @classmethod
    def respelled(cls, layer: Flat) -> Flat:
        """Before its keys are looked up."""
        return layer

    @classmethod
    def as_played(cls, layer: Flat) -> Flat:
        """For scoring and watching, where what training was given no longer holds."""
        return layer

    @classmethod
    def merged(cls, layers: list[Flat]) -> Flat:
        return {key: value for layer in layers for key, value in layer.items()}

    @classmethod
    def before_format_3(cls, stored: Flat) -> Flat:
        """An older run's settings, with what it meant by those that it lacks."""
        return {key: value for key, value in stored.items() if key != "episode_limit"}

    @property
    def name(self) -> str:
        return str(Path(self.config.env).name)

    @property
    def slug(self) -> str:
        """For the name of a run's folder."""
        return self.name.rpartition(":")[2].removesuffix(".py")

    def open(self, envs: int, device: torch.device, use: Use = "training") -> Env:
        """`graph` is training that would be captured, if the env allowed."""
        raise NotImplementedError

    def open_scripted(self, player: str, envs: int, device: torch.device) -> Env:
        """For evaluation, with a built-in player that needs no actions."""
        raise UsageError(f"{player} cannot play {self.name}")

    def refuse_oversized(self, spec: EnvSpec, device: torch.device) -> None:
        """Before the batch is made."""
        bytes_each = (self.config.learner.cycle + 1) * spec.working_bytes
        with as_usage_errors():
            make_setup(self.config, spec, device).reserve("envs", spec.envs, bytes_each)

    def readings(self, spec: EnvSpec) -> dict[str, str]:
        """What each part of the observation is, in words."""
        return {
            key: f"{'an image' if len(shape) == 3 else 'a vector'} of {' x '.join(map(str, shape))}"
            for key, shape in spec.shapes.items()
        }

    def companion(self, env: Env, learner: Policy) -> Companion | None:
        return None

    def seat(self, env: Env, policy: Policy) -> None:
        """Give an env for evaluation whatever it needs of the policy that it scores."""

    def most_games_at_once(self, games: int, device: torch.device) -> int:
        return int(self.config.envs)

    def report(self, scores: dict[str, Tensor], envs: int) -> dict[str, Any]:
        """From each game's scores, which were played `envs` at a time."""
        names = dict.fromkeys(["return", self.headline])
        return {"games": len(scores["return"])} | {name: interval(scores[name]) for name in names}

    def spec_to_play(self, trained: EnvSpec) -> EnvSpec:
        """That of one game, for a policy that learned from this."""
        return trained

    def translators(self, spec: EnvSpec) -> "Translators":
        return Translators(spec)

    def film(
        self,
        name: str,
        policy: Policy | None,
        device: torch.device,
        seed: int,
        look: tuple[int, int],
    ) -> Film:
        """One game. `look` is the greatest frame rate and height that are wanted."""
        assert policy is not None
        return film_of_env(self.open(1, device, "watching"), policy, seed, *look)


class Translators:
    """Between the env's own observations and actions, one or a batch, and the learner's."""

    def __init__(self, spec: EnvSpec) -> None:
        self.spec = spec

    def observation(self, given: Any, mask: Any) -> tuple[dict[str, np.ndarray], bool]:
        """A batch of it, and whether it was one already."""
        shapes = self.spec.shapes
        parts = given if isinstance(given, dict) else {next(iter(shapes)): given}
        found = {key: np.shape(value) for key, value in parts.items()}
        batch = next(iter(found.values()))[:1] if found != shapes else ()
        if found != {key: (*batch, *shape) for key, shape in shapes.items()}:
            raise UsageError(f"this policy takes {shapes} or a batch of that, not {found}")
        seen = {}
        for key, example in self.spec.blank().items():
            array, wanted = np.asarray(parts[key]), example.numpy().dtype
            if wanted == np.uint8 and array.dtype != np.uint8:
                raise UsageError(f"frames must be uint8, not {array.dtype}")
            seen[key] = array.astype(wanted).reshape(-1, *example.shape)
        return seen, bool(batch)

    def actions(self, chosen: np.ndarray) -> np.ndarray:
        return chosen
