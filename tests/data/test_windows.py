"""The one window through which a collection's deep pictures are seen."""

import json
import shutil
import zipfile

import numpy as np
import pytest
import tifffile
from golden import REPO
from helpers import read_dataset, refusal, succeed, write_pictures
from PIL import Image

from stylegan2ada_bmc.config.shape import Size
from stylegan2ada_bmc.data import memos, window
from stylegan2ada_bmc.data.catalogue import open_source
from stylegan2ada_bmc.data.dataset import Dataset
from stylegan2ada_bmc.data.fingerprint import fingerprint_of
from stylegan2ada_bmc.data.formats.tiff import DeepTiff
from stylegan2ada_bmc.data.pictures import read_fitted
from stylegan2ada_bmc.errors import InputError

THERMAL = REPO / "tests/inputs/cases/narrow-16-bit/in"


def ramp(low, high, dtype="u2"):
    return np.linspace(low, high, 64 * 64).reshape(64, 64).astype(dtype)


def collection(folder, *frames, **options):
    folder.mkdir(exist_ok=True)
    for index, frame in enumerate(frames):
        tifffile.imwrite(folder / f"{index:02d}.tif", frame, **options)
    return folder


def opened(path, **options):
    return Dataset(open_source(str(path)), **options)


def pixels_of(dataset):
    return dataset.load(np.arange(len(dataset)))[0][:, 0]


def test_a_cold_frame_stays_darker_than_a_warm_one(tmp_path, caplog):
    with caplog.at_level("INFO"):
        dataset = opened(collection(tmp_path, ramp(7000, 7102), ramp(7153, 7255)))
    assert caplog.text.count("--window=7000,7255, chosen from the pictures") == 1
    assert [(frame.min(), frame.max()) for frame in pixels_of(dataset)] == [(0, 102), (153, 255)]
    assert opened(tmp_path, subset=1, seed=3).window == dataset.window == (7000, 7255)


@pytest.mark.parametrize(
    ("low", "high", "dtype", "is_windowed"),
    [
        (0, 4095, "u2", True),
        (0, 16383, "u2", True),
        (0, 16400, "u2", False),
        (7800, 61700, "u2", False),
        (500, 500, "u2", False),
        (-20000, 20000, "i2", True),
        (0, 65535, "i4", False),
        (0, 3_000_000, "u4", True),
        (0, 1, "f4", False),
        (0.5, 0.51, "f4", True),
        (273.15, 310.2, "f4", True),
        (0, 255, "f8", True),
    ],
)
def test_only_narrow_or_unbounded_samples_get_one(tmp_path, low, high, dtype, is_windowed):
    dataset = opened(collection(tmp_path, ramp(low, high, dtype)))
    assert dataset.window == ((low, high) if is_windowed else None)


def test_bad_pixels_and_blank_frames_do_not_widen_it(tmp_path):
    frame = ramp(7200, 7500)
    frame[30, 5:7] = 0, 65535
    dataset = opened(collection(tmp_path, frame, frame, ramp(0, 0), ramp(65535, 65535)))
    assert dataset.window == (7200, 7500)
    assert pixels_of(dataset)[0, 30, 5:7].tolist() == [0, 255]


def test_gaps_in_a_map_are_black_and_do_not_widen_it(tmp_path):
    heights = ramp(100, 900, "f4")
    heights[20:30], heights[30:40] = -9999, np.nan
    dataset = opened(collection(tmp_path, heights, extratags=[(42113, "s", 0, "-9999")]))
    assert dataset.window == (100, 900)
    assert not pixels_of(dataset)[0, 20:40].any()


def test_white_is_zero_through_a_window_too(tmp_path):
    frame = pixels_of(opened(collection(tmp_path, ramp(0, 4095), photometric="miniswhite")))[0]
    assert (frame[0, 0], frame[-1, -1]) == (255, 0)


