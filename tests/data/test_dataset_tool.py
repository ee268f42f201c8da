"""dataset_tool.py: its sources, its transforms and its limits."""

import io
import json
import pickle
import shutil
import struct
import unicodedata
import zipfile
import zlib

import lmdb
import numpy as np
import pytest
from helpers import TINY, in_checkout, read_dataset, refusal, succeed, write_pictures
from PIL import Image

from stylegan2ada_bmc.data import destination, zip_archive
from stylegan2ada_bmc.data.catalogue import open_source
from stylegan2ada_bmc.data.dataset import Dataset
from stylegan2ada_bmc.errors import InputError

RNG = np.random.default_rng(0)
PHOTOS = [RNG.integers(0, 256, (*size, 3), np.uint8) for size in ((45, 70), (101, 64), (33, 33), (20, 30), (90, 150))]


def convert(source, folder, *flags):
    succeed("dataset_tool", f"--source={source}", f"--dest={folder}/out.zip", "--workers=1", *flags)
    return read_dataset(folder / "out.zip")


def encoded(pixels, kind="PNG", **options):
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, kind, **options)
    return buffer.getvalue()


@pytest.fixture
def photos(tmp_path):
    (tmp_path / "photos").mkdir()
    for index, pixels in enumerate(PHOTOS):
        (tmp_path / f"photos/{index}.{'jpg' if index % 2 else 'png'}").write_bytes(
            encoded(pixels, "JPEG" if index % 2 else "PNG")
        )
    return tmp_path / "photos"


@pytest.mark.parametrize(
    "flags",
    [
        "--width=32 --height=32",
        "--transform=center-crop --width=64 --height=64",
        "--transform=center-crop --width=16 --height=16 --resize-filter=box --max-images=3",
    ],
)
@pytest.mark.parametrize("checkout", ["stylegan2-ada-pytorch"], indirect=True)
def test_the_archives_are_upstreams(checkout, photos, tmp_path, flags):
    (photos / "dataset.json").write_text(
        json.dumps({"labels": [[path.name, int(path.stem) % 2] for path in photos.iterdir()]})
    )
    in_checkout(checkout[1], "dataset_tool.py", f"--source={photos}", f"--dest={tmp_path}/theirs.zip", *flags.split())
    for ours, theirs in zip(
        convert(photos, tmp_path, *flags.split()), read_dataset(tmp_path / "theirs.zip"), strict=True
    ):
        np.testing.assert_array_equal(ours, theirs)
    assert zipfile.ZipFile(tmp_path / "out.zip").namelist() == zipfile.ZipFile(tmp_path / "theirs.zip").namelist()
    pixels, labels, _ = Dataset(open_source(f"{tmp_path}/theirs.zip"), labelled=True).load(np.array([1]))
    program = "import sys, training.dataset as d\n"
    program += "print([part.tolist() for part in d.ImageFolderDataset(sys.argv[1], use_labels=True)[1]])"
    assert json.loads(in_checkout(checkout[1], "-c", program, tmp_path / "out.zip")) == [
        pixels[0].tolist(),
        labels[0].tolist(),
    ]


def as_lsun(photos):
    path = photos.with_name("photos_lmdb")
    with lmdb.open(str(path)) as database, database.begin(write=True) as transaction:
        for file in photos.iterdir():
            transaction.put(file.name.encode(), file.read_bytes())
    return path


@pytest.mark.parametrize("checkout", ["stylegan2-ada-pytorch"], indirect=True)
def test_wide_crops_of_lsun_are_upstreams(checkout, photos, tmp_path):
    flags = "--transform=center-crop-wide", "--width=32", "--height=19"
    in_checkout(checkout[1], "dataset_tool.py", f"--source={photos}", f"--dest={tmp_path}/theirs.zip", *flags)
    np.testing.assert_array_equal(
        convert(as_lsun(photos), tmp_path, *flags)[0], read_dataset(tmp_path / "theirs.zip")[0]
    )


