"""Finds the w, and the noise, with which a generator comes closest to a picture (Karras et al., 2020)."""

import logging
import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from tqdm import trange

from ..data import pictures
from ..data.fit import Fit
from ..errors import InputError
from ..metrics.detectors import load_detector
from ..metrics.request import weights_file
from ..ops import pixels
from ..storage.files import atomic_path
from ..storage.own_files import check_replaceable
from ..storage.png import save_png
from .sampler import Sampler
from .video import save_video

log = logging.getLogger(__name__)

_MEAN_SAMPLES, _MEAN_SEED = 10_000, 123
_AUTOCORRELATION_WEIGHT = 1e5


def learning_rate(progress: float) -> float:
    return 0.1 * min(1, 20 * progress) * math.sin(math.pi / 2 * min(1, 4 - 4 * progress)) ** 2


def autocorrelation(noise: Tensor) -> Tensor:
    """Σ (lag-1 autocorrelation)² over both axes, at every halving down to 8 pixels. It keeps noise from drawing."""
    here = (noise * noise.roll(1, 0)).mean() ** 2 + (noise * noise.roll(1, 1)).mean() ** 2
    return here + autocorrelation(F.avg_pool2d(noise[None], 2)[0]) if len(noise) > 8 else here


def _read_target(path: Path, resolution: int, channels: int) -> Tensor:
    try:
        with pictures.reading(str(path)), path.open("rb") as file:
            image = Fit.to(resolution).apply(pictures.as_shown(pictures.open_picture(file)))
    except pictures.Unreadable as reason:
        raise InputError(f"--target={path} cannot be read: {reason}.") from reason
    assert image is not None
    return torch.tensor(np.atleast_3d(np.asarray(image.convert("RGB" if channels == 3 else "L")))).permute(2, 0, 1)


def _descend(sampler: Sampler, target: Tensor, lpips: torch.nn.Module, steps: int, seed: int) -> Sequence[Tensor]:
    """w after each step. The generator's stored noise is fitted in place."""
    G, rng = sampler.G, torch.Generator().manual_seed(seed)
    z = torch.from_numpy(np.random.RandomState(_MEAN_SEED).randn(_MEAN_SAMPLES, G.z_dim)).float().to(sampler.where)
    typical = G.mapping(z, sampler.label().expand(len(z), -1))[:, :1]
    w = typical.mean(0, keepdim=True)
    sigma = (typical - w).square().sum(2).mean().sqrt()
    noises = [buffer for name, buffer in G.named_buffers() if name.endswith("noise_const")]
    for noise in noises:
        noise.copy_(torch.randn(noise.shape, generator=rng))
    optimizer = torch.optim.Adam([leaf.requires_grad_() for leaf in (w, *noises)])
    wanted, path = lpips(pixels.to_float(target[None].to(sampler.where))), []
    for step in trange(steps, unit=" steps", leave=False, disable=None):
        progress = step / steps
        jitter = 0.05 * sigma * max(0.0, 1 - progress / 0.75) ** 2 * torch.randn(w.shape, generator=rng).to(w.device)
        # A pixel's share of the distance is so small that its gradient would underflow in float16.
        image = G.synthesis((w + jitter).expand(-1, G.num_ws, -1), "const", force_fp32=True)
        distance = (lpips(image) - wanted).square().sum()
        optimizer.zero_grad()
        (distance + _AUTOCORRELATION_WEIGHT * sum(map(autocorrelation, noises))).backward()
        optimizer.param_groups[0]["lr"] = learning_rate(progress)
        optimizer.step()
        with torch.no_grad():
            for noise in noises:
                noise -= noise.mean()
                noise /= noise.square().mean().sqrt()
        path.append(w.detach().repeat(1, G.num_ws, 1))
        if step % max(1, steps // 10) == 0 or step == steps - 1:
            log.info(f"step {step + 1}/{steps}: LPIPS {distance.item():.4f}")
    return path


def project(
    sampler: Sampler,
    target: Path,
    outdir: Path,
    steps: int,
    seed: int,
    video: bool,
    weights: Mapping[str, str],
    overwrite: bool = False,
) -> None:
    picture = _read_target(target, sampler.G.img_resolution, sampler.G.img_channels)
    names = ["target.png", "proj.png", "projected_w.npz"]
    if video:
        names.append("proj.mp4")
    for name in names:
        if (outdir / name).exists() and target.samefile(outdir / name):
            raise InputError(f"--target={target} would be overwritten by the projection: choose another --outdir.")
    check_replaceable(outdir, names, overwrite)
    sampler.label()
    lpips = load_detector("lpips", weights_file("lpips", weights)).to(sampler.where)
    save_png(picture, outdir / "target.png")
    path = _descend(sampler, picture, lpips, steps, seed)

    @torch.no_grad()
    def render(ws: Tensor) -> Tensor:
        image = sampler.G.synthesis(ws, "const", sampler.fp32)[0]
        return (127.5 * (image + 1)).clamp(0, 255).to(torch.uint8).cpu()  # upstream's projector rounds down

    save_png(render(path[-1]), outdir / "proj.png")
    with atomic_path(outdir / "projected_w.npz") as partial, partial.open("wb") as file:
        np.savez(file, w=path[-1].cpu().numpy())
    if video:
        save_video((torch.cat([picture, render(ws)], 2) for ws in path), outdir / "proj.mp4", fps=10)
    log.info(f"Wrote the projection to {outdir}")
