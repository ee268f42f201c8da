"""Tells a file that has no published checksum from what a server or a proxy may send in its place."""

import re
import zipfile
from pathlib import Path

import safetensors

_BINARY_SUFFIXES = {".ckpt", ".gz", ".jpg", ".npy", ".npz", ".pkl", ".png", ".pt", ".pth", ".safetensors", ".zip"}
_MARKUP_SUFFIXES = {".htm", ".html", ".svg", ".xml"}
_MARKUP = re.compile(rb"(\xef\xbb\xbf)?\s*<[!?a-zA-Z]")
_TEXT_PICKLE = re.compile(rb"\(|c[\w.]+\n")


def is_error_page(path: Path, suffix: str) -> bool:
    """Return whether the file is empty, or is text where a file with that suffix would not be."""
    with path.open("rb") as file:
        head = file.read(1024)
    if not head:
        return True
    if b"\0" in head or head.startswith(b"\x80") or _TEXT_PICKLE.match(head):
        return False
    if _MARKUP.match(head):
        return suffix not in _MARKUP_SUFFIXES
    return suffix in _BINARY_SUFFIXES


def is_cut_short(path: Path, suffix: str) -> bool:
    """Return whether the file's own format shows that its end is missing. A server need not announce the length."""
    if suffix == ".safetensors":
        try:
            with safetensors.safe_open(path, "numpy"):
                return False
        except safetensors.SafetensorError:
            return True
    with path.open("rb") as file:
        return file.read(4) == b"PK\3\4" and not zipfile.is_zipfile(file)
