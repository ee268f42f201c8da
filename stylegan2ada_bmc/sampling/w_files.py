"""Files of styles, as our projector and others write them. Nothing in one is unpickled."""

import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..errors import InputError
from ..storage.files import atomic_path

_KEYS = ("w", "dlatents")  # ours and stylegan2-ada-pytorch's; the TensorFlow projector's
_DAMAGE = (ValueError, LookupError, EOFError, RuntimeError, MemoryError, zipfile.BadZipFile, zlib.error)


def read_ws(path: Path, G: Any) -> Tensor:
    """Return [N, num_ws, w_dim]."""
    try:
        with path.open("rb") as file:
            content = np.load(file, allow_pickle=False)
            if not isinstance(content, np.ndarray):
                content = content[[key for key in _KEYS if key in content][0]]  # noqa: RUF015
            array = np.asarray(content).astype(np.float32, casting="same_kind")
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror or error}.") from error
    except (*_DAMAGE, TypeError) as error:
        raise InputError(
            f"{path} is neither an .npy file of numbers nor an .npz file with an array of them named w or dlatents."
        ) from error
    return as_ws(torch.from_numpy(array), G, str(path))


def as_ws(array: Tensor, G: Any, origin: str) -> Tensor:
    """Return [N, num_ws, w_dim]. A table with a row for each layer is one picture's, and a lone w serves all layers."""
    rows, width = G.num_ws, G.w_dim
    ws = array
    if array.shape == (rows, width):
        ws = array[None]
    elif array.ndim in (1, 2):
        ws = torch.atleast_2d(array)[:, None]
    if ws.shape[1:] not in ((rows, width), (1, width)) or len(ws) == 0:
        raise InputError(f"{origin} has w of shape {list(array.shape)}, but this network needs [N, {rows}, {width}].")
    if not ws.isfinite().all():
        raise InputError(f"{origin} has NaN or infinite values.")
    return ws.detach().float().expand(-1, rows, -1)


def save_arrays(path: Path, **arrays: Tensor) -> None:
    content: dict[str, Any] = {name: array.cpu().numpy() for name, array in arrays.items()}
    with atomic_path(path) as partial, partial.open("wb") as file:
        np.savez(file, **content)
