"""What this machine is, and the ceilings against which speeds are stated."""

import itertools
import platform
import re
from functools import partial
from pathlib import Path

import torch

from stylegan2ada_bmc.errors import InputError
from stylegan2ada_bmc.runtime.devices import keep_freed_memory

from .race import Clock, Track

_SIDE, _WIDTH = 32, 512


def describe(track: Track) -> str:
    if track.device.type == "cuda":
        hardware = torch.cuda.get_device_name(track.device)
    else:
        info = Path("/proc/cpuinfo")
        named = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
        vectors = torch.backends.cpu.get_cpu_capability()
        hardware = f"{named[1] if named else platform.processor()} ({vectors}), {track.threads} thread(s)"
    return f"{hardware}; torch {torch.__version__}, Python {platform.python_version()}"


def _products(dtype: torch.dtype, count: int, clock: Clock) -> None:
    """The same product as matrices and as a 3x3 convolution, in turn, since either library may be the faster."""
    torch.backends.cudnn.allow_tf32 = False
    keep_freed_memory()
    images, weight, rows = (
        torch.randn(shape, device=clock.device).to(dtype)
        for shape in ((count, _SIDE, _SIDE, _WIDTH), (_WIDTH, 3, 3, _WIDTH), (count * _SIDE**2, 9 * _WIDTH))
    )
    convolution = partial(torch.conv2d, images.permute(0, 3, 1, 2), weight.permute(0, 3, 1, 2), padding=1)
    for product in itertools.cycle([partial(torch.mm, rows, weight.flatten(1).T), convolution]):
        clock.start()
        product()
        clock.stop()


def matrix_rate(track: Track, dtype: torch.dtype) -> float:
    """The best FLOP per second of a large product."""
    count = 256 if track.device.type == "cuda" else 4
    if track.small:
        count = 1
    results = track.race({"product": partial(_products, dtype, count)}, 2 if track.small else 16)
    if results.failures:
        raise InputError(f"The matrix rate could not be measured: {results.failures['product']}")
    return 2 * count * _SIDE**2 * 9 * _WIDTH**2 / min(results.seconds("product"))
