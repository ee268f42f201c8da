"""The sizes of picture that networks can draw, and what the rest of the package needs to know of the data."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

MIN_SIDE, MAX_SIDE = 4, 2**14
MAX_GRID_SIDE = 16
_FEWEST_CELLS = 8  # so that a start grid has about as many as the 16 of a square network
COLOURS = {1: "grey", 3: "RGB", 4: "RGBA"}  # by the number of channels


class Size(NamedTuple):
    """A picture's size, in Pillow's order."""

    width: int
    height: int

    @classmethod
    def of(cls, value: int | str | tuple[int, int]) -> Self:
        """Read 256, "256", "768x512" or a pair. Raises ValueError."""
        if isinstance(value, tuple):
            return cls(*value)
        width, sign, height = str(value).lower().replace("×", "x").partition("x")
        try:
            return cls(int(width), int(height if sign else width))
        except ValueError:
            raise ValueError(f"{value!r} is neither a number nor WIDTHxHEIGHT") from None

    def __str__(self) -> str:
        return f"{self.width}x{self.height}"

    @property
    def pixels(self) -> int:
        return self.width * self.height

    @property
    def start_grid(self) -> "Size":
        """The grid from which a generator doubles its way to this size."""
        grid = self
        while grid.width % 2 == grid.height % 2 == 0:
            if grid.pixels // 4 < _FEWEST_CELLS and max(grid) <= MAX_GRID_SIDE:
                break
            grid = Size(grid.width // 2, grid.height // 2)
        return grid

    @property
    def resolution(self) -> int:
        """The side of the square network with as many doublings. It names the blocks and sets their widths."""
        return 4 * self.width // self.start_grid.width

    @property
    def is_trainable(self) -> bool:
        return min(self) >= MIN_SIDE and max(self) <= MAX_SIDE and max(self.start_grid) <= MAX_GRID_SIDE

    @property
    def is_power_of_two_square(self) -> bool:
        return self.width == self.height == self.resolution

    def nearest_trainable(self) -> list["Size"]:
        """Return up to three, the nearest first. A change of proportions counts more than one of scale."""

        def distance(size: Size) -> float:
            across, down = math.log(size.width / self.width), math.log(size.height / self.height)
            return abs(across + down) / 2 + 2 * abs(across - down)

        cells = range(1, MAX_GRID_SIDE + 1)
        sizes = {Size(x << level, y << level) for level in range(MAX_SIDE.bit_length()) for x in cells for y in cells}
        return sorted((size for size in sizes if size.is_trainable), key=lambda size: (distance(size), size))[:3]

    def advice(self) -> str:
        """Return why no network has this size, and which sizes to take instead."""
        *others, last = map(str, self.nearest_trainable())
        return (
            f"halving {self} does not reach a start grid of at most {MAX_GRID_SIDE}x{MAX_GRID_SIDE}. "
            f"The nearest shapes that work are {', '.join(others)} and {last}"
        )


@dataclass(frozen=True)
class DatasetInfo:
    count: int  # before mirroring
    width: int
    height: int
    channels: int
    label_dim: int

    @property
    def size(self) -> Size:
        return Size(self.width, self.height)

    @property
    def resolution(self) -> int:
        return self.size.resolution

    @property
    def image_shape(self) -> tuple[int, int, int]:
        return self.channels, self.height, self.width
