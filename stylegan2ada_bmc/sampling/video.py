"""Writes frames as an H.264 video."""

import contextlib
import itertools
from collections.abc import Iterable
from pathlib import Path

from torch import Tensor

from ..storage.files import atomic_path
from ..storage.own_files import SOFTWARE


def save_video(frames: Iterable[Tensor], path: Path, fps: int) -> None:
    """Each frame is uint8, [C, H, W]."""
    import imageio_ffmpeg

    stream = iter(frames)
    first = next(stream)
    with atomic_path(path.absolute()) as partial:
        size = first.shape[2], first.shape[1]
        options = ["-f", "mp4", "-crf", "15", "-metadata", f"comment={SOFTWARE}"]
        writer = imageio_ffmpeg.write_frames(
            str(partial), size, fps=fps, quality=None, macro_block_size=2, output_params=options
        )
        with contextlib.closing(writer):
            writer.send(None)
            for frame in itertools.chain([first], stream):
                writer.send(frame.expand(3, -1, -1).permute(1, 2, 0).contiguous().numpy())
