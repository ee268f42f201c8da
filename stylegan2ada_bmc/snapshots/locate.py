"""Opens the snapshot that a path, a URL or one of upstream's names stands for."""

import logging
import os
from pathlib import Path
from typing import IO

from ..errors import InputError
from ..models.own import lacks_its_class
from ..storage import safe_pickle
from ..storage.downloads import Download, admit, is_url
from ..storage.weights import starts_as_safetensors
from .best import BEST, snapshot_file
from .native import read_snapshot
from .pickles import read_pickle
from .snapshot import Snapshot, summarise

log = logging.getLogger(__name__)

_SITE = "https://nvlabs-fi-cdn.nvidia.com/stylegan2-ada-pytorch/pretrained/transfer-learning-source-nets/"
NAMED_NETWORKS = {
    name: Download(f"{_SITE}{file}.pkl", f"networks/{file}.pkl")
    for name, file in {
        "ffhq256": "ffhq-res256-mirror-paper256-noaug",
        "ffhq512": "ffhq-res512-mirror-stylegan2-noaug",
        "ffhq1024": "ffhq-res1024-mirror-stylegan2-noaug",
        "celebahq256": "celebahq-res256-mirror-paper256-kimg100000-ada-target0.5",
        "lsundog256": "lsundog-res256-paper256-kimg100000-noaug",
    }.items()
}


def _download_for(location: str) -> Download | None:
    return Download.of_url(location) if is_url(location) else NAMED_NETWORKS.get(location)


def pending_download(location: str) -> Download | None:
    download = _download_for(admit(location))
    return download if download and not download.is_cached() else None


def find_file(location: str | Path) -> Path:
    """Where the file is, or will be once it has been downloaded."""
    if isinstance(location, str) and (download := _download_for(admit(location))):
        return download.path
    return snapshot_file(Path(os.path.expanduser(location)))  # noqa: PTH111 (Path's own raises at a name such as ~old)


def load_snapshot(location: str | Path) -> Snapshot:
    if isinstance(location, str):
        location = admit(location)
        if download := _download_for(location):
            return _load_download(download, location)
    path = find_file(location)
    if not path.is_file():
        hint = ": no snapshot there has a score from its run, so name one" if path.name == BEST else ""
        raise InputError(f"There is no snapshot file at {location}{hint}.")
    with path.open("rb") as file:
        return read_any_snapshot(file, str(path))


def _load_download(download: Download, location: str) -> Snapshot:
    def read() -> Snapshot:
        path = download.fetch()
        try:
            with path.open("rb") as file:
                return read_any_snapshot(file, location)
        except InputError:
            path.unlink(missing_ok=True)  # it must not stand in for the right file for ever
            raise

    if download.is_cached():
        try:
            return read()
        except InputError as error:
            log.warning(f"The copy in the cache is dropped. {error}")
    return read()


def read_any_snapshot(file: IO[bytes], location: str) -> Snapshot:
    """Nothing in the file is run, and each network is known to fit its settings before any is built."""
    start = file.tell()
    head = file.read(9)
    file.seek(start)
    try:
        if starts_as_safetensors(head):
            snapshot = read_snapshot(file.read(), location)
        elif head.startswith(b"PK"):
            raise ValueError("it is a zip archive, as torch.save writes, and not a pickle or a safetensors file")
        elif head[:1] in (b"\x80", b"(", b"c"):
            snapshot = read_pickle(file)
        else:
            raise ValueError("it is neither a pickle nor a safetensors file")
        if "G_ema" not in snapshot.networks or not hasattr(snapshot.networks["G_ema"].config, "z_dim"):
            raise ValueError("it has no G_ema")
        for role, network in snapshot.networks.items():
            if not lacks_its_class(network.config) and (misfits := network.misfits(network.config)):
                raise ValueError(f"in {role}, {summarise(misfits)}")
            if spoilt := network.not_finite():
                raise ValueError(f"its weights are not finite: {role}'s {spoilt[0]} has NaN or infinite values")
    except safe_pickle.ForbiddenName as name:
        raise InputError(f"{location} is refused: it calls for {name}, which is not on the allow-list.") from name
    except safe_pickle.DAMAGE as error:
        reason = " ".join(str(error).split()) or type(error).__name__
        raise InputError(f"{location} is not a usable snapshot ({reason}).") from error
    return snapshot
