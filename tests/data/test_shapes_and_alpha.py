"""Rectangles, cropping, padding and transparency, in training and in dataset_tool.py."""

import numpy as np
import pytest
from helpers import TINY, read_dataset, refusal, succeed, write_pictures
from PIL import Image, ImageDraw

from stylegan2ada_bmc.config.shape import Size
from stylegan2ada_bmc.data import memos, survey
from stylegan2ada_bmc.data.catalogue import open_source
from stylegan2ada_bmc.data.dataset import Dataset
from stylegan2ada_bmc.data.fingerprint import changes, fingerprint_of
from stylegan2ada_bmc.data.pictures import read_fitted
from stylegan2ada_bmc.errors import InputError

RED, CLEAR = (200, 40, 40), [255, 255, 255, 0]


def folder_of(folder, *images, suffix="png", **options):
    folder.mkdir(exist_ok=True)
    for index, image in enumerate(images):
        image.save(folder / f"{index}.{suffix}", **options)
    return folder


def opened(path, **options):
    return Dataset(open_source(str(path)), **options)


def pixels_of(dataset):
    return dataset.load(np.arange(len(dataset)))[0].transpose(0, 2, 3, 1)


def converted(folder, *flags):
    dest = folder.with_suffix(".zip")
    output = succeed("dataset_tool", f"--source={folder}", f"--dest={dest}", "--workers=1", "--overwrite", *flags)
    return read_dataset(dest)[0], output


def every_way(folder, size, fit="crop", alpha=False):
    """The pixels, NHWC, on which training, converting and reading one file must agree."""
    pixels = pixels_of(opened(folder, resolution=size, fit=fit, alpha=alpha))
    stored, _ = converted(folder, f"--resolution={size}", f"--fit={fit}", f"--alpha={alpha}")
    np.testing.assert_array_equal(stored.reshape(pixels.shape), pixels)
    np.testing.assert_array_equal(pixels_of(opened(folder.with_suffix(".zip"), alpha=alpha)), pixels)
    np.testing.assert_array_equal(
        read_fitted(folder / "0.png", size, pixels.shape[3], fit), pixels[0].transpose(2, 0, 1)
    )
    return pixels


