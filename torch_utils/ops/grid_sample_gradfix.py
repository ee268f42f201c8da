"""Upstream's `grid_sample_gradfix` module: bilinear, with every derivative by the images and none by the grid."""

from stylegan2ada_bmc.ops import read_bilinear as grid_sample

__all__ = ["enabled", "grid_sample"]

enabled = False  # scripts set this