def test_only_lsun_keeps_upstreams_wide_formula(photos, tmp_path):
    flags = "--transform=center-crop-wide", "--width=32", "--height=20", "--max-images=1", "--overwrite"
    rows = Image.fromarray(PHOTOS[0][12:33]).resize((32, 20), Image.Resampling.LANCZOS)  # 32 * 45 / 70 of them
    np.testing.assert_array_equal(convert(as_lsun(photos), tmp_path, *flags)[0][0, 6:26], rows)
    assert (convert(photos, tmp_path, *flags)[0][0, 6:26] != rows).any()


def test_wide_crops_are_padded_with_black_and_small_pictures_left_out(photos, tmp_path):
    pixels, _ = convert(photos, tmp_path, "--transform=center-crop-wide", "--width=32", "--height=20")
    assert len(pixels) == 4
    assert [row.any() for row in pixels[0]] == [False] * 6 + [True] * 20 + [False] * 6


def test_workers_and_destinations_give_the_same_bytes(tmp_path):
    source = write_pictures(tmp_path / "source", count=40)
    for dest, workers in (("one.zip", 1), ("many.zip", 3), ("folder", 1)):
        succeed("dataset_tool", f"--source={source}", f"--dest={tmp_path / dest}", f"--workers={workers}")
    assert (tmp_path / "one.zip").read_bytes() == (tmp_path / "many.zip").read_bytes()
    archive = zipfile.ZipFile(tmp_path / "one.zip")
    assert archive.namelist()[::20] == ["00000/img00000000.png", "00000/img00000020.png", "dataset.json"]
    assert all((tmp_path / "folder" / name).read_bytes() == archive.read(name) for name in archive.namelist())
    assert {member.compress_type for member in archive.infolist()} == {zipfile.ZIP_STORED}
    assert open_source(f"{tmp_path}/one.zip").uniform


def test_lsun(tmp_path):
    with lmdb.open(str(tmp_path / "cat_lmdb")) as database, database.begin(write=True) as transaction:
        transaction.put(b"b\0", encoded(PHOTOS[2][:32, :32], "WEBP", lossless=True))
        transaction.put(b"a", encoded(PHOTOS[0][:32, :32]))
        transaction.put(b"c", b"damaged")
    pixels, labels = convert(tmp_path / "cat_lmdb", tmp_path, "--workers=2")
    np.testing.assert_array_equal(pixels, [PHOTOS[0][:32, :32], PHOTOS[2][:32, :32]])
    assert labels is None
    cut = shutil.copytree(tmp_path / "cat_lmdb", tmp_path / "cut_lmdb") / "data.mdb"
    cut.write_bytes(cut.read_bytes()[:-4096])
    assert "cut short" in refusal("dataset_tool", f"--source={cut.parent}", f"--dest={tmp_path}/x.zip")


@pytest.mark.parametrize(("form", "zipped"), [("pickle", False), ("pickle", True), ("npz", True)])
def test_imagenet_batches(tmp_path, form, zipped):
    planes, source = RNG.integers(0, 256, (20, 3, 32, 32), np.uint8), tmp_path / "Imagenet32_train"
    source.mkdir()
    for number in range(10):
        batch = {"data": planes[2 * number :][:2].reshape(2, -1), "labels": [number + 1, 1000], "mean": np.zeros(3072)}
        path = source / f"train_data_batch_{number + 1}"
        np.savez(path, **batch) if form == "npz" else path.write_bytes(pickle.dumps(batch, protocol=2 + number % 4))
    source = shutil.make_archive(source, "zip", tmp_path, source.name) if zipped else source
    pixels, labels = convert(source, tmp_path)
    np.testing.assert_array_equal(pixels, planes.transpose(0, 2, 3, 1))
    assert labels == [label for number in range(10) for label in (number, 999)]
    assert "dataset_tool.py" in refusal("train", f"--data={source}", *TINY, "-n")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_labels_as_windows_and_macos_spell_them(tmp_path, encoding):
    (tmp_path / "in/a").mkdir(parents=True)
    (tmp_path / unicodedata.normalize("NFD", "in/a/é.png")).write_bytes(encoded(PHOTOS[0][:4, :4]))
    entries = [[".\\a\\é.png", 3.0], ["a/é.png.removed", 9]]
    (tmp_path / "in/dataset.json").write_text(json.dumps({"labels": entries}, ensure_ascii=False, indent=1), encoding)
    assert convert(tmp_path / "in", tmp_path)[1] == [3]


