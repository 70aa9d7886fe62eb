"""TensorBoard events and metrics.csv, which hold the same scalars."""

import csv
import io
import textwrap
from typing import Any, cast

import torch
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.hparams.summary_v2 import hparams_pb
from torch import Tensor
from torch.utils.tensorboard import SummaryWriter

from runners.config.files import as_table, as_toml
from runners.config.schema import Config
from runners.config.values import flatten
from runners.outputs import write
from runners.runs.folder import RunFolder

_PICTURED_ENVS = 8


class Log:
    def __init__(self, folder: RunFolder, config: Config, steps: int) -> None:
        """Forgets what an earlier process wrote after `steps`, the checkpoint we go on from."""
        self._file = folder.metrics_file
        self._rows: list[dict[str, float]] = []
        if self._file.exists():
            self._rows = [row for row in folder.read_metrics() if row["step"] <= steps]
        self._columns = list({tag for row in self._rows for tag in row})
        self._on_disk = False
        self._writer = SummaryWriter(str(folder.path), purge_step=steps + 1)
        self._events = cast(Any, self._writer.file_writer)
        as_code = textwrap.indent(as_toml(config), "    ")  # or it would be read as Markdown
        self._writer.add_text("settings", as_code, steps + 1)
        # With no list of columns, TensorBoard's HParams tab takes those of all the runs. With no
        # trial's name, it takes the folder's, and so never merges two runs.
        settings = {
            key: ",".join(map(str, value)) if isinstance(value, list) else value
            for key, value in flatten(as_table(config)).items()
        }
        self._events.add_summary(hparams_pb(settings, trial_id=""), steps + 1)

    def scalars(self, step: int, seconds: float, values: dict[str, float]) -> None:
        for tag, value in values.items():
            self._writer.add_scalar(tag, value, step)
        row = {"step": step, "seconds": round(seconds, 3), **values}
        self._rows.append(row)
        if self._on_disk and row.keys() <= set(self._columns):
            with self._file.open("a", encoding="utf-8", newline="") as file:
                csv.DictWriter(file, self._columns).writerow(row)
            return
        self._columns = ["step", "seconds", *sorted({*self._columns, *row} - {"step", "seconds"})]
        text = io.StringIO()
        table = csv.DictWriter(text, self._columns)
        table.writeheader()
        table.writerows(self._rows)
        write(self._file, text.getvalue().encode())
        self._on_disk = True

    def clip(self, step: int, gif: bytes) -> None:
        image = Summary.Image(encoded_image_string=gif)
        self._events.add_summary(Summary(value=[Summary.Value(tag="clip", image=image)]), step)

    def picture(self, step: int, key: str, images: Tensor, frame_stack: int) -> None:
        """Some envs side by side, each with its stack of frames from oldest to newest."""
        frames = images[:_PICTURED_ENVS].cpu().clamp(0, 255).byte().unflatten(1, (frame_stack, -1))
        if frames.shape[2] != 3:
            frames = frames.flatten(1, 2).unsqueeze(2)
        frames = torch.nn.functional.pad(frames, (1, 1, 1, 1), value=96)
        sheet = frames.permute(2, 1, 3, 0, 4).flatten(3).flatten(1, 2)
        self._writer.add_image(f"observation/{key}", sheet, step)

    def flush(self) -> None:
        self._writer.flush()

    def close(self) -> None:
        self._writer.close()