def disc(width, height):
    image = Image.new("RGB", (width, height))
    ImageDraw.Draw(image).circle((width // 2, height // 2), min(width, height) // 6, "red")
    return image


def width_over_height(pixels):
    """Of what is red, by its second moments."""
    red = pixels[..., 0].astype(float) - pixels[..., 1]
    spreads = [np.cov(np.arange(len(sums)), aweights=sums, ddof=0) for sums in (red.sum(0), red.sum(1))]
    return np.sqrt(spreads[0] / spreads[1])


@pytest.mark.parametrize("size", [Size(640, 384), Size(96, 96), Size(40, 24), Size(24, 40)], ids=str)
def test_pictures_of_one_trainable_shape_stay_as_they_are(tmp_path, size):
    stored = np.random.default_rng(0).integers(0, 256, (2, size.height, size.width, 3), np.uint8)
    dataset = opened(folder_of(tmp_path / "in", *map(Image.fromarray, stored)), mirror=True)
    assert dataset.info.size == size
    np.testing.assert_array_equal(pixels_of(dataset), [*stored, *stored[:, :, ::-1]])
    np.testing.assert_array_equal(converted(tmp_path / "in")[0], stored)


def test_another_shape_is_refused_with_the_nearest_that_work(tmp_path):
    folder, dest = folder_of(tmp_path / "in", Image.new("RGB", (100, 75))), f"--dest={tmp_path}/x.zip"
    for line in (
        refusal("train", f"--data={folder}", "-n"),
        refusal("dataset_tool", f"--source={folder}", dest),
        refusal("dataset_tool", f"--source={folder}", dest, "--resolution=100x75"),
    ):
        assert Size(100, 75).advice() in line


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
def test_a_picture_on_its_side_is_noticed_from_its_header(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(survey, "_DECODE_BUDGET", 0)
    exif = Image.Exif()
    exif[274] = 6
    folder_of(tmp_path, Image.new("RGB", (40, 24)))
    Image.new("RGB", (24, 40)).save(tmp_path / f"1.{suffix}", exif=exif)
    assert opened(tmp_path).load(np.arange(2))[2] == []
    Image.new("RGB", (40, 24)).save(tmp_path / f"2.{suffix}", exif=exif)
    with pytest.raises(InputError, match=rf"2\.{suffix} is 24x40.*0\.png is 40x24"):
        opened(tmp_path)


@pytest.mark.parametrize("fit", ["crop", "pad"])
@pytest.mark.parametrize("size", [Size(192, 128), Size(96, 160), Size(128, 128)], ids=str)
def test_a_disc_stays_round(tmp_path, size, fit):
    for pixels in every_way(folder_of(tmp_path / "in", disc(400, 300), disc(201, 333), disc(128, 128)), size, fit):
        assert width_over_height(pixels) == pytest.approx(1, abs=0.015)


def test_a_crop_between_pixels_keeps_proportions(tmp_path):
    stored = np.zeros((11, 11, 3), np.uint8)
    stored[3:7, 3:7, 0] = 255
    (pixels,) = every_way(folder_of(tmp_path / "in", Image.fromarray(stored)), Size(192, 128))
    square = pixels[..., 0] > 127
    assert abs(square.any(0).sum() - square.any(1).sum()) <= 1  # a crop of 11x7 or 11x8 would be 3 or 6 off


@pytest.mark.parametrize(
    ("flags", "shape"),
    [
        ("--transform=center-crop-wide --width=512 --height=384", (512, 512)),
        ("--transform=center-crop-wide --resolution=512x300", (512, 512)),
        ("--transform=center-crop --width=192 --height=128", (128, 192)),
        ("--width=192 --height=128", (128, 192)),
        ("--width=128 --fit=pad", (128, 128)),
        ("--resolution=128", (128, 128)),
    ],
)
def test_nvidias_flags_keep_a_disc_round(tmp_path, flags, shape):
    (pixels,), _ = converted(folder_of(tmp_path / "in", disc(1024, 768)), *flags.split())
    assert pixels.shape[:2] == shape
    assert width_over_height(pixels) == pytest.approx(1, abs=0.015)


def test_a_square_with_no_transform_is_stretched_as_upstream_and_says_so(tmp_path):
    pixels, output = converted(folder_of(tmp_path / "in", disc(400, 200), disc(90, 90)), "--width=128", "--height=128")
    assert width_over_height(pixels[0]) == pytest.approx(0.5, abs=0.015)
    assert "Stretched 1 picture(s)" in output


@pytest.mark.parametrize("alpha", [False, True])
def test_padding_is_white_or_transparent(tmp_path, alpha):
    (pixels,) = every_way(folder_of(tmp_path / "in", Image.new("RGB", (90, 90), RED)), Size(48, 32), "pad", alpha)
    channels = 4 if alpha else 3
    row = [CLEAR[:channels]] * 8 + [[*RED, 255][:channels]] * 32 + [CLEAR[:channels]] * 8
    assert pixels.tolist() == [row] * 32


def sprite(side, hidden):
    image = Image.new("RGBA", (side, side), (*hidden, 0))
    ImageDraw.Draw(image).circle((side // 2, side // 2), side // 4, (*RED, 255))
    ImageDraw.Draw(image).rectangle((0, side // 2, side // 8, side), (*RED, 3))
    return image


@pytest.mark.parametrize("side", [20, 32, 100])
def test_hidden_colour_never_shows_and_edges_keep_theirs(tmp_path, side):
    folder = folder_of(tmp_path / "in", sprite(side, (0, 255, 0)), sprite(side, (0, 0, 0)))
    green, black = every_way(folder, Size(48, 32), "pad", alpha=True)
    np.testing.assert_array_equal(green, black)
    alpha = green[..., 3]
    assert {0, 3, 255} <= set(alpha.flat)
    assert (green[alpha == 0] == CLEAR).all()
    assert (green[alpha > 0, :3] == RED).all()


def test_colour_is_weighted_by_opacity(tmp_path):
    columns = np.tile(np.array([[(255, 0, 0, 200), (0, 0, 255, 50)]], np.uint8), (64, 32, 1))
    (pixels,) = every_way(folder_of(tmp_path / "in", Image.fromarray(columns)), Size(16, 16), alpha=True)
    assert pixels[8, 8].tolist() == [204, 0, 51, 125]


def test_every_mode_becomes_rgba(tmp_path):
    palette = Image.new("P", (8, 8))
    palette.putpalette([*RED, 90], "RGBA")
    images = Image.new("LA", (8, 8), (60, 128)), Image.new("L", (8, 8), 60), Image.new("RGB", (8, 8), RED), palette
    pixels = every_way(folder_of(tmp_path / "in", *images), Size(8, 8), alpha=True)
    assert pixels[:, 0, 0].tolist() == [[60, 60, 60, 128], [60, 60, 60, 255], [*RED, 255], [*RED, 90]]


def test_opaque_pictures_have_the_same_colours_with_alpha(tmp_path):
    folder = write_pictures(tmp_path, count=2, size=50, mode="RGBA")
    plain, with_alpha = (pixels_of(opened(folder, resolution=Size(40, 24), alpha=alpha)) for alpha in (False, True))
    np.testing.assert_array_equal(with_alpha, np.pad(plain, [(0, 0)] * 3 + [(0, 1)], constant_values=255))


@pytest.mark.parametrize("mode", ["RGBA", "LA"])
def test_the_default_is_white_with_one_line(tmp_path, mode):
    images = [Image.new("RGBA", (16, 16), (*RED, alpha)).convert(mode) for alpha in (255, 0, 100)]
    folder, line = folder_of(tmp_path / "in", *images), "Transparency was found, first in 1.png"
    pixels = every_way(folder, Size(16, 16))
    assert pixels.shape[3] == len(mode) - 1 and (pixels[1] == 255).all()
    assert converted(folder)[1].count(line) == 1
    assert "Transparency" not in converted(folder, "--alpha")[1]
    assert "--alpha=1" in opened(folder.with_suffix(".zip")).unused_transparency_note()
    assert opened(folder, alpha=True).unused_transparency_note() is None
    assert succeed("train", f"--data={folder}", *TINY, "-n").count(line) == 1


def test_an_unused_alpha_channel_is_no_transparency(tmp_path):
    folder = write_pictures(tmp_path / "in", count=2, mode="RGBA")
    assert opened(folder).unused_transparency_note() is None
    assert "Transparency" not in converted(folder)[1]


def test_transparency_is_found_among_headers_and_remembered(tmp_path, monkeypatch):
    monkeypatch.setattr(survey, "_DECODE_BUDGET", 100)
    monkeypatch.setattr(memos, "_WORTH_REMEMBERING", 5)
    folder_of(tmp_path, *[Image.new("RGB", (8, 8))] * 6, Image.new("RGBA", (8, 8)))
    for _ in range(2):
        assert "6.png" in opened(tmp_path).unused_transparency_note()


def test_scores_and_runs_tell_shapes_fits_and_alpha_apart(tmp_path):
    folder = write_pictures(tmp_path, count=2)
    ways = [{}, {"fit": "pad"}, {"alpha": True}, {"resolution": Size(32, 48)}, {"resolution": 32}, {"resolution": 48}]
    datasets = [opened(folder, **{"resolution": Size(48, 32)} | way) for way in ways]
    assert len({dataset.fingerprint() for dataset in datasets}) == len(ways)
    assert changes(fingerprint_of(datasets[0]), fingerprint_of(datasets[3])) == [
        "the size of the pictures (48x32, now 32x48)"
    ]
