"""Writes frames as an H.264 video."""

import contextlib
import itertools
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from torch import Tensor

from ..errors import InputError
from ..ops import pixels
from ..storage.files import atomic_path
from ..storage.own_files import SOFTWARE

_MAX_SIDE = 16_384  # the encoder's


def check_video(width: int, height: int, frames: int, zoom: int) -> None:
    """Refuse before any work what the encoder would refuse after it."""
    if min(frames, zoom) < 1:
        raise InputError("A video's frames and zoom must be at least 1.")
    if zoom * max(width, height) > _MAX_SIDE:
        raise InputError(f"A video of {zoom * width}x{zoom * height} is past the limit of {_MAX_SIDE:,} pixels a side.")


def _as_video_frame(frame: Tensor, zoom: int) -> np.ndarray:
    """RGB on white, [H, W, 3]. H.264 needs even sides, so an odd one has its last line twice."""
    rgb = pixels.on_white(frame).expand(3, -1, -1).permute(1, 2, 0).numpy().repeat(zoom, 0).repeat(zoom, 1)
    return np.ascontiguousarray(np.pad(rgb, [(0, rgb.shape[0] % 2), (0, rgb.shape[1] % 2), (0, 0)], "edge"))


def save_video(frames: Iterable[Tensor], path: Path, fps: int, zoom: int = 1) -> None:
    """Each frame is uint8, [C, H, W]. `zoom` makes each pixel a square of that side."""
    import imageio_ffmpeg

    stream = (_as_video_frame(frame, zoom) for frame in frames)
    first = next(stream)
    with atomic_path(path.absolute()) as partial:
        size = first.shape[1], first.shape[0]
        options = ["-f", "mp4", "-crf", "15", "-metadata", f"comment={SOFTWARE}"]
        writer = imageio_ffmpeg.write_frames(
            str(partial), size, fps=fps, quality=None, macro_block_size=2, output_params=options
        )
        with contextlib.closing(writer):
            writer.send(None)
            for frame in itertools.chain([first], stream):
                writer.send(frame)
