"""A generator with a user's choices of class, truncation and noise."""

import copy
import itertools
import logging
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from tqdm import tqdm

from ..config.shape import Size
from ..data.pictures import MAX_PIXELS
from ..errors import InputError
from ..models.generator import NOISE_MODES
from ..ops import pixels, reusing_weights
from ..runtime.devices import choose_device, without_tf32
from ..snapshots import load_snapshot
from ..snapshots.locate import find_file
from ..snapshots.origin import with_data_path
from .labels import NO_LABEL, Label, Labelling
from .points import Point, PointReader, Seeds
from .w_files import as_ws

log = logging.getLogger(__name__)

_TYPICAL_SAMPLES, _TYPICAL_SEED = 10_000, 123  # upstream's projector's


def progress(title: str, total: int, items: Iterable[Any] | None = None) -> Any:
    """Return a bar that shows on a terminal, once the work has taken a second."""
    return tqdm(items, title, total, unit="", delay=1, leave=False, disable=None)


class Sampler:
    """Draws with a network: whatever --network takes, or a generator that `load_generator` returned.

    `classes` is a number, a name, a vector, "all", or a list of these. `batch` is the most pictures drawn at once.
    """

    def __init__(
        self,
        network: str | Path | nn.Module,
        classes: Any = None,
        trunc: float = 1.0,
        noise_mode: str = "const",
        device: str | torch.device = "auto",
        fp32: bool = False,
        batch: int | None = None,
    ) -> None:
        if noise_mode not in NOISE_MODES:
            raise InputError(f"noise_mode must be one of {', '.join(NOISE_MODES)}, not {noise_mode!r}.")
        if batch is not None and batch < 1:
            raise InputError(f"batch must be at least 1, not {batch}.")
        self.trunc = trunc
        self.noise_mode = noise_mode
        self.fp32 = fp32
        self.batch = batch
        self.device = choose_device(str(device))
        self.G, self.options = _open(network)
        self.G.to(self.device)
        self.size: Size = self.G.config.size
        self.labelling = Labelling.of(self.G.c_dim, self.options)
        self._labels = [NO_LABEL]
        if self.G.c_dim:
            self._labels = [] if classes is None else list(dict.fromkeys(self.labelling.parse(classes)))
        elif classes is not None:
            log.warning("--class is ignored, because the network is unconditional.")

    @property
    def labels(self) -> list[Label]:
        """The labels that seeds are drawn with. W files need none, so their lack is an error only here."""
        if not self._labels:
            raise InputError(f"{self.labelling.advice()}.")
        return self._labels

    @property
    def has_styles(self) -> bool:
        return bool(self.G.num_ws > 1)

    def require_styles(self, purpose: str) -> None:
        if not self.has_styles:
            raise InputError(f"This network has no styles to {purpose}: it is not a StyleGAN2.")

    def layers(self, styles: Iterable[int]) -> list[int]:
        """Return the rows of W that --styles names, checked."""
        layers = list(styles)
        for layer in layers:
            if not 0 <= layer < self.G.num_ws:
                raise InputError(f"--styles has {layer}, but this network's styles are 0 to {self.G.num_ws - 1}.")
        return layers

    def check_grid(self, cells: int) -> None:
        if cells * self.size.pixels > MAX_PIXELS:
            raise InputError(f"A grid of {cells} images is past the limit of {MAX_PIXELS:,} pixels for one picture.")

    def styles(self, seeds: Seeds) -> Tensor:
        """Return [N, num_ws, w_dim], for each seed with each class, and for each row of a W file."""
        return torch.stack([self.styles_of(point) for point in PointReader(self).read(seeds)])

    def styles_of(self, point: Point) -> Tensor:
        """Return [num_ws, w_dim]. A seed's z is drawn as upstream draws it, and given styles are not truncated."""
        if point.ws is not None:
            return point.ws.to(self.device)
        return self._map(np.random.RandomState(point.seed).randn(1, self.G.z_dim), [point.label], self.trunc)[0]

    def typical_styles(self, labels: Sequence[Label]) -> Tensor:
        """Return the same 10,000 untruncated w at every call, [N, w_dim], with the labels in turn."""
        z = np.random.RandomState(_TYPICAL_SEED).randn(_TYPICAL_SAMPLES, self.G.z_dim)
        in_turn = itertools.cycle(labels)
        parts = [self._map(part, [next(in_turn) for _ in part], 1)[:, 0].clone() for part in np.split(z, 10)]
        return torch.cat(parts)

    @torch.no_grad()
    def _map(self, z: np.ndarray, labels: Sequence[Label], trunc: float) -> Tensor:
        c = torch.tensor([label.values for label in labels], dtype=torch.float32, device=self.device)
        with without_tf32():
            return self.G.mapping(torch.from_numpy(z).float().to(self.device), c, trunc)

    def render(self, ws: Tensor) -> Tensor:
        """Return uint8 pictures, [N, C, H, W], on the CPU."""
        ws = as_ws(torch.as_tensor(ws), self.G, "The array")
        return torch.stack(list(self.stream(ws, len(ws), "pictures")))

    def stream(self, ws: Iterable[Tensor], count: int, title: str, stills: bool = False) -> Iterator[Tensor]:
        """Yield a picture for each of `count` styles, [num_ws, w_dim], holding no more than a batch of them.

        A CPU draws `stills` one by one unless told otherwise: in a batch, a pixel may round the other way.
        """
        batch = self.batch or (1 if stills and self.device.type == "cpu" else self.default_batch())
        waiting = iter(ws)
        with progress(title, count) as bar:
            while rows := list(itertools.islice(waiting, self.batch or self.default_batch())):
                with reusing_weights(self.G):
                    drawn = [self.draw(part) for part in torch.stack(rows).split(batch)]
                yield from itertools.chain(*drawn)
                bar.update(len(rows))

    def default_batch(self) -> int:
        pixels_at_once = 2**15 if self.device.type == "cpu" else 2**22
        return max(1, min(64, pixels_at_once // self.size.pixels))

    @torch.no_grad()
    def draw(self, ws: Tensor) -> Tensor:
        """Render one batch."""
        with without_tf32():
            return pixels.quantise(self.G.synthesis(ws.to(self.device), self.noise_mode, self.fp32)).cpu()


def _open(network: str | Path | nn.Module) -> tuple[Any, dict[str, Any]]:
    """Return the generator, and the options of its run, with the place of its data."""
    if isinstance(network, nn.Module):
        return copy.deepcopy(network).eval().requires_grad_(False), {}
    snapshot = load_snapshot(network)
    return snapshot.networks["G_ema"].build(), with_data_path(snapshot, find_file(network)).options
