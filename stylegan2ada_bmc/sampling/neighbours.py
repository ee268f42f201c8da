"""The training pictures nearest to each sample, which show whether a network has memorised its data."""

import csv
import logging
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..data.dataset import Dataset
from ..data.names import printable
from ..errors import InputError
from ..metrics.detectors import load_detector
from ..metrics.reals import open_reals
from ..metrics.request import weights_file
from ..ops import pixels
from ..runtime.devices import without_tf32
from ..storage.files import atomic_path
from ..storage.own_files import NEAREST_COLUMNS, check_replaceable
from ..storage.png import save_png
from ..storage.spreadsheets import as_text
from .points import PointReader, Seeds
from .sampler import Sampler, progress

log = logging.getLogger(__name__)

MEASURES = ("lpips", "pixels")
_SIDE = 64  # pictures are compared at no more pixels than this square has
_BATCH = 32
_QUERIES_AT_ONCE = 320  # LPIPS takes 2 MB for each
_PROBES = 64

Embedding = Callable[[Tensor], Tensor]  # from uint8 pictures to rows whose squared difference is the distance


@dataclass(frozen=True)
class Neighbour:
    picture: str  # its name in the data set
    mirrored: bool
    distance: float


@dataclass(frozen=True)
class Nearest:
    neighbours: dict[str, list[Neighbour]]  # by the sample's name, the nearest first
    typical_distance: float  # the median from a training picture to the nearest other


def nearest(
    sampler: Sampler,
    seeds: Seeds,
    outdir: str | Path,
    *,
    data: str | Path | None = None,
    neighbours: int = 4,
    by: str = "lpips",
    metric_weights: Mapping[str, str] | None = None,
    overwrite: bool = False,
) -> Nearest:
    """Write nearest.png, with a row for each sample and its nearest training pictures, and nearest.csv.

    `data` is needed where the network is not in its run directory. `by` is "lpips" or "pixels".
    """
    if by not in MEASURES:
        raise InputError(f"--by must be {' or '.join(MEASURES)}, not {by!r}.")
    if neighbours < 1:
        raise InputError(f"--neighbours must be at least 1, not {neighbours}.")
    outdir, points = Path(outdir).expanduser(), PointReader(sampler).read(seeds)
    sampler.check_grid(len(points) * (neighbours + 1))
    check_replaceable(outdir, ["nearest.png", "nearest.csv"], overwrite)
    dataset = _training_data(sampler, data)
    embed = _embedding(sampler, by, metric_weights or {})
    samples = torch.stack(list(sampler.stream(map(sampler.styles_of, points), len(points), "samples", stills=True)))
    probes, probe_pictures = _load(dataset, np.random.default_rng(0).permutation(dataset.info.count)[:_PROBES])
    # A probe must not find itself, or its own mirror image.
    selves = torch.cat([torch.full([len(samples)], -1), probes])
    distances, items = _search(dataset, embed, torch.cat([samples, probe_pictures]), selves, neighbours)
    count = int(distances[0].isfinite().sum())
    if count == 0 or not distances[len(samples) :, 0].isfinite().any():
        raise InputError(f"{dataset.source.location} has fewer than two pictures that can be read.")
    found = {
        point.name: [_neighbour(dataset, *pair) for pair in zip(row[:count].tolist(), far.tolist(), strict=False)]
        for point, row, far in zip(points, items, distances, strict=False)
    }
    result = Nearest(found, distances[len(samples) :, 0].median().item())
    rows = [[sample[None], _load(dataset, row[:count].numpy())[1]] for sample, row in zip(samples, items, strict=False)]
    save_png(pixels.tile(torch.cat([cells for row in rows for cells in row]), count + 1), outdir / "nearest.png")
    _save_table(result, outdir / "nearest.csv")
    _summarise(result, by)
    log.info(f"Wrote nearest.png, whose first column has the samples, and nearest.csv to {outdir}")
    return result


def _training_data(sampler: Sampler, data: str | Path | None) -> Dataset:
    """Return all of `data`, or else the pictures that the run saw."""
    trained_on = sampler.options.get("training_set_kwargs", {})
    if not (location := data or trained_on.get("path")):
        raise InputError("The network does not say where its data is, and no run directory does: give --data.")
    # A network that has no record of its run, such as a pickle, has the pictures cropped to its size.
    cropping = {"resolution": str(sampler.size), "folder_numbers_are_labels": False, "skip_unreadable": False}
    dataset = open_reals(sampler.G, {"settings": cropping} | sampler.options, str(location)).dataset
    if not data and "random_seed" in trained_on and trained_on.get("max_size"):  # the run had a --subset
        dataset.keep_subset(trained_on["max_size"], trained_on["random_seed"])
    return dataset


