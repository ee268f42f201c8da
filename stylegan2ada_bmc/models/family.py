"""What each family's `configure` function returns, and what those functions share."""

from typing import Any, NamedTuple

import torch

from ..config.settings import Settings
from ..config.shape import DatasetInfo
from ..runtime.devices import half_precision

_GAIN_STEP = 0.01  # an output gain's change per update, twice what BMC's recommended drift takes from it


class Configs(NamedTuple):
    G: Any
    D: Any

    def narrowest_type(self, device: torch.device) -> torch.dtype:
        """Return the type in which the networks' highest resolutions train."""
        has_half = any(getattr(config, "num_fp16_res", 0) for config in self)
        return half_precision(device) if has_half else torch.float32


def shape_of(settings: Settings, info: DatasetInfo) -> dict[str, Any]:
    """Return the fields that every network's configuration has. Raises ValueError if it needs a start grid too."""
    if not info.size.is_power_of_two_square:
        raise ValueError(
            f"only StyleGAN2 draws {info.size} pictures, and this needs a square whose side is a power of two, "
            f"such as --resolution={info.resolution}"
        )
    return shape_but_for_the_grid(settings, info)


def shape_but_for_the_grid(settings: Settings, info: DatasetInfo) -> dict[str, Any]:
    return {
        "img_resolution": info.resolution,
        "img_channels": info.channels,
        "c_dim": info.label_dim,
        "channel_max": settings.cmax,
    }


def output_gain_rate(settings: Settings) -> float:
    """Return 0 unless BMC rescales the logits."""
    return _GAIN_STEP / settings.dlr if settings.uses_bmc and settings.bmc_form in ("state", "drift") else 0.0
