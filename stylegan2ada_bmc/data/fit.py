"""Cropping and resizing. For RGB pictures the pixels are those of NVIDIA's dataset_tool.py."""

from dataclasses import dataclass

from PIL import Image

from ..errors import InputError

MAX_SIDE = 2**14


def is_usable_side(side: int) -> bool:
    return 4 <= side <= MAX_SIDE and side & (side - 1) == 0


@dataclass(frozen=True)
class Fit:
    """With no width, pictures stay as they are."""

    transform: str = "none"
    width: int | None = None
    height: int | None = None
    resize_filter: str = "lanczos"

    def __post_init__(self) -> None:
        if self.width is None:
            if self.transform != "none":
                raise InputError(f"--transform={self.transform} needs --width and --height.")
        elif not is_usable_side(self.width):
            raise InputError(f"The output's side must be a power of two from 4 to {MAX_SIDE}, not {self.width}.")
        elif self.transform == "center-crop-wide":
            if not (self.height and self.height <= self.width):
                raise InputError("--transform=center-crop-wide needs a --height no greater than --width.")
        elif self.height not in (None, self.width):
            raise InputError("--width and --height must be equal, except with --transform=center-crop-wide.")

    def apply(self, image: Image.Image) -> Image.Image | None:
        """None if center-crop-wide finds the picture too small."""
        if self.width is None:
            return image
        size, resample = (self.width, self.height or self.width), Image.Resampling[self.resize_filter.upper()]
        if self.transform == "center-crop":
            image = _centre(image, min(image.size), min(image.size))
        elif self.transform == "center-crop-wide":
            # Upstream keeps as many rows as the picture would have at the output's width.
            rows = round(self.width * image.height / image.width)
            if image.width < self.width or rows < size[1]:
                return None
            canvas = Image.new(image.mode, (self.width, self.width))
            canvas.paste(_centre(image, image.width, rows).resize(size, resample), (0, (self.width - size[1]) // 2))
            return canvas
        return image.resize(size, resample)


def _centre(image: Image.Image, width: int, height: int) -> Image.Image:
    left, top = (image.width - width) // 2, (image.height - height) // 2
    return image.crop((left, top, left + width, top + height))


class SameSize:
    """Refuses a picture that cannot join the ones before it. `remedy` names the flags that would help."""

    def __init__(self, remedy: str) -> None:
        self.remedy, self.first_name, self.side = remedy, "", 0

    def check(self, name: str, size: tuple[int, int]) -> None:
        if not self.side:
            self.first_name, self.side = name, size[0]
        if size == (self.side, self.side) and is_usable_side(self.side):
            return
        needed = "square, with a side that is a power of two from 4 up"
        if name != self.first_name:
            needed = f"of one size, and {self.first_name} is {self.side}x{self.side}"
        raise InputError(f"{name} is {size[0]}x{size[1]}, but the pictures must be {needed}: give {self.remedy}.")
