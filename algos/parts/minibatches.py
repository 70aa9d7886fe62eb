"""A cycle, shuffled into minibatches of whole sequences."""

from collections.abc import Iterator

import torch
from torch import Tensor

from algos.contracts import Observation


def minibatches(
    count: int, observation: Observation, state: Tensor, *fields: Tensor
) -> Iterator[tuple[Observation, Tensor, tuple[Tensor, ...]]]:
    """One pass over [T, envs] tensors. Each sequence comes with the `state` that it began with.

    Without memory, each step is a sequence.
    """
    length = len(fields[0]) if state.shape[1] else 1
    sequences = fields[0].shape[:2].numel() // length
    order = torch.randperm(sequences, device=state.device)

    def shuffled(values: Tensor) -> tuple[Tensor, ...]:
        by_sequence = values.reshape(length, sequences, *values.shape[2:])
        return by_sequence.index_select(1, order).chunk(count, dim=1)

    states = (state[order] if state.shape[1] else state.new_zeros(sequences, 0)).chunk(count)
    seen = zip(*map(shuffled, observation.values()), strict=True)
    for parts, begun, *rest in zip(seen, states, *map(shuffled, fields), strict=True):
        yield dict(zip(observation, parts, strict=True)), begun, tuple(rest)