def test_a_word_is_one_class_however_it_is_typed(tmp_path):
    words = ["café", unicodedata.normalize("NFD", "café"), " café ", "bar"]
    entries = [[f"{index:03d}.png", word] for index, word in enumerate(words)]
    (write_pictures(tmp_path / "in", count=4) / "dataset.json").write_text(json.dumps({"labels": entries}))
    assert convert(tmp_path / "in", tmp_path)[1] == [1, 1, 1, 0]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"labels": {"000.png": 1}}', "must have the form"),
        ('[["000.png", 1]]', "must have the form"),
        ('{"labels": [["000.png", 1], ["000.png", 2]]}', "two different labels"),
        ('{"labels": [["000.png", 4000000000]]}', "whole numbers from 0 to 99999"),
        ('{"labels": [["000.png", [1, NaN]]]}', "not finite"),
    ],
)
def test_labels_that_cannot_be_right_are_refused(tmp_path, text, cause):
    (write_pictures(tmp_path / "in", count=1) / "dataset.json").write_text(text)
    assert cause in refusal("dataset_tool", f"--source={tmp_path}/in", f"--dest={tmp_path}/out.zip")


@pytest.mark.parametrize("side", [17_000, 1_000_000])
def test_a_picture_past_the_pixel_limit_is_refused_from_its_header(tmp_path, side):
    header = b"IHDR" + struct.pack(">2I5B", side, side, 8, 2, 0, 0, 0)
    png = encoded(PHOTOS[0])
    (tmp_path / "vast.png").write_bytes(png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:])
    for line in (
        ("dataset_tool", f"--source={tmp_path}", f"--dest={tmp_path}/x.zip"),
        ("train", f"--data={tmp_path}", "-n"),
    ):
        assert "vast.png is past the limit of 268,435,456 pixels" in refusal(*line)


def test_postscript_is_never_interpreted(tmp_path):
    write_pictures(tmp_path / "in", count=1, classes=0)
    (tmp_path / "in/program.png").write_bytes(encoded(PHOTOS[0], "EPS"))
    output = succeed("dataset_tool", f"--source={tmp_path}/in", f"--dest={tmp_path}/x.zip", "--workers=1")
    assert "Skipped program.png: not a picture in a supported format" in output


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--source=set.zip --dest=link.zip", "the source itself"),
        ("--source=in --dest=in", "the source itself"),
        ("--source=in --dest=in/small", "inside the source"),
        ("--source=set.zip --dest=in", "new or empty folder"),
        ("--source=in --dest=x.zip --width=50", "nearest shapes"),
        ("--source=in --dest=x.zip --width=32 --resolution=16", "not both"),
        ("--source=in --dest=x.zip --width=32 --fit=pad --transform=center-crop", "not both"),
        ("--source=in --dest=x.zip --fit=pad", "--resolution"),
        ("--source=in --dest=x.zip --resolution=0x4", "from 1 to"),
        ("--source=in --dest=x.zip --resolution=wide", "WIDTHxHEIGHT"),
        ("--source=in --dest=x.zip --resolution=16x32 --transform=center-crop-wide", "no greater"),
        ("--source=in --dest=x.zip --transform=center-crop", "needs --width"),
        ("--source=in --dest=x.zip --labels=folders", "folder per class"),
    ],
)
def test_bad_flags_change_nothing(tmp_path, monkeypatch, flags, cause):
    monkeypatch.chdir(tmp_path)
    shutil.make_archive("set", "zip", write_pictures(tmp_path / "in", count=2))
    (tmp_path / "link.zip").symlink_to("set.zip")
    before = sorted(tmp_path.rglob("*"))
    assert cause in refusal("dataset_tool", *flags.split())
    assert sorted(tmp_path.rglob("*")) == before


