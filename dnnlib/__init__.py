"""The names that scripts import from NVIDIA's `dnnlib`."""

from . import util
from .util import EasyDict, make_cache_dir_path

__all__ = ["EasyDict", "make_cache_dir_path", "util"]
