"""Every row of inputs/README.md, converted and trained on directly."""

import os

import numpy as np
import pytest
from golden import REPO
from helpers import read_dataset, refusal, script, succeed

from stylegan2ada_bmc.data.catalogue import open_source
from stylegan2ada_bmc.data.dataset import Dataset
from stylegan2ada_bmc.errors import InputError

IMAGES, SETS = REPO / "tests/inputs/images", REPO / "tests/inputs/sets"
CROP = "--transform=center-crop", "--width=32", "--height=32", "--workers=1"
RED, GREEN, BLUE, WHITE = (200, 40, 40), (40, 180, 60), (40, 60, 200), (255, 255, 255)
CARD = [RED, GREEN, BLUE, (230, 210, 50)]


def greys(*levels):
    return [(level,) * 3 for level in levels]


PLAIN = "plain.png plain.jpg UPPER.JPG progressive.jpeg lossless.webp png_named_as.jpg wide_96x64.png tall_64x101.png"
PLAIN += (
    " small_16x16.png exif_rotate6.jpg exif_rotate3.jpg cmyk.jpg palette.png rgba_opaque.png animated.gif icc_srgb.png"
)
QUADRANTS = dict.fromkeys([*PLAIN.split(), "café 猫.v2.png"], CARD) | {
    "palette_transparent.png": [*CARD[:3], WHITE],
    "rgba_transparent.png": [RED, GREEN, (147, 157, 227), WHITE],
    "grey_alpha.png": greys(30, 100, 170, 255),
    "grey8.png": greys(30, 100, 170, 240),
    "grey16.png": greys(30, 100, 170, 240),
    "bilevel.png": greys(255, 0, 0, 255),
    "icc_wide_gamut.png": [(196, 68, 68), (67, 172, 84), (63, 79, 174), (215, 201, 92)],
}


@pytest.fixture(scope="module")
def converted(tmp_path_factory):
    dest = tmp_path_factory.mktemp("converted") / "images.zip"
    output = succeed("dataset_tool", f"--source={IMAGES}", f"--dest={dest}", *CROP, "--workers=2")
    return read_dataset(dest)[0], output


@pytest.mark.parametrize("name", QUADRANTS)
def test_a_picture_enters_as_a_viewer_shows_it(converted, name):
    pixels, _ = converted
    assert pixels.shape == (24, 32, 32, 3)
    quadrants = pixels[sorted(QUADRANTS).index(name)].reshape(2, 16, 2, 16, 3).mean((1, 3)).reshape(4, 3)
    np.testing.assert_allclose(quadrants, QUADRANTS[name], atol=4)


@pytest.mark.parametrize("name", ["truncated.jpg", "zero_bytes.png", "web_page.jpg"])
def test_a_damaged_picture_is_skipped_and_named(converted, name):
    assert f"Skipped {name}: " in converted[1]


def test_training_on_the_folder_sees_the_same_pixels(converted):
    dataset = Dataset(open_source(str(IMAGES)), resolution=32)
    np.testing.assert_array_equal(dataset.load(np.arange(len(dataset)))[0].transpose(0, 2, 3, 1), converted[0])


THREE, LABELLED = [GREEN, RED, BLUE], [0, 0, 1]


@pytest.mark.parametrize(
    ("name", "colours", "labels"),
    [
        *((name, THREE, LABELLED) for name in ("labels_ok", "labels_bom", "labels_backslash", "labels_strings")),
        *((name, THREE, LABELLED) for name in ("top_folder.zip", "UPPER.ZIP")),
        ("labels_digit_strings", THREE, [2, 2, 10]),
        ("labels_vectors", THREE, [[0.25, 0.75], [0.25, 0.75], [1, 0]]),
        *((name, THREE, None) for name in ("class_folders", "stray_files", "macos.zip")),
        ("grey_and_rgb", [(100, 100, 100), RED], None),
        ("all_grey", [(60,), (180,)], None),
        ("all_palette", [RED, GREEN, BLUE], None),
        ("mixed_sizes", [RED, GREEN], None),
    ],
)
def test_a_collection_converts_and_trains_alike(tmp_path, name, colours, labels):
    output = succeed("dataset_tool", f"--source={SETS / name}", f"--dest={tmp_path}/set.zip", *CROP)
    pixels, found = read_dataset(tmp_path / "set.zip")
    assert [{tuple(pixel) for pixel in picture.reshape(32 * 32, -1).tolist()} for picture in pixels] == [
        {c} for c in colours
    ]
    assert found == labels
    assert "Skipped" not in output
    assert ("0 = cat, 1 = dog" in output) == (name == "labels_strings")
    direct, later = (
        Dataset(open_source(str(path)), bool(labels), resolution=32) for path in (SETS / name, tmp_path / "set.zip")
    )
    assert direct.info == later.info
    for one, other in zip(*(dataset.load(np.arange(len(colours))) for dataset in (direct, later)), strict=True):
        np.testing.assert_array_equal(one, other)


def test_labels_come_from_folder_names_when_asked_for(tmp_path):
    succeed("dataset_tool", f"--source={SETS}/class_folders", f"--dest={tmp_path}/set.zip", "--labels=folders", *CROP)
    assert read_dataset(tmp_path / "set.zip")[1] == LABELLED


def test_names_in_any_script_work_whatever_the_locale(tmp_path):
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    result = script(
        "dataset_tool.py", f"--source={SETS}/non_ascii.zip", f"--dest={tmp_path}/set.zip", *CROP, env=ascii_only
    )
    assert result.returncode == 0, result.stderr
    pixels, labels = read_dataset(tmp_path / "set.zip")
    assert dict(zip(map(tuple, pixels[:, 0, 0].tolist()), labels, strict=True)) == {RED: 0, GREEN: 0, BLUE: 1}


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("labels_missing_entry", ["b/blue.png"]),
        ("labels_fractional", ["dataset.json", ".png", "5"]),
        ("labels_negative", ["b/blue.png"]),
        ("labels_trailing_comma", ["dataset.json", "line 1"]),
        ("mixed_sizes", ["1_64x48.png", "is 64x48", "is 32x32"]),
        ("no_images", ["no_images"]),
        ("cut_short.zip", ["cut_short.zip"]),
    ],
)
def test_a_collection_is_refused_and_nothing_changes(tmp_path, name, words):
    (tmp_path / "old.zip").write_text("as it was")
    for dest in ("old.zip", "new/set.zip", "new/folder"):
        message = refusal(
            "dataset_tool", f"--source={SETS / name}", f"--dest={tmp_path / dest}", "--workers=1", "--overwrite"
        )
        assert all(word in message for word in words), message
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("old.zip", "as it was")]
    with pytest.raises(InputError) as direct:
        Dataset(open_source(str(SETS / name)), labelled=name.startswith("labels"))
    assert all(word in str(direct.value) for word in words)
