"""Tells the pictures and reports that the commands replace freely from files that need --overwrite."""

import re
import zipfile
from collections.abc import Iterable
from pathlib import Path

from ..errors import InputError

SOFTWARE = "stylegan2ada-bmc"  # in the metadata of every picture and video
LAB_FOOTER = f"Made by {SOFTWARE} lab."
LATEX_HEADER = f"% Made by {SOFTWARE} compare, which replaces this file: edit a copy."
NEAREST_COLUMNS = ("sample", "rank", "training_picture", "mirrored", "distance")

_ARRAYS = (["w.npy"], ["vectors.npy", "deviations.npy", "mean.npy"])  # of a projection, and of directions
_PNG = rb"\x89PNG\r\n\x1a\n"
_END_BYTES = 4096
# For each name, what its first and last bytes hold if one of the commands wrote it. The first name that fits counts.
_SIGNS = {
    r"(seed|proj)\d+\.png": _PNG,  # NVIDIA's tool and version 0.2.0 leave no mark, and nobody else has these names
    r".*\.png": _PNG + rb".*tEXtSoftware\x00" + SOFTWARE.encode(),
    r".*\.mp4": rb"....ftyp.*" + SOFTWARE.encode(),
    r"nearest\.csv": ",".join(NEAREST_COLUMNS).encode() + rb"\r?\n",
    r"comparison\.html": rb"<!doctype html>.*<title>Comparison by ",
    r"comparison\.csv": rb"setting,metric,samples,kimg,",
    r"comparison-curves\.csv": rb"setting,run,seed,quantity,kimg,",
    r"comparison\.tex": re.escape(LATEX_HEADER.encode()),
    r"comparison-.*\.pdf": rb"%PDF-.*/Creator \(" + SOFTWARE.encode() + rb"\)",
    r"comparison-.*\.svg": rb"<\?xml .*<dc:title>" + SOFTWARE.encode() + rb"</dc:title>",
    r"sweep-runs\.json": rb'\{\n  "made_by": "' + SOFTWARE.encode(),
    r"report\.md": rb"# GPU check\n",
    r"output\.txt": rb"==== ",
    r".*\.txt": rb".*\n" + re.escape(LAB_FOOTER.encode()) + rb"\n\Z",
}


def _both_ends(path: Path) -> bytes:
    with path.open("rb") as file:
        start = file.read(_END_BYTES)
        file.seek(max(len(start), path.stat().st_size - _END_BYTES))
        return start + file.read()


def _has_our_arrays(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.namelist() in _ARRAYS
    except zipfile.BadZipFile:
        return False


def is_own(path: Path) -> bool:
    if path.suffix == ".npz":
        return _has_our_arrays(path)
    for name, sign in _SIGNS.items():
        if re.fullmatch(name, path.name):
            return re.match(sign, _both_ends(path), re.DOTALL) is not None
    return False


def check_replaceable(outdir: Path, names: Iterable[str], overwrite: bool) -> None:
    """Refuse, before any work is done, if writing these files would destroy something that no command made."""
    for name in names:
        path = outdir / name
        if not path.exists():
            continue
        if not path.is_file():
            raise InputError(f"{path} is in the way, and is not a file: choose another --outdir.")
        if not overwrite and path.stat().st_size > 0 and not is_own(path):
            raise InputError(
                f"{path} is not known as one of this command's own files: choose another --outdir, "
                "or replace it with --overwrite."
            )