def test_8_bit_pictures_beside_deep_ones_stay_as_they_are(tmp_path):
    Image.new("L", (64, 64), 77).save(collection(tmp_path / "set", ramp(7200, 7500)) / "0.png")
    for place in (tmp_path / "set", shutil.make_archive(tmp_path / "set", "zip", tmp_path / "set")):
        assert [(frame.min(), frame.max()) for frame in pixels_of(opened(place))] == [(77, 77), (0, 255)]


def test_pictures_on_unrelated_scales_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"No one window suits.*02\.tif \(0 to 1\)"):
        opened(collection(tmp_path, ramp(7200, 7500), ramp(7200, 7500), ramp(0, 1, "f4")))


def test_a_given_window_is_used_everywhere(tmp_path):
    dataset = opened(THERMAL, window=(7300, 7351))
    expected = ((np.asarray(Image.open(THERMAL / "0.tiff"), int) - 7300) * 5).clip(0, 255)
    succeed("dataset_tool", f"--source={THERMAL}", f"--dest={tmp_path}/x.zip", "--window=7300,7351", "--workers=1")
    np.testing.assert_array_equal(pixels_of(dataset)[0], expected)
    np.testing.assert_array_equal(read_dataset(tmp_path / "x.zip")[0][0], expected)
    np.testing.assert_array_equal(read_fitted(THERMAL / "0.tiff", Size(32, 32), 1, window=dataset.window)[0], expected)


def test_scores_tell_windows_apart_and_runs_continue_whatever_it_is():
    chosen, same, other = (opened(THERMAL, window=given) for given in (None, (7200, 7500), (7000, 8000)))
    assert chosen.fingerprint() == same.fingerprint() != other.fingerprint()
    assert fingerprint_of(chosen) == fingerprint_of(other)


def test_a_converted_set_records_it(tmp_path, caplog):
    assert "--window=7200,7500" in succeed(
        "dataset_tool", f"--source={THERMAL}", f"--dest={tmp_path}/x.zip", "--workers=1"
    )
    assert json.loads(zipfile.ZipFile(tmp_path / "x.zip").read("dataset.json")) == {
        "window": [7200, 7500],
        "labels": None,
    }
    caplog.clear()
    dataset = opened(tmp_path / "x.zip", window=(7200, 7500))
    assert opened(tmp_path / "x.zip").window == dataset.window == (7200, 7500)
    assert "no effect" not in caplog.text
    np.testing.assert_array_equal(pixels_of(dataset), pixels_of(opened(THERMAL)))


def test_a_window_for_8_bit_pictures_is_said_to_do_nothing(tmp_path, caplog):
    dataset = opened(write_pictures(tmp_path, count=2), window=(10, 20))
    assert "--window=10,20 has no effect" in caplog.text
    assert (dataset.window, dataset.fingerprint()) == (None, opened(tmp_path).fingerprint())


@pytest.mark.parametrize("value", ["7", "9,3", "1,inf", "nan,2", "a,b"])
def test_a_bad_window_is_refused(tmp_path, value):
    assert "--window" in refusal("dataset_tool", f"--source={THERMAL}", f"--dest={tmp_path}/x.zip", f"--window={value}")


def test_a_large_collection_is_sampled_all_over_and_once(tmp_path, monkeypatch):
    monkeypatch.setattr(memos, "_WORTH_REMEMBERING", 10)
    monkeypatch.setattr(window, "_SAMPLE_BUDGET", 8 * 64 * 64)
    collection(tmp_path, *[ramp(7000, 7100)] * 20, *[ramp(7400, 7500)] * 20)
    read, samples = [], DeepTiff.samples
    monkeypatch.setattr(DeepTiff, "samples", lambda self: read.append(self) or samples(self))
    assert window.choose(open_source(str(tmp_path)), 40) == (7000, 7500)
    assert len(read) == 8
    first = opened(tmp_path)
    read.clear()
    again = opened(tmp_path)
    assert (again.window, again.fingerprint(), len(read)) == ((7000, 7500), first.fingerprint(), 1)
    assert opened(tmp_path, window=(1, 2)).window == (1, 2)
