"""Starting an algorithm from another run's weights."""

import logging
from pathlib import Path

import torch
from torch import nn

from algos import Algorithm
from runners.errors import UsageError
from runners.runs import formats


def start_from(file: Path, algorithm: Algorithm) -> None:
    """The policy takes every tensor that fits, and so do its copies, such as a target network."""
    policy, stored = algorithm.policy, formats.read(file, lazily=True)["policy"]
    stored, own = formats.widened(stored, policy, stored), policy.state_dict()
    fitting = {
        key: value
        for key, value in stored.items()
        if torch.is_tensor(value) and getattr(own.get(key), "shape", None) == value.shape
    }
    weights = dict(policy.named_parameters())
    fresh = [key for key in weights if key not in fitting]
    if fresh and (
        len(fresh) == len(weights) or any(k.startswith("network.backbone") for k in fresh)
    ):
        raise UsageError(f"{file} holds another network: it has nothing that fits {fresh[0]}")
    if fresh:  # as when an actor-critic's weights start a value learner
        parts = dict.fromkeys(".".join(key.split(".")[:2]) for key in fresh)
        logging.getLogger(__name__).warning(
            "%s has no %s, which starts anew", file, " or ".join(parts)
        )
    inside = set(policy.modules())
    outside = [each for each in algorithm.modules() if each not in inside]
    copies = [(copy, part) for copy in outside for part in inside if _is_copy(copy, part)]
    policy.load_state_dict(fitting, strict=False)
    for copy, part in copies:
        copy.load_state_dict(part.state_dict())


def _is_copy(one: nn.Module, other: nn.Module) -> bool:
    """Matrices begin at random, so equal ones are no accident."""
    pairs = list(zip(one.parameters(), other.parameters(), strict=False))
    has_matrix = type(one) is type(other) and any(each.ndim > 1 and each.any() for each, _ in pairs)
    return has_matrix and all(torch.equal(*pair) for pair in pairs)
