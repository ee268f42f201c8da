"""Lets `pickle.load` open NVIDIA's snapshots, as this package's networks and without running their source.

A plain `pickle.load` still trusts the rest of the file. `legacy.load_network_pkl` does not.
"""

from typing import Any, TypeVar

from stylegan2ada_bmc.snapshots.persistent import PersistentModule

T = TypeVar("T")


def persistent_class(orig_class: T) -> T:
    """The class as it is: no source is ever put into a pickle."""
    return orig_class


def _reconstruct_persistent_obj(meta: dict[str, Any]) -> Any:
    module = PersistentModule(meta)
    if module.class_name == "NoDiscriminator":
        return None
    if module.class_name not in ("Generator", "Discriminator"):
        return module
    stored = module.stored()
    if module.class_name == "Discriminator" and stored.misfits(stored.config):
        return module  # StyleGAN-Human's does not show its shape, and must not keep a script from the generator
    return stored.build()
