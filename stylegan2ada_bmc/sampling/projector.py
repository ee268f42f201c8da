"""Projects a picture, or a folder of them, and writes what it finds."""

import itertools
import logging
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from ..data.picture_files import Folder
from ..data.pictures import read_fitted
from ..errors import InputError
from ..metrics.detectors import load_detector
from ..metrics.request import weights_file
from ..storage.own_files import check_replaceable
from ..storage.png import save_png
from . import video
from .descent import Descent
from .sampler import Sampler, progress
from .w_files import save_arrays

log = logging.getLogger(__name__)

SPACES = ("w", "w+")
_W_FILE = "projected_w.npz"


@dataclass(frozen=True)
class _Target:
    file: Path
    outdir: Path


def project(
    sampler: Sampler,
    target: str | Path,
    outdir: str | Path,
    *,
    space: str = "w",
    num_steps: int = 1000,
    seed: int = 303,
    save_video: bool = True,
    metric_weights: Mapping[str, str] | None = None,
    overwrite: bool = False,
) -> Tensor:
    """Find the styles that come closest to a picture, or to each in a folder. Returns them, [N, num_ws, w_dim].

    In the space "w" all layers share one w. In "w+" each has its own, which comes closer and edits less well.
    """
    if space not in SPACES:
        raise InputError(f"--space must be {' or '.join(SPACES)}, not {space!r}.")
    if space == "w+":
        sampler.require_styles("project into W+")
    if num_steps < 1:
        raise InputError(f"--num-steps must be at least 1, not {num_steps}.")
    target, outdir = Path(target).expanduser(), Path(outdir).expanduser()
    targets = _in_folder(target, outdir) if target.is_dir() else [_Target(target, outdir)]
    _check(sampler, targets, outdir, save_video, overwrite)
    typical = sampler.typical_styles(sampler.labels)
    lpips = load_detector("lpips", weights_file("lpips", metric_weights or {})).to(sampler.device)
    descent = Descent(sampler, typical, lpips, space == "w+", num_steps, seed)
    batch = sampler.batch or max(1, min(16, sampler.default_batch() // 4))  # gradients take room
    found = []
    with progress("steps", len(targets) * num_steps) as bar:
        for start in range(0, len(targets), batch):
            group = targets[start : start + batch]
            pictures = torch.stack([_read(sampler, one.file) for one in group])
            path: list[Tensor] = []
            for step, (ws, distances) in enumerate(descent.run(pictures), 1):
                if not save_video:
                    path.clear()
                path.append(ws.cpu())
                bar.update(len(group))
                if len(targets) == 1 and ((step - 1) % max(1, num_steps // 10) == 0 or step == num_steps):
                    log.info(f"step {step}/{num_steps}: LPIPS {distances.item():.4f}")
            for row, one in enumerate(group):
                own_path = torch.stack([ws[row] for ws in path])
                found.append(_save(descent, row, pictures[row], own_path, one.outdir, save_video))
                if len(targets) > 1:
                    log.info(f"{start + row + 1}/{len(targets)} {one.file}: LPIPS {distances[row]:.4f}")
    if target.is_dir():
        save_arrays(outdir / _W_FILE, w=torch.cat(found))
    log.info(f"Wrote {len(targets)} projection(s) to {outdir}")
    return torch.cat(found)


def _in_folder(folder: Path, outdir: Path) -> list[_Target]:
    """Each picture's results go in a folder named after it, which keeps the suffix only where it must."""
    pictures = Folder(folder)
    names = [Path(pictures.name(index)) for index in range(len(pictures))]
    if not names:
        raise InputError(f"{folder} holds no pictures.")
    rivals = Counter(str(name).casefold() for name in (*names, *(name.with_suffix("") for name in names), _W_FILE))
    targets = []
    for name in names:
        stem = name.with_suffix("")
        will_do = rivals[str(stem).casefold()] == 1 and stem.name.strip(".")  # `...png` must not become `..`
        targets.append(_Target(folder / name, outdir / (stem if will_do else name)))
    return targets


def _check(sampler: Sampler, targets: Sequence[_Target], outdir: Path, save_video: bool, overwrite: bool) -> None:
    """Whatever can go wrong with the last picture is found before the first is begun."""
    names = ["target.png", "proj.png", _W_FILE]
    if save_video:
        video.check_video(2 * sampler.size.width, sampler.size.height, 1, 1)
        names.append("proj.mp4")
    for target in progress("reading", len(targets), targets):
        _read(sampler, target.file)
    inputs = {_identity(target.file): target.file for target in targets}
    for target in targets:
        if target.outdir.exists() and not target.outdir.is_dir():
            raise InputError(f"{target.outdir} is in the way, and is not a folder: choose another --outdir.")
        for output in (target.outdir / name for name in names):
            if output.exists() and (file := inputs.get(_identity(output))):
                raise InputError(f"--target={file} would be overwritten by the projection: choose another --outdir.")
        check_replaceable(target.outdir, names, overwrite)
    check_replaceable(outdir, [_W_FILE], overwrite)


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def _read(sampler: Sampler, path: Path) -> Tensor:
    """Read a picture as the network's run would have."""
    settings = sampler.options.get("settings", {})
    window = tuple(settings["window"]) if settings.get("window") else None
    return torch.from_numpy(
        read_fitted(path, sampler.size, sampler.G.img_channels, settings.get("fit", "crop"), window)
    )


def _save(descent: Descent, row: int, picture: Tensor, path: Tensor, outdir: Path, save_video: bool) -> Tensor:
    """Write one target's files, and return its styles, [1, num_ws, w_dim]."""
    ws = path[-1:].expand(-1, descent.G.num_ws, -1).clone()
    save_png(picture, outdir / "target.png")
    save_png(descent.render(ws, row)[0], outdir / "proj.png")
    save_arrays(outdir / _W_FILE, w=ws)
    if save_video:
        batches = path.split(descent.sampler.batch or descent.sampler.default_batch())
        frames: Iterator[Tensor] = itertools.chain.from_iterable(descent.render(batch, row) for batch in batches)
        pairs = (torch.cat([picture, frame], 2) for frame in progress("frames", len(path), frames))
        video.save_video(pairs, outdir / "proj.mp4", fps=10)
    return ws