def test_an_archive_is_replaced_only_when_asked(tmp_path, pictures):
    dest = tmp_path / "holiday.zip"
    with zipfile.ZipFile(dest, "w") as archive:
        archive.writestr("diary.txt", "irreplaceable")
    line = "dataset_tool", f"--source={pictures}", f"--dest={dest}", "--workers=1"
    assert "--overwrite" in refusal(*line)
    assert zipfile.ZipFile(dest).read("diary.txt") == b"irreplaceable"
    succeed(*line, "--overwrite")
    assert "--overwrite" in refusal(*line, "--max-images=2")
    assert len(read_dataset(dest)[0]) == 24


def test_a_folder_is_replaced_only_when_asked_and_only_if_it_is_nothing_but_a_data_set(tmp_path, pictures):
    dest = tmp_path / "set"
    line = "dataset_tool", f"--source={pictures}", f"--dest={dest}", "--workers=1"
    succeed(*line)
    assert "--overwrite" in refusal(*line)
    assert "holds the source" in refusal(*line, f"--source={dest}/00000", "--overwrite")
    succeed(*line, "--overwrite", "--max-images=2")
    assert list(tmp_path.iterdir()) == [dest]
    (dest / "00000/notes.txt").write_text("mine")
    assert "new or empty folder" in refusal(*line, "--overwrite")
    assert sorted(path.name for path in dest.glob("*/*")) == ["img00000000.png", "img00000001.png", "notes.txt"]


def test_a_file_that_appears_during_the_conversion_is_kept(tmp_path, pictures):
    dest = tmp_path / "set.zip"
    with pytest.raises(InputError, match="--overwrite"), destination.writing(dest, pictures, overwrite=False):
        dest.write_text("another job's")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["another job's"]


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(write_pictures(tmp_path / "in", count=2))
    succeed("dataset_tool", "--source=~/in", "--dest=~/set.zip", "--workers=1")
    assert len(read_dataset(tmp_path / "set.zip")[0]) == 2
    assert "does not exist" in refusal("dataset_tool", "--source=~no-such-user", "--dest=x.zip")


def test_zip64_by_count_both_ways(tmp_path):
    names = [f"{index}.png" for index in range(66_000)]
    with zip_archive.writing(tmp_path / "ours.zip") as add:
        for name in names:
            add(name, name.encode())
    with zipfile.ZipFile(tmp_path / "ours.zip", "a") as archive:
        assert archive.namelist() == names
        archive.writestr("deflated", b"x" * 1000, zipfile.ZIP_DEFLATED)
        archive.comment = b"rewritten by zipfile"
    with (tmp_path / "ours.zip").open("rb") as file:
        members = list(zip_archive.members(file))
        assert [zip_archive.open_member(file, member.record).read() for member in members[-2:]] == [
            b"65999.png",
            b"x" * 1000,
        ]


def test_zip64_by_size_both_ways(tmp_path, monkeypatch):
    def past_4_gib(path, mode):
        file = open(path, mode)  # noqa: SIM115, PTH123
        file.seek(2**32)  # a hole, which takes no space
        return file

    with monkeypatch.context() as patch:
        patch.setattr(type(tmp_path), "open", past_4_gib)
        with zip_archive.writing(tmp_path / "far.zip") as add:
            add("far", b"content")
    assert zipfile.ZipFile(tmp_path / "far.zip").read("far") == b"content"
    with (tmp_path / "far.zip").open("rb") as file:
        (member,) = zip_archive.members(file)
        assert zip_archive.open_member(file, member.record).read() == b"content"
