"""Using a trained generator. docs/using.md shows each of these at work."""

from .blending import blend
from .directions import Directions, principal_directions, show_directions
from .explorer import explore
from .mixing import mix_styles
from .neighbours import Nearest, Neighbour, nearest
from .projector import project
from .sampler import Sampler
from .samples import generate

__all__ = [
    "Directions",
    "Nearest",
    "Neighbour",
    "Sampler",
    "blend",
    "explore",
    "generate",
    "mix_styles",
    "nearest",
    "principal_directions",
    "project",
    "show_directions",
]
