"""Telling whether data is the same, and what the cache may be trusted with."""

import json
import os
import shutil

import lmdb
import numpy as np
import pytest
from golden import REPO
from helpers import write_pictures
from PIL import Image

from stylegan2ada_bmc.data import checksums, fingerprint, memos
from stylegan2ada_bmc.data.catalogue import open_source
from stylegan2ada_bmc.data.dataset import Dataset
from stylegan2ada_bmc.data.fingerprint import changes, fingerprint_of
from stylegan2ada_bmc.storage.files import CACHE_VARIABLE

SETS = REPO / "tests/inputs/sets"
CONTENT = "the content of the pictures"


def taken(path, **options):
    return json.loads(json.dumps(fingerprint_of(Dataset(open_source(str(path)), **options))))


def zipped(folder):
    return shutil.make_archive(str(folder), "zip", folder)


def noise(side):
    return np.random.default_rng(0).integers(0, 256, (side, side, 3), np.uint8)


def change_one_pixel(path, row):
    """The file keeps its size and its time of modification."""
    before, pixels = path.stat(), np.array(Image.open(path))
    pixels[row, 3] ^= 1
    Image.fromarray(pixels).save(path, compress_level=0)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(memos, "_WORTH_REMEMBERING", 1)
    monkeypatch.setenv(CACHE_VARIABLE, str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def small_budget(monkeypatch):
    monkeypatch.setattr(fingerprint, "_READ_BUDGET", 0)


def test_a_copy_is_the_same_data_whatever_its_path_times_subset_and_mirror(pictures, tmp_path):
    before = taken(pictures, labelled=True)
    copy = shutil.copytree(pictures, tmp_path / "scratch", copy_function=shutil.copyfile)
    assert taken(copy, labelled=True, subset=5, mirror=True) == before
    assert changes(before, taken(zipped(copy), labelled=True)) == []
    assert pictures.name not in json.dumps(list(before.values()))


def test_stored_values_stay_what_runs_have_recorded():
    """The two hashes are those that version 0.2.0 gives."""
    dataset = Dataset(open_source(str(SETS / "labels_strings")), labelled=True)
    assert dataset.fingerprint() == "173abbe6dc7a3099822f0ecf5cb98bf31aa82cae2e1020dbcefeb5b3fc7d1c27"
    assert (
        Dataset(open_source(str(SETS / "top_folder.zip"))).fingerprint()
        == "ea105261038ab61b619790ea3547912af399b1cb30e28054ce99d558483da6a2"
    )
    assert fingerprint_of(dataset) == {
        "version": 1,
        "form": "a folder",
        "count": 3,
        "resolution": 32,
        "channels": 3,
        "content": "3ac22aeca4d8acb2ae7a69353b7e473c",
        "order": "9bbf20cced9f2affc0e5ea63dfc1570a",
        "label_dim": 2,
        "labels": "85526ba79728a470972be92942ef4de2",
        "class_names": "cd73b2771c519ee7c8369113fbe26f18",
        "class_order": "cd73b2771c519ee7c8369113fbe26f18",
    }


@pytest.mark.parametrize("place", [str, zipped])
@pytest.mark.parametrize("name", ["a.png", "a.bmp"])
def test_one_changed_pixel_is_noticed_though_size_and_time_are_kept(tmp_path, cache, place, name):
    (folder := tmp_path / "set").mkdir()
    Image.fromarray(noise(256)).save(folder / name, compress_level=0)
    before = taken(place(folder))
    change_one_pixel(folder / name, row=70)
    assert changes(before, taken(place(folder))) == [CONTENT]


@pytest.mark.parametrize(("name", "row"), [("a.png", 70), ("a.bmp", 1), ("a.bmp", 128), ("a.bmp", 254)])
def test_pieces_of_a_large_file_show_a_change_in_them_or_anywhere_in_a_png(tmp_path, small_budget, name, row):
    Image.fromarray(noise(256)).save(tmp_path / name, compress_level=0)
    before = taken(tmp_path)
    change_one_pixel(tmp_path / name, row)
    assert changes(before, taken(tmp_path)) == [CONTENT]


def test_a_large_folder_is_not_read_whole_and_so_cannot_vouch_for_its_zip(tmp_path, small_budget):
    (folder := tmp_path / "set").mkdir()
    Image.fromarray(noise(256)).save(folder / "a.png")
    assert changes(taken(folder), taken(zipped(folder))) == [
        f"{CONTENT}, or how they are stored (a folder, now a zip archive)"
    ]


def test_a_changed_picture_in_a_database_is_noticed(tmp_path, pictures, cache):
    found = []
    for name, picture in (("one", "000.png"), ("copy", "000.png"), ("other", "001.png")):
        with lmdb.open(str(tmp_path / name)) as database, database.begin(write=True) as transaction:
            transaction.put(b"key", (pictures / picture).read_bytes())
        found.append(taken(tmp_path / name))
    assert [changes(found[0], later) for later in found[1:]] == [[], [CONTENT]]


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"count": 7}, ["the number of pictures (6, now 7)"]),
        ({"size": 8}, [CONTENT, "the size of the pictures (16, now 8)"]),
        ({"mode": "L"}, [CONTENT, "the number of colour channels (3, now 1)"]),
        ({"classes": 2}, ["the number of classes (3, now 2)"]),
    ],
)
def test_what_changed_is_named(tmp_path, options, named):
    before = taken(write_pictures(tmp_path / "before", count=6), labelled=True)
    assert changes(before, taken(write_pictures(tmp_path / "now", **{"count": 6} | options), labelled=True)) == named


