"""The demo's data set: cartoon faces that are drawn on the spot, so nothing is downloaded."""

import colorsys
import random

import numpy as np
from PIL import Image, ImageDraw

from .source import ArraySource

COUNT, RESOLUTION, MOODS = 4096, 32, 3
_CANVAS = 4 * RESOLUTION


def draw_smileys() -> ArraySource:
    moods = np.arange(COUNT) % MOODS
    faces = [np.asarray(_face(random.Random(index), mood)) for index, mood in enumerate(moods.tolist())]
    return ArraySource("smileys", np.stack(faces), moods)


def _face(rng: random.Random, mood: int) -> Image.Image:
    def colour(saturation: float, value: float) -> tuple[int, ...]:
        return tuple(round(255 * level) for level in colorsys.hsv_to_rgb(rng.random(), saturation, value))

    radius = _CANVAS * rng.uniform(0.36, 0.45)
    centre_x, centre_y = (_CANVAS * rng.uniform(0.46, 0.54) for _ in range(2))
    gaze = rng.uniform(-0.12, 0.12)

    def box(x: float, y: float, half_width: float, half_height: float) -> list[float]:
        """In units of the face's radius, from its centre."""
        corners = (x - half_width, y - half_height), (x + half_width, y + half_height)
        return [place for x, y in corners for place in (centre_x + radius * x, centre_y + radius * y)]

    image, ink = Image.new("RGB", (_CANVAS, _CANVAS), colour(0.5, 0.3)), (25, 20, 20)
    pen = ImageDraw.Draw(image)
    pen.ellipse(box(0, 0, 1, 1), colour(rng.uniform(0.4, 0.7), 1.0))
    for side in (-1, 1):
        pen.ellipse(box(gaze + 0.36 * side, -0.28, 0.13, 0.2), ink)
    if mood == 0:
        pen.arc(box(gaze, 0.1, 0.55, 0.52), 20, 160, ink, width=8)
    elif mood == 1:
        pen.pieslice(box(gaze, 0.2, 0.52, 0.5), 0, 180, ink)
    else:
        pen.ellipse(box(gaze, 0.42, 0.2, 0.24), ink)
    return image.reduce(_CANVAS // RESOLUTION)