def _embedding(sampler: Sampler, by: str, weights: Mapping[str, str]) -> Embedding:
    lpips = load_detector("lpips", weights_file("lpips", weights)).to(sampler.device) if by == "lpips" else None
    scale = min(1, _SIDE / sampler.size.pixels**0.5)
    shape = max(1, round(scale * sampler.size.height)), max(1, round(scale * sampler.size.width))

    @torch.no_grad()
    def embed(pictures: Tensor) -> Tensor:
        images = F.adaptive_avg_pool2d(pixels.on_white(pixels.to_float(pictures)), shape).to(sampler.device)
        if lpips is None:
            return images.flatten(1) / (2 * images[0].numel() ** 0.5)  # the mean square, with white as 1
        with without_tf32():
            return lpips(images)

    return embed


def _load(dataset: Dataset, items: np.ndarray) -> tuple[Tensor, Tensor]:
    """Return those of the items that can be read, and their pictures."""
    pictures, _, damaged = dataset.load(items)
    for index, reason in damaged:
        dataset.skipped.add(index, dataset.source.name(index), reason)
    readable = ~np.isin(dataset.indices[items % dataset.info.count], [index for index, _ in damaged])
    return torch.from_numpy(items[readable]), torch.from_numpy(pictures[readable])


def _batches(dataset: Dataset) -> Iterator[tuple[Tensor, Tensor]]:
    with progress("training pictures", len(dataset)) as bar:
        for start in range(0, len(dataset), _BATCH):
            wanted = np.arange(start, min(start + _BATCH, len(dataset)))
            items, pictures = _load(dataset, wanted)
            if len(items):
                yield items, pictures
            bar.update(len(wanted))


def _search(dataset: Dataset, embed: Embedding, queries: Tensor, selves: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Return each query's `count` least distances, and their items. Where there are too few, the rest are infinite."""
    results = []
    for group, own in zip(queries.split(_QUERIES_AT_ONCE), selves.split(_QUERIES_AT_ONCE), strict=True):
        wanted = torch.cat([embed(batch) for batch in group.split(_BATCH)])
        least = torch.full([len(group), count], torch.inf)
        nearest_items = torch.zeros(len(group), count, dtype=torch.int64)
        for items, pictures in _batches(dataset):
            with without_tf32():
                distances = torch.cdist(wanted, embed(pictures)).square().cpu()
            distances[own[:, None] == items % dataset.info.count] = torch.inf
            least, order = torch.cat([least, distances], 1).topk(count, largest=False)
            nearest_items = torch.cat([nearest_items, items.expand(len(group), -1)], 1).gather(1, order)
        results.append((least, nearest_items))
    return torch.cat([least for least, _ in results]), torch.cat([items for _, items in results])


def _neighbour(dataset: Dataset, item: int, distance: float) -> Neighbour:
    mirrored, position = divmod(item, dataset.info.count)
    return Neighbour(dataset.source.name(int(dataset.indices[position])), bool(mirrored), distance)


def _save_table(result: Nearest, path: Path) -> None:
    with atomic_path(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        table = csv.writer(file)
        table.writerow(NEAREST_COLUMNS)
        for sample, neighbours in result.neighbours.items():
            for rank, one in enumerate(neighbours, 1):
                table.writerow(
                    [sample, rank, printable(as_text(one.picture)), int(one.mirrored), f"{one.distance:.4g}"]
                )


def _summarise(result: Nearest, by: str) -> None:
    firsts = {sample: neighbours[0] for sample, neighbours in result.neighbours.items()}
    closest = min(firsts, key=lambda sample: firsts[sample].distance)
    median = np.median([first.distance for first in firsts.values()])
    log.info(f"Median distance to the nearest training picture, by {by}:")
    log.info(f"  from a sample                    {median:.4g}")
    log.info(f"  from another training picture    {result.typical_distance:.4g}")
    log.info(f"The closest is {closest}, {firsts[closest].distance:.4g} from {firsts[closest].picture}.")
    log.info("Copies would be much nearer to a training picture than those are to one another.")
