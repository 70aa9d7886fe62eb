"""All that we make of an env's spaces: its parts, its actions and its mask."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal

import numpy as np

from runners.errors import RunError, UsageError
from runners.tasks.gym.actions import Actions
from runners.tasks.gym.observations import Part, is_text, leaves, parts_of
from runners.tasks.outcome import Arrays

MASK, UNSEEN_MASK = "action_mask", "info/action_mask"  # the last as in `algos.contracts`


@dataclass(frozen=True)
class Spaces:
    parts: list[Part]
    left_out: list[str]
    actions: Actions
    mask_from: Literal["", "observation", "info", "method"]
    allows_infinity: bool

    @classmethod
    def of(
        cls, env: Any, own: tuple[Any, Any], example: tuple[Any, Any], settings: Any
    ) -> "Spaces":
        """From its `own` spaces, and an `example` of an observation and its info."""
        actions, parts = Actions.of(own[1]), parts_of(own[0], example[0], settings.layout)
        sources: dict[Any, bool] = {
            "observation": any(part.keys[-1:] == (MASK,) for part in parts),
            "info": MASK in example[1],
            "method": masks_method(env) is not None,
        }
        usable = settings.masks and actions.is_discrete
        mask_from = next((source for source, found in sources.items() if found and usable), "")
        texts = ["/".join(map(str, keys)) for keys, leaf in leaves(own[0]) if is_text(leaf)]
        return cls(parts, texts, actions, mask_from, settings.normalise)  # type: ignore[arg-type]

    def as_plain(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> "Spaces":
        parts = [Part(**each) for each in plain["parts"]]
        return replace(cls(**plain), parts=parts, actions=Actions(**plain["actions"]))

    @property
    def mask(self) -> str:
        """Its key in what the learner is given."""
        if self.mask_from == "observation":
            return next(part.name for part in self.parts if part.keys[-1:] == (MASK,))
        return self.mask_from and UNSEEN_MASK

    def read(self, leaves: Sequence[Any], masks: Any, ended: np.ndarray) -> Arrays:
        """From a batch of each part, and of the mask if that comes apart from them."""
        seen = {
            part.name: part.read(values, len(ended), self.allows_infinity)
            for part, values in zip(self.parts, leaves, strict=True)
        }
        if self.mask_from:
            seen[self.mask] = self._checked(seen.get(self.mask, masks), ended)
        return seen

    def _checked(self, masks: Any, ended: np.ndarray) -> np.ndarray:
        size = self.actions.size
        if not (isinstance(masks, np.ndarray) and masks.dtype != object):
            masks = [np.ones(size) if each is None else _flat(each) for each in masks]
        if {np.size(each) for each in masks} != {size}:
            raise RunError(f"{MASK} must have {size} values; or set masks=false")
        legal = np.array(masks, np.float32).reshape(len(ended), size)
        empty = ~legal.any(axis=1)
        if (empty & ~ended).any():
            raise RunError(f"{MASK} allows no action in an episode that has not ended")
        legal[empty] = 1
        return legal


def _flat(mask: Any) -> np.ndarray:
    """Gymnasium's masks for several choices are tuples."""
    return np.hstack(mask) if isinstance(mask, tuple) else np.ravel(mask)


def masks_method(env: Any) -> Any:
    if hasattr(env, "has_wrapper_attr"):
        return (
            env.get_wrapper_attr("action_masks") if env.has_wrapper_attr("action_masks") else None
        )
    return getattr(env, "action_masks", None) or getattr(env.unwrapped, "action_masks", None)


def checked_reset(result: Any) -> tuple[Any, dict[str, Any]]:
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
        raise UsageError("the env's reset must return (observation, info), as in Gymnasium")
    return result


def checked_step(result: Any) -> Any:
    if len(result) != 5:
        raise RunError(
            "the env's step must return (observation, reward, terminated, truncated, info), "
            f"not {len(result)} values as in the old Gym"
        )
    return result


def as_rewards(rewards: Any, count: int) -> np.ndarray:
    try:
        if isinstance(rewards, list):
            rewards = [each if type(each) is float else np.asarray(each).item() for each in rewards]
        checked = np.array(rewards, np.float64).reshape(count)
    except (ValueError, TypeError):
        raise RunError("the env's reward must be one number") from None
    if not np.isfinite(checked.sum()):
        raise RunError("NaN or infinity in the env's reward")
    return checked
