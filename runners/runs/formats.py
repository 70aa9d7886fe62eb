"""Checkpoint files, and the way from each format to the next."""

import math
import pickle
import zipfile
from collections.abc import Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import pad
from torch.utils._pytree import tree_map_only

from algos.parts.cnns import Flatten
from runners.errors import UsageError
from runners.outputs import replacing

FORMAT = 3
_EVENTS_IN_FORMAT_1 = 9
_DAMAGE = (RuntimeError, OSError, EOFError, ValueError, pickle.UnpicklingError, zipfile.BadZipFile)


def write(state: dict[str, Any], path: Path) -> None:
    with replacing(path, durable=True) as partial, partial.open("wb") as file:
        torch.save({"format": FORMAT} | state, file)


def read(path: Path, *, lazily: bool = False) -> dict[str, Any]:
    """Runs no pickled code. Read `lazily`, a tensor takes no memory until it is used."""
    if not path.is_file():
        raise UsageError(f"{path.parent} has no {path.name} yet")
    try:
        with zipfile.ZipFile(path) as archive:
            if entry := archive.testzip():  # torch writes checksums, but does not read them
                raise zipfile.BadZipFile(entry)
        state = torch.load(path, map_location="cpu", weights_only=True, mmap=lazily)
    except _DAMAGE as error:
        raise UsageError(f"{path} is damaged, or is not a checkpoint") from error
    found = state.get("format") if isinstance(state, dict) else None
    if found not in range(1, FORMAT + 1):
        raise UsageError(f"{path} has format {found}; this spacewar-rl reads 1 to {FORMAT}")
    return _upgraded(state)


def _upgraded(checkpoint: dict[str, Any]) -> dict[str, Any]:
    if checkpoint["format"] == 1 and "env" in checkpoint:
        for state in (checkpoint, *checkpoint.get("other_ranks", [])):
            _add_outlived_event(state)
    if checkpoint["format"] < 3 and "env" in checkpoint:
        for state in (checkpoint, *checkpoint.get("other_ranks", [])):
            _add_cut_tally(state)
    return checkpoint | {"format": FORMAT}


def _add_cut_tally(state: dict[str, Any]) -> None:
    latest = state["env"].get("latest")
    if latest and latest["tallies"].shape[1] == 0:
        latest["tallies"] = pad(latest["tallies"], (0, 1))
        _add_tally(state)


def _add_outlived_event(state: dict[str, Any]) -> None:
    if "events" not in state["env"]:  # another task
        return
    events = state["env"]["events"].view(torch.float32).view(-1, _EVENTS_IN_FORMAT_1)
    state["env"]["events"] = pad(events, (0, 1)).flatten().view(torch.uint8)
    _add_tally(state)


def _add_tally(state: dict[str, Any]) -> None:
    *sums, count = state["statistics"]["episodes"]
    state["statistics"]["episodes"] = [*(pad(each, (0, 1)) for each in sums), count]


def widened(state: Any, model: nn.Module, weights: Mapping[str, Tensor]) -> Any:
    """`state`, with zeros for the places that `model`'s CNNs gained in format 3.

    Until then they dropped an image's last rows and columns. Only the model can tell which layers
    are ours, by its stored `weights`. Moments, traces and copies have those weights' shapes.
    """
    grids: dict[tuple[int, ...], Flatten] = {}
    for (_, flatten), (name, layer) in pairwise(model.named_modules(remove_duplicate=False)):
        if isinstance(flatten, Flatten) and isinstance(layer, nn.Linear):
            stored = weights.get(f"{name}.weight", layer.weight).shape
            if stored != layer.weight.shape and stored[1] == math.prod(flatten.whole_places):
                grids[stored] = flatten

    def widen(tensor: Tensor) -> Tensor:
        if (flatten := grids.get(tensor.shape[-2:])) is None:
            return tensor
        old, new = flatten.whole_places, flatten.shape
        gaps = (0, 0, 0, new[1] - old[1], 0, new[0] - old[0])
        wide = pad(tensor.unflatten(-1, old), gaps).flatten(-3)
        return wide if tensor.is_contiguous() else wide.mT.contiguous().mT

    return tree_map_only(Tensor, widen, state) if grids else state
