"""What the rest of the package needs to know of the data."""

from dataclasses import dataclass


@dataclass(frozen=True)
class DatasetInfo:
    count: int  # before mirroring
    resolution: int
    channels: int
    label_dim: int

    @property
    def image_shape(self) -> tuple[int, int, int]:
        return self.channels, self.resolution, self.resolution
