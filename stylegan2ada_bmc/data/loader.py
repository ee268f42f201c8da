"""The endless, shuffled stream of real batches."""

import copy
import itertools
import signal
import warnings
from collections.abc import Generator, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..errors import InputError
from ..runtime.signals import ignore_stops, keeping_handler
from .dataset import Dataset


def batch_items(size: int, batch: int, seed: int, start: int = 0) -> Iterator[np.ndarray]:
    """Each epoch is a fresh shuffle. The order depends only on the seed, so `start` can be any image count."""
    first_epoch, offset = divmod(start, size)
    waiting = np.empty(0, np.int64)
    for epoch in itertools.count(first_epoch):
        waiting = np.concatenate([waiting, np.random.default_rng([seed, epoch]).permutation(size)[offset:]])
        offset = 0
        while len(waiting) >= batch:
            yield waiting[:batch]
            waiting = waiting[batch:]


class _Batches(torch.utils.data.Dataset):
    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset

    def __getitem__(self, items: np.ndarray) -> tuple[np.ndarray, np.ndarray, list[tuple[int, str]]] | InputError:
        try:
            return self.dataset.load(items)
        except InputError as error:
            return error  # raised in a worker, it would come back wrapped in a traceback


def load_batches(
    dataset: Dataset, order: Iterator[np.ndarray], workers: int, device: torch.device
) -> Generator[tuple[Tensor, Tensor], None, None]:
    """uint8 images and float labels on `device`, decoded ahead by `workers` processes."""
    # With PyTorch's handler, a worker's death would raise in the middle of an iteration, and not here.
    with warnings.catch_warnings(), keeping_handler(signal.SIGCHLD):
        warnings.filterwarnings("ignore", "This DataLoader will create")  # more workers than cores, which mostly wait
        loader = torch.utils.data.DataLoader(
            _Batches(dataset),
            batch_size=None,
            sampler=order,
            num_workers=0 if dataset.source.decoded else workers,
            worker_init_fn=ignore_stops,
            pin_memory=device.type == "cuda",
            generator=torch.Generator(),  # or it would draw from the caller's
        )
        batches: Any = iter(loader)
    skipped = copy.deepcopy(dataset.skipped)
    known_before = len(skipped.reasons)
    try:
        for batch in batches:
            if isinstance(batch, InputError):
                raise batch
            pixels, labels, damaged = batch
            for index, reason in damaged:
                skipped.add(index, dataset.source.name(index), reason)
            skipped.stop_if_too_many()
            skipped.stop_if_over_a_tenth(len(skipped.reasons) - known_before, dataset.info.count)  # of a subset
            yield (
                pixels.to(device, non_blocking=loader.pin_memory),
                labels.to(device, non_blocking=loader.pin_memory),
            )
    finally:
        if loader.num_workers:
            # An error's traceback can keep the iterator, and at exit Python would wait for workers that ignore SIGTERM.
            batches._shutdown_workers()
        if len(skipped.reasons) > known_before:
            skipped.report()
