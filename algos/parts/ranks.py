"""Agreement among the processes of a data-parallel run. With one process, none of it does work."""

from functools import partial
from typing import TypeVar

import torch
import torch.distributed as distributed
from torch import Tensor
from torch.utils._pytree import tree_map_only

Value = TypeVar("Value")


def count() -> int:
    return distributed.get_world_size() if _joined() else 1


def own() -> int:
    return distributed.get_rank() if _joined() else 0


def _joined() -> bool:
    return distributed.is_available() and distributed.is_initialized()


def average(*tensors: Tensor) -> None:
    """Replace each by its mean over the ranks, in one exchange."""
    if count() > 1:
        joined = torch.cat([tensor.flatten() for tensor in tensors])
        distributed.all_reduce(joined)
        means = joined.div_(count()).split([tensor.numel() for tensor in tensors])
        for tensor, mean in zip(tensors, means, strict=True):
            tensor.copy_(mean.view(tensor.shape))


def total(tensor: Tensor) -> Tensor:
    if count() > 1:
        distributed.all_reduce(tensor := tensor.clone())
    return tensor


def largest(tensor: Tensor) -> Tensor:
    if count() > 1:
        distributed.all_reduce(tensor := tensor.clone(), distributed.ReduceOp.MAX)
    return tensor


def wait_for_all() -> None:
    """By way of rank 0, on this thread. Gloo's own threads abort if Python exits under them."""
    token = torch.zeros(1)
    if own():
        distributed.send(token, 0)
        distributed.recv(token, 0)
        return
    for exchange in (distributed.recv, distributed.send) if count() > 1 else ():
        for rank in range(1, count()):
            exchange(token, rank)


def least(number: int) -> int:
    if count() == 1:
        return number
    distributed.all_reduce(tensor := torch.tensor(number), distributed.ReduceOp.MIN)
    return int(tensor)


def everyones(value: Value) -> list[Value]:
    values = [value] * count()
    if count() > 1:
        distributed.all_gather_object(values, value)
    return values


def to_first(state: Value) -> list[Value]:
    """For rank 0, the other ranks' nested tensors and plain values. For those, nothing."""
    if count() == 1:
        return []
    # Tensors travel apart from the rest, since pickling a replay buffer takes many seconds.
    outlines = everyones(tree_map_only(Tensor, lambda each: each.to("meta"), state))
    if own():
        tree_map_only(Tensor, lambda each: distributed.send(each.cpu().contiguous(), 0), state)
        return []

    def receive(rank: int, outline: Tensor) -> Tensor:
        distributed.recv(tensor := torch.empty(outline.shape, dtype=outline.dtype), rank)
        return tensor

    others = range(1, count())
    return [tree_map_only(Tensor, partial(receive, rank), outlines[rank]) for rank in others]
