"""Lets `pickle.load` open NVIDIA's snapshots, as this package's networks and without running their source.

A plain `pickle.load` still trusts the rest of the file. `legacy.load_network_pkl` does not.
"""

from typing import Any, TypeVar

from stylegan2ada_bmc.snapshots.pickles import PersistentModule

T = TypeVar("T")


def persistent_class(orig_class: T) -> T:
    """The class as it is: no source is ever put into a pickle."""
    return orig_class


def _reconstruct_persistent_obj(meta: dict[str, Any]) -> Any:
    module = PersistentModule(meta)
    return module.stored().build() if module.class_name in ("Generator", "Discriminator") else module
