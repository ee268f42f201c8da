"""Folders and zips as training sees them."""

import itertools
import json
import multiprocessing
import shutil

import numpy as np
import pytest
import torch
from helpers import write_pictures
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from stylegan2ada_bmc.data import memos, survey
from stylegan2ada_bmc.data import pictures as picture_module
from stylegan2ada_bmc.data.catalogue import open_source
from stylegan2ada_bmc.data.dataset import Dataset
from stylegan2ada_bmc.data.loader import batch_items, load_batches
from stylegan2ada_bmc.errors import InputError


def opened(path, **options):
    return Dataset(open_source(str(path)), **options)


def everything(dataset):
    return dataset.load(np.arange(len(dataset)))[:2]


def stored_pixels(folder):
    return np.stack([np.asarray(Image.open(path)) for path in sorted(folder.glob("*.png"))]).transpose(0, 3, 1, 2)


@pytest.mark.parametrize("zipped", [False, True])
def test_workers_deliver_the_stored_pixels_and_labels(pictures, tmp_path, zipped):
    path = shutil.make_archive(tmp_path / "set", "zip", pictures.parent) if zipped else pictures
    order = [np.array(items) for items in ([3, 1, 20], [0, 23, 7], [5, 5, 6])]
    batches = load_batches(opened(path, labelled=True), iter(order), 2, torch.device("cpu"))
    for items, (pixels, labels) in zip(order, batches, strict=True):
        np.testing.assert_array_equal(pixels, stored_pixels(pictures)[items])
        np.testing.assert_array_equal(labels, np.eye(3)[items % 3])


def test_subset_and_mirror_are_upstreams(pictures):
    shuffled = np.arange(24)
    np.random.RandomState(7).shuffle(shuffled)
    kept = np.sort(shuffled[:5])
    pixels, labels = everything(opened(pictures, labelled=True, subset=5, mirror=True, seed=7))
    np.testing.assert_array_equal(pixels[:5], stored_pixels(pictures)[kept])
    np.testing.assert_array_equal(pixels[5:], pixels[:5, :, :, ::-1])
    np.testing.assert_array_equal(labels.argmax(1), np.tile(kept % 3, 2))


@given(size=st.integers(1, 30), batch=st.integers(1, 40), start=st.integers(0, 100))
def test_every_epoch_shows_each_image_once_and_can_be_joined_anywhere(size, batch, start):
    stream = np.concatenate(list(itertools.islice(batch_items(size, batch, 1), 200)))
    assert all(sorted(stream[at : at + size]) == list(range(size)) for at in (0, size, 2 * size))
    assert size < 10 or stream[:size].tolist() != stream[size : 2 * size].tolist()
    assert next(batch_items(size, batch, 1, start)).tolist() == stream[start : start + batch].tolist()


def test_a_damaged_picture_is_named_and_left_out_with_its_label(tmp_path, caplog):
    folder = write_pictures(tmp_path, count=4)
    (folder / "001.png").write_bytes((folder / "001.png").read_bytes()[:200])
    assert everything(opened(folder, labelled=True))[1].argmax(1).tolist() == [0, 2, 0]
    assert "Skipped 001.png" in caplog.text


def test_damage_that_is_met_while_training_does_not_end_it(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(survey, "_DECODE_BUDGET", 0)
    folder = write_pictures(tmp_path, count=4)
    expected = stored_pixels(folder)[[0, 2]]
    (folder / "001.png").write_bytes((folder / "001.png").read_bytes()[:200])
    dataset, cpu = opened(folder, labelled=True), torch.device("cpu")
    for pixels, labels in load_batches(dataset, iter([np.arange(2)] * 2), 1, cpu):
        np.testing.assert_array_equal(pixels, expected)
        assert labels.argmax(1).tolist() == [0, 2]
    assert caplog.text.count("Skipped 001.png") == 1
    shutil.rmtree(folder)
    before = set(multiprocessing.active_children())
    with pytest.raises(InputError, match=r"^No picture of") as caught:
        next(load_batches(dataset, iter([np.arange(2)]), 1, cpu))
    assert set(multiprocessing.active_children()) <= before, f"a worker outlives {caught.value!r}"


@pytest.mark.parametrize(
    ("name", "size", "cause"),
    [
        ("zzz.png", (32, 32), r"zzz.png is 32x32.*000.png is 16x16"),
        ("0.png", (34, 34), "0.png is 34x34.*nearest shapes"),
        ("0.png", (16, 2), "sides run from 4"),
        ("0.png", (16, 8), "000.png is 16x16.*0.png is 16x8"),
    ],
)
def test_a_picture_of_another_size_is_refused_by_name(tmp_path, name, size, cause):
    Image.new("RGB", size).save(write_pictures(tmp_path, count=2) / name)
    with pytest.raises(InputError, match=cause):
        opened(tmp_path)


def test_class_folders_are_labels_only_where_there_is_no_label_file(tmp_path, caplog):
    for name, count in (("dog", 1), ("cat", 2)):
        (write_pictures(tmp_path / "train" / name, count) / "dataset.json").unlink()
    (tmp_path / "train/cat/loop").symlink_to(tmp_path)
    with caplog.at_level("INFO"):
        assert opened(tmp_path, labelled=True).labels.tolist() == [0, 0, 1]
    assert "0 = cat, 1 = dog" in caplog.text
    (tmp_path / "dataset.json").write_text(json.dumps({"labels": None}))
    for unlabelled in (tmp_path, tmp_path / "train/dog"):
        with pytest.raises(InputError, match="--cond needs labels"):
            opened(unlabelled, labelled=True)


@pytest.mark.parametrize("zipped", [False, True])
def test_a_second_start_opens_few_pictures_until_one_changes(tmp_path, monkeypatch, caplog, zipped):
    monkeypatch.setattr(memos, "_WORTH_REMEMBERING", 10)
    folder, opened = tmp_path / "set", []
    folder.mkdir()
    for index in range(12):
        Image.new("RGB" if index == 7 else "L", (8, 8), "red").save(folder / f"{index:02d}.png")
    (folder / "00.png").write_bytes(b"damaged")
    open_picture = picture_module.open_picture
    monkeypatch.setattr(picture_module, "open_picture", lambda file: opened.append(file) or open_picture(file))

    def start(location):
        opened.clear()
        caplog.clear()
        dataset = Dataset(open_source(location))
        assert "Skipped" in caplog.text
        return dataset.indices.tolist(), dataset.info.channels, len(opened)

    def place():
        return shutil.make_archive(str(folder), "zip", folder) if zipped else str(folder)

    location = place()
    assert start(location) == (list(range(1, 12)), 3, 12)
    assert start(location) == (list(range(1, 12)), 3, 2)
    (folder / "07.png").write_bytes(b"damaged too")
    assert start(place()) == ([1, 2, 3, 4, 5, 6, 8, 9, 10, 11], 1, 12)
