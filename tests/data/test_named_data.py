"""Data sets by name: downloaded once from a loopback server, checked, and cached."""

import gzip
import hashlib
import io
import pickle
import struct
import tarfile
from dataclasses import replace

import numpy as np
import pytest
from helpers import TINY, refusal, serving, succeed

from stylegan2ada_bmc.data import catalogue
from stylegan2ada_bmc.data.dataset import Dataset
from stylegan2ada_bmc.errors import InputError
from stylegan2ada_bmc.storage import downloads
from stylegan2ada_bmc.storage.files import CACHE_VARIABLE

RNG = np.random.default_rng(0)
COLOUR, DIGITS = RNG.integers(0, 256, (20, 3, 32, 32), np.uint8), RNG.integers(0, 256, (20, 28, 28), np.uint8)
CLASSES = np.arange(20) % 10


def python2_batch(pixels, classes):
    """Opcode for opcode as Python 2 wrote CIFAR-10: its bytes are `str`."""
    dtype = b"cnumpy\ndtype\nU\x02u1K\x00K\x01\x87R(K\x03U\x01|NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb"
    array = b"cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b\x87R"
    array += b"(K\x01K%cM\x00\x0c\x86%b\x89T%b%btb" % (
        len(pixels),
        dtype,
        struct.pack("<I", pixels.size),
        pixels.tobytes(),
    )
    return b"\x80\x02}(U\x04data%bU\x06labels](%beu." % (array, b"".join(b"K%c" % label for label in classes))


def write_tar(path, members):
    with tarfile.open(path, "w:gz") as archive:
        for name, content in members.items():
            info = tarfile.TarInfo(f"cifar-10-batches-py/{name}")
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv(CACHE_VARIABLE, str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    return tmp_path / "cache"


@pytest.fixture
def site(cache, tmp_path, monkeypatch):
    """Small files in the real formats take the place of the real ones."""
    folder = tmp_path / "site"
    folder.mkdir()
    batches = {f"data_batch_{n + 1}": python2_batch(COLOUR[4 * n :][:4], CLASSES[4 * n :][:4]) for n in (3, 2, 0, 4, 1)}
    write_tar(folder / "cifar-10-python.tar.gz", batches | {"test_batch": python2_batch(COLOUR[:1], [0])})
    images, labels = struct.pack(">4I", 2051, 20, 28, 28), struct.pack(">2I", 2049, 20)
    (folder / "train-images-idx3-ubyte.gz").write_bytes(gzip.compress(images + DIGITS.tobytes()))
    (folder / "train-labels-idx1-ubyte.gz").write_bytes(gzip.compress(labels + bytes(CLASSES.tolist())))
    with serving(folder) as (url, asked):
        for name, entry in list(catalogue.NAMED.items()):
            files = [
                replace(
                    file,
                    url=f"{url}/{file.path.name}",
                    sha256=hashlib.sha256((folder / file.path.name).read_bytes()).hexdigest(),
                )
                for file in entry.downloads
            ]
            monkeypatch.setitem(catalogue.NAMED, name, replace(entry, downloads=tuple(files)))
        yield folder, asked


@pytest.mark.parametrize("name", ["cifar10", "mnist", "fashion-mnist"])
def test_pixels_and_labels_arrive_and_are_fetched_once(site, name):
    expected = COLOUR if name == "cifar10" else np.pad(DIGITS, [(0, 0), (2, 2), (2, 2)])[:, None]
    for _ in range(2):
        pixels, labels, _ = Dataset(catalogue.open_source(name), labelled=True).load(np.arange(20))
        np.testing.assert_array_equal(pixels, expected)
        np.testing.assert_array_equal(labels, np.eye(10)[CLASSES])
    assert len(site[1]) == len(catalogue.NAMED[name].downloads)


def test_the_cifar_preset_means_cifar10(site, tmp_path):
    succeed("train", "--cfg=cifar", "--bmc-rho1=0.1", "--bmc-rho2=0.01", "--kimg=0.008", "--ops=reference", *TINY)
    assert (tmp_path / "training-runs/00000-cifar10-cifar-kimg0.008-batch8-bmc0.1-0.01/fakes000000.png").exists()


def test_a_dry_run_lists_downloads_and_makes_none(site, cache):
    output = succeed(
        "train", "--cfg=cifar", "--cond=1", "--resume=http://127.0.0.1:9/net", "--ops=reference", "--metrics=none", "-n"
    )
    assert "50000 images, 32x32, RGB, labels of width 10" in output
    assert output.count("Would download http://127.0.0.1") == 2
    assert site[1] == []
    assert not cache.exists()


def test_a_download_with_the_wrong_checksum_is_not_kept(site, cache, monkeypatch):
    monkeypatch.setattr(downloads, "RETRIES", 1)
    (site[0] / "cifar-10-python.tar.gz").write_bytes(b"something else")
    assert "wrong checksum" in refusal("train", "--cfg=cifar", "--ops=reference")
    assert len(site[1]) == 2
    assert [path for path in cache.rglob("*") if path.is_file()] == []


def test_offline_it_says_which_file_goes_where_and_that_is_enough(site, cache, tmp_path, monkeypatch):
    (served,) = catalogue.NAMED["cifar10"].downloads
    unreachable = replace(served, url="http://127.0.0.1:9/cifar-10-python.tar.gz")
    monkeypatch.setitem(catalogue.NAMED, "cifar10", replace(catalogue.NAMED["cifar10"], downloads=(unreachable,)))
    message = refusal("train", "--cfg=cifar", "--ops=reference")
    assert unreachable.url in message
    assert f"save it as {cache}/datasets/cifar10/cifar-10-python.tar.gz." in message
    assert not (tmp_path / "training-runs").exists()
    served.path.write_bytes(b"half a file")
    assert "whose checksum is wrong" in refusal("train", "--cfg=cifar", "--ops=reference")
    served.path.write_bytes((site[0] / served.path.name).read_bytes())
    assert len(catalogue.open_source("cifar10")) == 20


def test_an_archive_cannot_run_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "sprung"), "w")

    write_tar(tmp_path / "bad.tar.gz", {"data_batch_1": pickle.dumps(Trap())})
    with pytest.raises(InputError, match=r"io\.open"):
        catalogue.open_source(str(tmp_path / "bad.tar.gz"))
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize("name", ["cifar-10-python.tar.gz", "train-images-idx3-ubyte.gz"])
def test_half_an_archive_is_refused_by_name(site, name):
    path = site[0] / name
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(InputError, match=f"{name} is not a whole"):
        catalogue.open_source(str(path))


def test_the_built_in_set_is_as_the_catalogue_says():
    entry, info = catalogue.NAMED["smileys"], Dataset(catalogue.open_source("smileys"), labelled=True).info
    assert (info.count, info.resolution, info.channels, info.label_dim) == (
        entry.count,
        32,
        entry.channels,
        entry.classes,
    )
