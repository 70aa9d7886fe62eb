"""Frames, each uint8 [height, width, 3], to files."""

from collections.abc import Iterable
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import IO

import numpy as np
from PIL import Image


def write_gif(file: IO[bytes], frames: Iterable[np.ndarray], rate: float) -> None:
    octree = Image.Quantize.FASTOCTREE
    first, *rest = (Image.fromarray(frame).quantize(method=octree) for frame in frames)
    milliseconds = max(10 * round(100 / rate), 20)  # browsers slow down anything quicker
    first.save(
        file,
        "GIF",
        save_all=True,
        append_images=rest,
        duration=milliseconds,
        loop=0,
        optimize=False,
    )


def write_mp4(path: Path, frames: Iterable[np.ndarray], rate: float) -> None:
    import imageio_ffmpeg

    first = next(frames := iter(frames))
    options = ["-f", "mp4", "-preset", "veryfast", "-crf", "20", "-movflags", "+faststart"]
    size = first.shape[1], first.shape[0]
    writer = imageio_ffmpeg.write_frames(
        str(path.absolute()),
        size,
        fps=rate,
        quality=None,
        macro_block_size=2,
        output_params=options,
    )
    with closing(writer):
        writer.send(None)
        for frame in chain([first], frames):
            writer.send(np.ascontiguousarray(frame))
