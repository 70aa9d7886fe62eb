"""State that `nn.Module` does not look after: optimisers, schedulers and the like."""

from collections import Counter, OrderedDict, deque
from collections.abc import Iterator, Mapping
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

_PLAIN = (type(None), bool, int, float, complex, str, bytes, torch.dtype, torch.device, torch.Size)


def unregistered(root: nn.Module) -> Iterator[tuple[str, Any]]:
    """All with a `state_dict` that is not a child of `root`, in attributes or containers."""
    seen = {id(module) for module in root.modules()}

    def search(name: str, value: Any) -> Iterator[tuple[str, Any]]:
        if id(value) in seen or isinstance(value, (*_PLAIN, Tensor, type, ModuleType)):
            return
        if hasattr(value, "state_dict") and hasattr(value, "load_state_dict"):
            yield name, value
            return
        seen.add(id(value))
        parts: Any = getattr(value, "__dict__", {}).items()
        if isinstance(value, Mapping | list | tuple | deque):
            parts = value.items() if isinstance(value, Mapping) else enumerate(value)
        for key, part in parts:
            yield from search(f"{name}.{key}", part)
        if isinstance(value, set | frozenset) and any(hasattr(x, "state_dict") for x in value):
            raise ValueError(f"{name.lstrip('.')} cannot be saved: a set has no order; use a list")

    for path, module in root.named_modules():
        for name, value in vars(module).items():
            yield from search(f"{path}.{name}", value)


def plain(state: Any, name: str) -> Any:
    """As tensors and plain values, which are all that a checkpoint may hold."""
    if isinstance(state, np.generic):
        state = state.item()
    if type(state) in _PLAIN or isinstance(state, Tensor):
        return state
    if isinstance(state, dict):
        parts = {plain(key, name): plain(part, f"{name}.{key}") for key, part in state.items()}
        return type(state)(parts) if type(state) in (Counter, OrderedDict) else parts
    if type(state) in (list, tuple, set):
        return type(state)(plain(part, name) for part in state)
    raise ValueError(
        f"{name.lstrip('.')} cannot be saved: it holds a {type(state).__name__}, "
        "and a checkpoint takes only tensors and plain values"
    )
