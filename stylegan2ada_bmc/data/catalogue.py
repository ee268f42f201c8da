"""Finds the images that a path or a name stands for."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ..errors import InputError
from ..storage.downloads import Download
from . import archives, imagenet, smileys
from .picture_files import Folder, Zip
from .source import Source


@dataclass(frozen=True)
class Named:
    """The sizes let a dry run plan without the files."""

    read: Callable[..., Source]  # takes the first download's path, if there is one
    downloads: tuple[Download, ...]
    count: int
    resolution: int
    channels: int
    classes: int


def _idx_pair(name: str, site: str, images_sha256: str, labels_sha256: str) -> Named:
    files = {"train-images-idx3-ubyte.gz": images_sha256, "train-labels-idx1-ubyte.gz": labels_sha256}
    downloads = tuple(Download(site + file, f"datasets/{name}/{file}", sha256) for file, sha256 in files.items())
    return Named(archives.read_idx, downloads, 60_000, 32, 1, 10)


_CIFAR10 = Download(
    "https://www.cs.toronto.edu/~kriz/cifar-10-python.tar.gz",
    "datasets/cifar10/cifar-10-python.tar.gz",
    "6d958be074577803d12ecdefd02955f39262c83c16fe9348329d7fe0b5c001ce",
)
NAMED = {
    "cifar10": Named(archives.read_cifar10, (_CIFAR10,), 50_000, 32, 3, 10),
    "fashion-mnist": _idx_pair(
        "fashion-mnist",
        "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/",
        "3aede38d61863908ad78613f6a32ed271626dd12800ba2636569512369268a84",
        "a04f17134ac03560a47e3764e11b92fc97de4d1bfaf8ba1a3aa29af54cc90845",
    ),
    "mnist": _idx_pair(
        "mnist",
        "https://storage.googleapis.com/cvdf-datasets/mnist/",
        "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609",
        "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c",
    ),
    "smileys": Named(smileys.draw_smileys, (), smileys.COUNT, smileys.RESOLUTION, 3, smileys.MOODS),
}


def named(data: str) -> Named | None:
    """A file or folder of that name comes first: a command written for upstream means the path."""
    return None if Path(data).exists() else NAMED.get(data)


def open_source(data: str) -> Source:
    if entry := named(data):
        return entry.read(*[download.fetch() for download in entry.downloads][:1])
    path = Path(os.path.expanduser(data))  # noqa: PTH111 (Path's own raises at a name such as ~old)
    try:
        source = _open_path(path)
    except OSError as error:
        raise InputError(f"{error.filename or path} cannot be read: {error.strerror}.") from error
    if len(source) == 0:
        raise InputError(f"{path} holds no pictures.")
    return source


def _open_path(path: Path) -> Source:
    name = path.name.lower()
    if not path.exists():
        raise InputError(f"{path} does not exist, and is not one of the names {', '.join(NAMED)}.")
    if (path.is_dir() or name.endswith(".zip")) and (batches := imagenet.batch_names(path)):
        return imagenet.ImageNetBatches(path, batches)
    if (path / "data.mdb").exists():
        from .lsun import Lsun  # only this kind of data needs lmdb

        return Lsun(path)
    if path.is_dir():
        return Folder(path)
    if name.endswith(".zip"):
        return Zip(path)
    if name.endswith((".tar.gz", ".tgz", ".tar")):
        return archives.read_cifar10(path)
    if name.endswith(("idx3-ubyte", "idx3-ubyte.gz")):
        return archives.read_idx(path)
    raise InputError(f"{path} is not a folder, a zip archive, a CIFAR-10 archive or an idx file of images.")
