"""Checkpoint formats, and the way from each to the next."""

from typing import Any

import torch
from torch.nn.functional import pad

FORMAT = 2
_EVENTS_IN_FORMAT_1 = 9


def upgraded(checkpoint: dict[str, Any]) -> dict[str, Any]:
    if checkpoint["format"] == 1 and "env" in checkpoint:
        for state in (checkpoint, *checkpoint.get("other_ranks", [])):
            _add_outlived_event(state)
    return checkpoint | {"format": FORMAT}


def _add_outlived_event(state: dict[str, Any]) -> None:
    if "events" not in state["env"]:  # not Spacewar
        return
    events = state["env"]["events"].view(torch.float32).view(-1, _EVENTS_IN_FORMAT_1)
    state["env"]["events"] = pad(events, (0, 1)).flatten().view(torch.uint8)
    *sums, count = state["statistics"]["episodes"]
    state["statistics"]["episodes"] = [*(pad(each, (0, 1)) for each in sums), count]
