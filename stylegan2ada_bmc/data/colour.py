"""Converts a picture's own colours to sRGB."""

import functools
import io
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageCms

_LINEAR, _PQ, _HLG = 8, 16, 18  # transfer curves
_BT2020, _DCI_P3, _DISPLAY_P3 = 9, 11, 12  # primaries
_SRGB_XY = ((0.64, 0.33), (0.3, 0.6), (0.15, 0.06))
_P3_XY = ((0.68, 0.32), (0.265, 0.69), (0.15, 0.06))
_WIDE_XY = {_BT2020: ((0.708, 0.292), (0.17, 0.797), (0.131, 0.046)), _DCI_P3: _P3_XY, _DISPLAY_P3: _P3_XY}
_D65_XY = (0.3127, 0.329)
# HDR's diffuse white, as a PQ luminance in cd/m² and as an HLG signal.
_PQ_WHITE, _HLG_WHITE = 203, 0.75
_KNEE = 0.75  # the share of diffuse white above which HDR's highlights are compressed
_ROWS_AT_ONCE = 256


class CodePoints(NamedTuple):
    """Colours named by the numbers of ITU-T H.273, as HEIC and AVIF files may have them in place of a profile."""

    primaries: int
    transfer: int


def to_srgb(image: Image.Image, profile: bytes | CodePoints | None) -> Image.Image:
    """`image` is in mode L, RGB or CMYK. The result may be in any of those."""
    if isinstance(profile, CodePoints):
        return _from_code_points(image, profile)
    if profile and (transform := _profile_transform(profile, image.mode)):
        return transform.apply(image)
    return image


@functools.lru_cache(maxsize=16)
def _profile_transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None if there is nothing to do: the profile is unreadable, is for another mode, or is sRGB."""
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        transform = ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), mode, "RGB")
    except (OSError, ImageCms.PyCMSError):
        return None
    if mode == "RGB":
        # The many sRGB profiles differ by a level of rounding, which would only disturb plain pixels.
        probe = np.indices((16, 16, 16), np.uint8).reshape(3, 64, 64).transpose(1, 2, 0) * 17
        if np.abs(np.asarray(transform.apply(Image.fromarray(probe)), int) - probe).max() <= 1:
            return None
    return transform


def _from_code_points(image: Image.Image, codes: CodePoints) -> Image.Image:
    """Viewers show the other curves and primaries, those of ordinary video among them, as if they were sRGB's."""
    if codes.primaries not in _WIDE_XY and codes.transfer not in (_LINEAR, _PQ, _HLG):
        return image
    to_xyz = _to_xyz(_WIDE_XY.get(codes.primaries, _SRGB_XY))
    matrix = np.linalg.solve(_to_xyz(_SRGB_XY), to_xyz).astype(np.float32)
    light_of_level = _light(np.arange(256) / 255, codes.transfer).astype(np.float32)
    pixels = np.array(image.convert("RGB"))
    for top in range(0, len(pixels), _ROWS_AT_ONCE):
        rows = pixels[top : top + _ROWS_AT_ONCE]
        light = light_of_level[rows]
        if codes.transfer == _HLG:
            light *= (light @ to_xyz[1])[..., None] ** 0.2  # the display's gamma of 1.2
        light = (light @ matrix.T).clip(0)
        if codes.transfer in (_PQ, _HLG):
            light = _with_highlights_compressed(light)
        light = light.clip(0, 1)
        rows[:] = np.rint(255 * np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055))
    return Image.fromarray(pixels)


def _to_xyz(primaries: tuple[tuple[float, float], ...]) -> np.ndarray:
    columns = np.array([(x / y, 1, (1 - x - y) / y) for x, y in (*primaries, _D65_XY)]).T
    return columns[:, :3] * np.linalg.solve(columns[:, :3], columns[:, 3])


def _light(signal: np.ndarray, transfer: int) -> np.ndarray:
    """Return linear light, in which white paper is 1."""
    if transfer == _LINEAR:
        return signal
    if transfer == _PQ:
        power = signal ** (1 / 78.84375)
        return ((power - 0.8359375).clip(0) / (18.8515625 - 18.6875 * power)) ** (16384 / 2610) * 10_000 / _PQ_WHITE
    if transfer == _HLG:
        return _hlg_scene_light(signal) / _hlg_scene_light(np.array(_HLG_WHITE))
    return np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)


def _hlg_scene_light(signal: np.ndarray) -> np.ndarray:
    return np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)


def _with_highlights_compressed(light: np.ndarray) -> np.ndarray:
    """Scale a pixel's three channels alike, so that it keeps its hue."""
    peak = light.max(-1, keepdims=True).clip(_KNEE)
    return light * (1 - (1 - _KNEE) * np.exp((_KNEE - peak) / (1 - _KNEE))) / peak
