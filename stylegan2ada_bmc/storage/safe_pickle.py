"""Reads pickles without running anything that they name.

Every name in a pickle must be on an allow-list, and stands for a function of ours, never for the real
thing. NumPy's own unpickling is avoided too, because a crafted dtype can make it read raw pointers.
"""

import pickle
import struct
import zipfile
import zlib
from collections.abc import Callable, Mapping
from typing import IO, Any

import numpy as np

# What reading a damaged file, or using what came out of it, can raise.
DAMAGE = (
    *(pickle.UnpicklingError, OSError, EOFError, ValueError, TypeError, LookupError, AttributeError),
    *(ArithmeticError, RuntimeError, MemoryError, zipfile.BadZipFile, zlib.error, struct.error),
)


class ForbiddenName(pickle.UnpicklingError):
    """The message is the name."""


class Placeholder:
    """Stands for a name that a pickle may mention, and for whatever it makes with that. It only keeps the state."""

    name = ""  # the module and the class, as the pickle has them
    state: Any = None

    def __init__(self, *_: object, **__: object) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __call__(self, *_: object, **__: object) -> "Placeholder":
        return self

    @property
    def class_name(self) -> str:
        return self.name.rpartition(".")[2]


class _Dtype:
    def __init__(self, code: str, *_flags: object) -> None:
        self.dtype = np.dtype(str(code))
        if self.dtype.kind not in "biuf":
            raise ForbiddenName(f"numpy.dtype({code!r})")

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


class PickledArray:
    """Stands where the pickle has a NumPy array. The numbers are in `array`."""

    def __init__(self, array: np.ndarray | None = None) -> None:
        self.array = array

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        shape, dtype, fortran, data = state[-4:]
        self.array = _numbers(data, dtype).reshape(shape, order="F" if fortran else "C")


def _numbers(data: bytes | str, dtype: _Dtype) -> np.ndarray:
    # Python 2 wrote bytes as str.
    numbers = np.frombuffer(data.encode("latin-1") if isinstance(data, str) else data, dtype.dtype)
    return numbers.astype(dtype.dtype.newbyteorder("="), copy=False)


def _from_buffer(data: bytes, dtype: _Dtype, shape: tuple[int, ...], order: str) -> PickledArray:
    array = PickledArray()
    array.__setstate__((shape, dtype, order == "F", data))
    return array


_NUMPY: dict[str, Callable[..., Any]] = {
    "numpy.dtype": _Dtype,
    "numpy.ndarray": PickledArray,
    "_codecs.encode": lambda text, _encoding: text.encode("latin-1"),  # bytes, in protocol 2
    **{
        f"numpy.{package}.{name}": function
        for package in ("core", "_core")
        for name, function in (
            ("multiarray._reconstruct", lambda *_: PickledArray()),
            ("multiarray.scalar", lambda dtype, data: _numbers(data, dtype).item()),
            ("numeric._frombuffer", _from_buffer),
        )
    },
}


def load(
    file: IO[bytes],
    allowed: Mapping[str, Callable[..., Any]] | None = None,
    tolerated: tuple[str, ...] = (),
    outside: Callable[[Any], Any] | None = None,
) -> Any:
    """Plain data, NumPy's numbers, and the names in `allowed`. Any other name raises ForbiddenName.

    A name that starts with one of `tolerated` gives a Placeholder. `outside` finds what is stored beside the pickle.
    """
    names = {**_NUMPY, **(allowed or {})}

    class Unpickler(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            whole = f"{module}.{name}"
            if whole not in names:
                if not whole.startswith(tolerated):
                    raise ForbiddenName(whole)
                return type("Placeholder", (Placeholder,), {"name": whole})
            # A throwaway twin, since a pickle can also set attributes on whatever it is handed.
            found = names[whole]
            return type(name, (found,), {}) if isinstance(found, type) else lambda *args, **named: found(*args, **named)

        def persistent_load(self, reference: Any) -> Any:
            if outside is None:
                raise pickle.UnpicklingError("it refers to data outside itself")
            return outside(reference)

    return Unpickler(file, encoding="latin-1").load()
