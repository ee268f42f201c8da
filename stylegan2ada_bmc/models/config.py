"""What fixes a network's shape and mathematics, and what only chooses how it is computed."""

from dataclasses import dataclass

import torch

from ..config.shape import MAX_GRID_SIDE, Size
from ..errors import Complaint
from ..ops.activation import ACTIVATIONS

ARCHITECTURES = ("orig", "skip", "resnet")
MAX_RESOLUTION = 2**14
MAX_MAPPING_LAYERS = 256


def require(condition: bool, complaint: str) -> None:
    if not condition:
        raise Complaint(complaint)


@dataclass(frozen=True, kw_only=True)
class MappingConfig:
    num_layers: int = 8
    embed_features: int | None = None  # both widths default to the output's
    layer_features: int | None = None
    activation: str = "lrelu"
    lr_multiplier: float = 0.01

    def __post_init__(self) -> None:
        require(0 <= self.num_layers <= MAX_MAPPING_LAYERS, f"a mapping has at most {MAX_MAPPING_LAYERS} layers")
        require(self.activation in ACTIVATIONS, f"unknown activation {self.activation!r}")


@dataclass(frozen=True, kw_only=True)
class NetworkConfig:
    img_resolution: int  # 4 doubled once for each block above the first, which is a square network's side
    img_channels: int
    architecture: str
    c_dim: int = 0
    channel_base: int = 32768
    channel_max: int = 512
    num_fp16_res: int = 0
    conv_clamp: float | None = None
    activation: str = "lrelu"
    resample_filter: tuple[float, ...] = (1, 3, 3, 1)
    mapping: MappingConfig = MappingConfig()
    start_grid: tuple[int, int] = (4, 4)  # width and height in the first block

    def __post_init__(self) -> None:
        size = self.img_resolution
        require(
            4 <= size <= MAX_RESOLUTION and size & (size - 1) == 0,
            f"the resolution must be a power of two from 4 to {MAX_RESOLUTION}, not {size}",
        )
        fits = len(self.start_grid) == 2 and all(1 <= side <= MAX_GRID_SIDE for side in self.start_grid)
        require(fits, f"a start grid has two sides from 1 to {MAX_GRID_SIDE}, not {self.start_grid}")
        require(self.architecture in ARCHITECTURES, f"unknown architecture {self.architecture!r}")
        require(self.activation in ACTIVATIONS, f"unknown activation {self.activation!r}")
        require(self.width(size) > 0, f"a channel base of {self.channel_base} leaves no channels at {size} pixels")

    @property
    def resolutions(self) -> list[int]:
        return [2**level for level in range(2, self.img_resolution.bit_length())]

    @property
    def size(self) -> Size:
        return self.size_at(self.img_resolution)

    def size_at(self, resolution: int) -> Size:
        """Return the size of the planes in the block of that name."""
        return Size(*(side * resolution // 4 for side in self.start_grid))

    def width(self, resolution: int) -> int:
        return min(self.channel_base // resolution, self.channel_max)

    def filter_taps(self) -> torch.Tensor:
        taps = torch.tensor(self.resample_filter, dtype=torch.float32) / sum(self.resample_filter)
        return torch.outer(taps, taps)

    def allows_half(self, resolution: int) -> bool:
        return resolution > max(4, self.img_resolution >> self.num_fp16_res)


@dataclass(frozen=True, kw_only=True)
class GeneratorConfig(NetworkConfig):
    architecture: str = "skip"
    z_dim: int = 512
    w_dim: int = 512
    w_avg_beta: float = 0.995
    use_noise: bool = True

    @property
    def num_ws(self) -> int:
        return 2 * len(self.resolutions)


@dataclass(frozen=True, kw_only=True)
class DiscriminatorConfig(NetworkConfig):
    architecture: str = "resnet"
    cmap_dim: int | None = None  # the width of the label's projection; by default that of the 4x4 block
    mbstd_group_size: int | None = 4  # None is the whole batch
    mbstd_num_channels: int = 1
    freeze_layers: int = 0


@dataclass(frozen=True)
class Arithmetic:
    """None leaves the choice to the device: float16 only on CUDA, and channels-last on a CPU and for tensor cores."""

    half: torch.dtype | None = None
    channels_last: bool | None = None

    def prepare(self, x: torch.Tensor, allow_half: bool) -> torch.Tensor:
        half = self.half or (torch.float16 if x.is_cuda else torch.float32)
        dtype = half if allow_half else torch.float32
        channels_last = x.is_cpu or dtype != torch.float32 if self.channels_last is None else self.channels_last
        return x.to(dtype).contiguous(memory_format=torch.channels_last if channels_last else torch.contiguous_format)
