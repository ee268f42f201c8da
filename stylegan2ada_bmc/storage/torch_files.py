"""Reads pickles that hold tensors: plain ones, and those in either container of torch.save.

torch.load either runs what a file names or cannot read a pickled module, so the containers are opened here.
"""

import io
import zipfile
from collections.abc import Callable, Mapping
from typing import IO, Any

import torch
from torch import Tensor

from ..errors import Complaint
from . import safe_pickle

ZIP_START = b"PK\3\4"
_OLD_CONTAINER_MARK = 0x1950A86A20F9469CFC6C  # the first pickle in a file of torch before 1.6
_STORAGE_TYPES = {
    "Double": torch.float64,
    "Float": torch.float32,
    "Half": torch.float16,
    "BFloat16": torch.bfloat16,
    "Long": torch.int64,
    "Int": torch.int32,
    "Short": torch.int16,
    "Char": torch.int8,
    "Byte": torch.uint8,
    "Bool": torch.bool,
}


class PickledTensor:
    """Stands where the pickle has a tensor or a storage, so that it is never handed a real one."""

    def __init__(self, tensor: Tensor) -> None:
        self._tensor = tensor

    def __setstate__(self, _: object) -> None:
        raise Complaint("a tensor in it is damaged")

    def copy(self) -> Tensor:
        """Return the numbers in memory of their own, with every floating-point type as float32."""
        dtype = torch.float32 if self._tensor.is_floating_point() else None
        return self._tensor.to(dtype=dtype, copy=True).contiguous()

    def view(self, offset: int, shape: tuple[int, ...], strides: tuple[int, ...]) -> "PickledTensor":
        view = self._tensor.as_strided(shape, strides, offset)
        if view.numel() > self._tensor.numel():
            raise Complaint("a tensor in it is larger than its data")
        return PickledTensor(view)


class _Storages:
    """The storages that a pickle refers to. The container has their bytes elsewhere, so they are filled afterwards."""

    def __init__(self) -> None:
        self.by_key: dict[str, Tensor] = {}

    def __call__(self, reference: tuple[Any, ...]) -> Any:
        if reference[0] == "module":
            return reference[1]  # what follows is the class's source
        _, dtype, key, _, count = reference[:5]
        if key not in self.by_key:
            self.by_key[key] = torch.empty(count, dtype=dtype())
        return PickledTensor(self.by_key[key])

    def fill(self, key: str, file: Any) -> None:
        memory = self.by_key[key].view(torch.uint8).numpy()
        if file.readinto(memory) != len(memory):
            raise EOFError


def _giving(dtype: torch.dtype) -> Callable[[], torch.dtype]:
    return lambda: dtype


_TENSORS: dict[str, Callable[..., Any]] = {
    "collections.OrderedDict": dict,
    "torch.storage._load_from_bytes": lambda data: load(io.BytesIO(data)),  # a storage in a plain pickle
    "torch._utils._rebuild_tensor_v2": lambda storage, offset, shape, strides, *_: storage.view(offset, shape, strides),
    "torch._utils._rebuild_parameter": lambda data, *_: data,
    "torch._utils._rebuild_parameter_with_state": lambda data, *_: data,
    **{f"torch.{name}Storage": _giving(dtype) for name, dtype in _STORAGE_TYPES.items()},
}


def load(
    file: IO[bytes], allowed: Mapping[str, Callable[..., Any]] | None = None, tolerated: tuple[str, ...] = ()
) -> Any:
    """As safe_pickle.load, with a PickledTensor for each tensor."""
    names, storages = {**_TENSORS, **(allowed or {})}, _Storages()
    start = file.tell()
    is_zip = file.read(len(ZIP_START)) == ZIP_START
    file.seek(start)
    if is_zip:
        with zipfile.ZipFile(file) as archive:
            folder = archive.namelist()[0].partition("/")[0]
            if f"{folder}/data.pkl" not in archive.namelist():
                raise Complaint("it is a zip archive, but not one that torch.save wrote")
            content = safe_pickle.load(io.BytesIO(archive.read(f"{folder}/data.pkl")), names, tolerated, storages)
            for key in storages.by_key:
                with archive.open(f"{folder}/data/{key}") as member:
                    storages.fill(key, member)
        return content
    content = safe_pickle.load(file, names, tolerated)
    if content != _OLD_CONTAINER_MARK:
        return content
    safe_pickle.load(file)  # the container's version
    safe_pickle.load(file)  # the sizes of the writer's C types
    content = safe_pickle.load(file, names, tolerated, storages)
    keys = safe_pickle.load(file)
    if set(keys) != set(storages.by_key):
        raise Complaint("a tensor in it has no data")
    for key in keys:
        file.read(8)  # the number of elements, once more
        storages.fill(key, file)
    return content