def test_labels_count_only_where_they_are_used(tmp_path):
    labelled, plain = taken(write_pictures(tmp_path, count=3), labelled=True), taken(tmp_path)
    (tmp_path / "dataset.json").write_text(json.dumps({"labels": [["000.png", 2], ["001.png", 1], ["002.png", 0]]}))
    assert changes(labelled, taken(tmp_path, labelled=True)) == ["the labels"]
    assert changes(plain, taken(tmp_path)) == []


@pytest.mark.parametrize(
    ("name", "named"),
    [
        ("cats", ["the class names"]),
        ("tiger", ["the order of the pictures, which their names decide", "the class names"]),
    ],
)
def test_a_renamed_class_folder_is_named(tmp_path, name, named):
    folder = shutil.copytree(SETS / "class_folders", tmp_path / "set")
    before = taken(folder, labelled=True)
    (folder / "cat").rename(folder / name)
    assert changes(before, taken(folder, labelled=True)) == named


def test_the_same_names_in_another_order_are_another_numbering(tmp_path):
    found = []
    for names in (["cat", "dog"], ["dog", "cat"]):
        text = json.dumps({"labels": [["000.png", 0], ["001.png", 1]], "class_names": names})
        (write_pictures(tmp_path, count=2) / "dataset.json").write_text(text)
        found.append(taken(tmp_path, labelled=True))
    assert changes(*found) == ["the numbering of the classes"]


def test_a_second_start_reads_no_picture_for_the_fingerprint(pictures, cache, monkeypatch):
    read, of_file = [], checksums.of_file
    monkeypatch.setattr(checksums, "of_file", lambda *arguments: read.append(1) or of_file(*arguments))
    assert taken(pictures) == taken(pictures)
    assert len(read) == 24


@pytest.mark.parametrize(
    "spoil",
    [
        lambda text: b"",
        lambda text: text[:-5],
        lambda text: bytes(len(text)),
        lambda text: text.replace(b"[]", b"[3]").replace(b'["', b'["0'),
        lambda text: b"[[99], 16, true]",
    ],
)
def test_a_damaged_cache_is_rebuilt(pictures, cache, spoil):
    before = taken(pictures)
    whole = {path: path.read_bytes() for path in cache.glob("*/*")}
    assert sorted(path.parent.name for path in whole) == ["fingerprints", "surveys"]
    for path, text in whole.items():
        assert spoil(text) != text
        path.write_bytes(spoil(text))
    assert taken(pictures) == before
    assert {path: path.read_bytes() for path in whole} == whole
