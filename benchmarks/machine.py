"""What this machine is, and the ceilings against which speeds are stated."""

import platform
import re
from functools import partial
from pathlib import Path

import torch

from .race import Clock, Track


def describe(track: Track) -> str:
    if track.device.type == "cuda":
        hardware = torch.cuda.get_device_name(track.device)
    else:
        info = Path("/proc/cpuinfo")
        named = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
        vectors = torch.backends.cpu.get_cpu_capability()
        hardware = f"{named[1] if named else platform.processor()} ({vectors}), {track.threads} thread(s)"
    return f"{hardware}; torch {torch.__version__}, Python {platform.python_version()}"


def _products(dtype: torch.dtype, side: int, repeats: int, clock: Clock) -> None:
    """As a product and as a convolution in turn, since either library may be the faster."""
    torch.backends.cudnn.allow_tf32 = False
    a = torch.randn(side, side, device=clock.device).to(dtype)
    image, weight = a.view(16, side // 256, 16, side).permute(0, 3, 1, 2), a[:, :, None, None]
    while True:
        for product in (partial(torch.mm, a, a), partial(torch.conv2d, image, weight)):
            product()
            clock.start()
            for _ in range(repeats):
                product()
            clock.stop()


def matrix_rate(track: Track, dtype: torch.dtype) -> float:
    """The best FLOP per second of a large matrix product."""
    side, repeats = (8192, 4) if track.device.type == "cuda" else (1024, 8)
    results = track.race({"product": partial(_products, dtype, side, repeats)}, 12)
    return 2 * side**3 * repeats / min(results.seconds("product"))
