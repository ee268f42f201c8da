"""Tells a file's format, reads it, and checks what came out."""

from typing import IO

from ..errors import Complaint, InputError
from ..models.own import lacks_its_class
from ..storage import safe_pickle
from ..storage.torch_files import ZIP_START
from ..storage.weights import starts_as_safetensors
from .native import read_snapshot
from .pickles import read_pickle
from .snapshot import Snapshot, summarise

_PICKLE_STARTS = (b"\x80", b"(", b"c", ZIP_START)


def read_any_snapshot(file: IO[bytes], location: str) -> Snapshot:
    """Nothing in the file is run, and each network is known to fit its settings before any is built."""
    return read_with_format(file, location)[0]


def read_with_format(file: IO[bytes], location: str) -> tuple[Snapshot, str]:
    start = file.tell()
    head = file.read(64)
    file.seek(start)
    try:
        if starts_as_safetensors(head):
            snapshot, format_name = read_snapshot(file.read(), location), "this project's snapshot"
        elif head.startswith(_PICKLE_STARTS):
            snapshot, format_name = read_pickle(file)
        else:
            raise Complaint(_what_else(head))
        _check(snapshot)
    except safe_pickle.ForbiddenName as name:
        raise InputError(f"{location} is refused: it calls for {name}, which is not on the allow-list.") from name
    except Complaint as complaint:
        raise InputError(f"{location} is not a usable snapshot ({' '.join(str(complaint).split())}).") from complaint
    except safe_pickle.DAMAGE as error:
        reason = "it is cut short, damaged, or laid out in an unknown way"
        raise InputError(f"{location} is not a usable snapshot ({reason}).") from error
    return snapshot, format_name


def _what_else(head: bytes) -> str:
    if not head:
        return "it is empty"
    if head.startswith(b"version https://git-lfs"):
        return "it is only Git LFS's pointer to the file, which `git lfs pull` fetches"
    if head.lstrip().startswith(b"<"):
        return "it is a web page, such as a server sends in place of a download"
    return "it is neither a pickle, a file of torch.save nor a safetensors file"


def _check(snapshot: Snapshot) -> None:
    if "G_ema" not in snapshot.networks:
        raise Complaint("it has no G_ema")
    for role, network in snapshot.networks.items():
        if hasattr(network.config, "z_dim") == (role == "D"):
            raise Complaint(f"its {role} is not a {'discriminator' if role == 'D' else 'generator'}")
        if not lacks_its_class(network.config) and (misfits := network.misfits(network.config)):
            raise Complaint(f"in {role}, {summarise(misfits)}")
        if spoilt := network.not_finite():
            raise Complaint(f"its weights are not finite: {role}'s {spoilt[0]} has NaN or infinite values")
    if not isinstance(snapshot.options.get("training_set_kwargs") or {}, dict):
        raise Complaint("its training_set_kwargs is not a dictionary")
