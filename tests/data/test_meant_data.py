"""The data is what the user meant: no output among it, the right classes, and nothing dropped in silence."""

import json
import pickle
import shutil
import tracemalloc
import zipfile

import numpy as np
import pytest
import torch
from helpers import in_checkout, last_snapshot, read_dataset, refusal, succeed, write_pictures
from PIL import Image

from stylegan2ada_bmc.data import survey
from stylegan2ada_bmc.data.catalogue import open_source
from stylegan2ada_bmc.data.dataset import Dataset
from stylegan2ada_bmc.data.loader import load_batches
from stylegan2ada_bmc.errors import InputError


def opened(path, **options):
    return Dataset(open_source(str(path)), **options)


def listed(path):
    source = open_source(str(path))
    return [source.name(index) for index in range(len(source))]


def with_files(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (8, 8), "red").save(folder / name)
    return folder


def convert(source, dest, *flags):
    return succeed("dataset_tool", f"--source={source}", f"--dest={dest}", "--workers=1", *flags)


@pytest.mark.parametrize("zipped", [False, True])
def test_the_output_of_our_commands_is_no_data(tmp_path, finished_run, zipped):
    data, own = tmp_path / "data", ["cat/a.png", "dog/b.png"]
    shutil.copytree(finished_run, with_files(data, *own) / "runs/00000-run")
    network = f"--network={last_snapshot(finished_run)}", "--device=cpu"
    succeed("generate", *network, "--seeds=1,2", "--class=0", "--grid", f"--outdir={data}/out")
    for folder in (data, data / "dog"):
        shutil.copy(data / "out/seed0001.png", folder)
    with_files(data, "out/mixing/grid.png", "out/mixing/85-100.png", "z/proj.png", "z/target.png", "lab/ring-all.png")
    convert(data / "cat", data / "small")
    source = shutil.make_archive(str(data), "zip", data) if zipped else data
    assert listed(source) == own
    assert opened(source, labelled=True, resolution=8).class_names == ("cat", "dog")
    output = convert(source, tmp_path / "set.zip")
    assert f"Left out {len(list(data.rglob('*.png'))) - 2} picture(s)" in output
    assert len(read_dataset(tmp_path / "set.zip")[0]) == 2


def test_a_run_directory_is_no_data_set(tmp_path, finished_run):
    with pytest.raises(InputError, match="holds no pictures"):
        listed(finished_run)
    assert listed(with_files(shutil.copytree(finished_run, tmp_path / "run"), "mine.png")) == ["mine.png"]


@pytest.mark.parametrize(
    "names",
    [
        ["seed0001.png", "seed0002.png"],
        ["a/seed0001.png", "b/seed0001.png"],
        ["photo.png", "seed0001.png"],
        ["a/photo.png", "seeds/seed0001.png", "seeds/sunflower.png"],
        ["a/photo.png", "tiles/1-1.png", "tiles/target.png"],
        ["a/fakes000000.png", "a/progress.png", "a/reals.png", "b/photo.png"],
    ],
)
def test_samples_on_their_own_and_pictures_that_only_sound_like_output_are_data(tmp_path, names):
    assert listed(with_files(tmp_path, *names)) == names


def test_a_folder_whose_name_starts_like_a_runs_is_kept(tmp_path):
    own = ["run-2/a.png", "run.png", "run0/a.png"]
    (with_files(tmp_path, *own, "run/reals.png") / "run/training_options.json").write_text("{}")
    assert listed(tmp_path) == own


@pytest.mark.parametrize(
    "folders", [("2019", "2023"), ("-3", "1.5", "2", "10", "20230101"), ("01", "1"), ("10", "9", "other"), ("é", "猫")]
)
def test_n_folders_are_n_classes_and_keep_their_names_when_converted(tmp_path, folders):
    source = with_files(tmp_path / "in", *(f"{folder}/a.png" for folder in folders))
    convert(source, tmp_path / "set.zip", "--labels=folders")
    convert(tmp_path / "set.zip", tmp_path / "again")
    for path in (source, tmp_path / "set.zip", tmp_path / "again"):
        dataset = opened(path, labelled=True)
        assert (dataset.class_names, dataset.info.label_dim) == (folders, len(folders))
        assert [f"{folders[label]}/a.png" for label in dataset.labels] == listed(source)
    assert opened(source).class_names == ()


def test_a_stored_run_keeps_its_folder_numbers(tmp_path):
    dataset = opened(with_files(tmp_path, "2019/a.png", "2023/a.png"), labelled=True, folder_numbers_are_labels=True)
    dataset = pickle.loads(pickle.dumps(dataset.whole(mirror=False)))
    assert (dataset.labels.tolist(), dataset.info.label_dim, dataset.class_names) == ([2019, 2023], 2024, ())


@pytest.mark.parametrize("checkout", ["stylegan2-ada-pytorch", "stylegan3"], indirect=True)
def test_upstream_opens_a_data_set_with_class_names(checkout, tmp_path):
    convert(with_files(tmp_path / "in", "cat/a.png", "dog/a.png"), tmp_path / "set.zip", "--labels=folders")
    assert json.loads(zipfile.ZipFile(tmp_path / "set.zip").read("dataset.json"))["class_names"] == ["cat", "dog"]
    program = "import sys, training.dataset as d\n"
    program += "print(d.ImageFolderDataset(sys.argv[1], use_labels=True).get_label(1).tolist())"
    assert json.loads(in_checkout(checkout[1], "-c", program, tmp_path / "set.zip")) == [0, 1]


@pytest.mark.parametrize("names", [["cat"], ["cat", 7], [["cat"], ["dog"]]])
def test_class_names_that_do_not_fit_are_ignored_aloud(tmp_path, caplog, names):
    text = json.dumps({"class_names": names, "labels": [["a.png", 0], ["b.png", 1]]})
    (with_files(tmp_path, "a.png", "b.png") / "dataset.json").write_text(text)
    dataset = opened(tmp_path, labelled=True)
    assert (dataset.class_names, dataset.labels.tolist()) == ((), [0, 1])
    assert "are ignored" in caplog.text


def test_listed_class_names_are_read_as_words_are(tmp_path):
    text = json.dumps({"labels": [["a.png", 1]], "class_names": [" bar ", "cafe\u0301", "unused"]})
    (with_files(tmp_path, "a.png") / "dataset.json").write_text(text)
    assert opened(tmp_path, labelled=True).class_names == ("bar", "café")


def test_unused_labels_and_class_folders_get_a_line(tmp_path, pictures):
    folders = with_files(tmp_path / "in", "cat/a.png", "dog/a.png")
    for path, words in ((pictures, "The labels of"), (folders, "The folders in")):
        assert opened(path).unused_labels_note().startswith(words)
        assert ": give --cond=1" in opened(path).unused_labels_note()
        assert opened(path, labelled=True).unused_labels_note() is None
    assert "give --labels=folders" in convert(folders, tmp_path / "plain.zip")
    assert "not used" not in convert(folders, tmp_path / "labelled.zip", "--labels=folders")
    (folders / "dataset.json").write_text('{"labels": null}')
    assert "remove its dataset.json and give --cond=1" in opened(folders).unused_labels_note()
    (folders / "dataset.json").write_text('{"labels": [["cat/a.png", 5], ["dog/a.png", 6]]}', "utf-16")
    assert "give --labels=stored" in convert(folders, tmp_path / "other.zip", "--labels=folders")


@pytest.mark.parametrize(
    "names",
    [["a.png"], ["a/1.png", "a/2.png"], ["a/1.png", "b.png"], ["00000/img00000000.png", "00001/img00001000.png"]],
)
def test_there_is_no_line_without_classes(tmp_path, names):
    assert opened(with_files(tmp_path, *names)).unused_labels_note() is None


def with_damage(folder, count, cut, empty=0):
    """The last pictures are cut short, each at another length, and those before them are empty."""
    paths = sorted(write_pictures(folder, count, classes=0).glob("*.png"), reverse=True)
    for number, path in enumerate(paths[: cut + empty]):
        path.write_bytes(path.read_bytes()[: 100 + number] if number < cut else b"")
    return folder


@pytest.mark.parametrize(("count", "cut", "stops"), [(30, 18, False), (210, 19, False), (209, 19, True)])
def test_skipped_pictures_are_totalled_and_too_many_stop_the_work(tmp_path, caplog, count, cut, stops):
    source, dest = with_damage(tmp_path / "in", count, cut, empty=2), tmp_path / "set.zip"
    if stops:
        with pytest.raises(InputError, match=r"21 of 209 pictures .* --skip-unreadable=1"):
            opened(source)
        assert "--skip-unreadable=1" in refusal("dataset_tool", f"--source={source}", f"--dest={dest}", "--workers=1")
        assert not dest.exists()
    total = f"Skipped {cut + 2} of {count} pictures: image file is truncated ({cut}); not a picture in a supported"
    total += " format (2)."
    assert opened(source, skip_unreadable=stops).info.count == count - cut - 2
    assert caplog.messages[-1] == total
    assert total in convert(source, dest, f"--skip-unreadable={int(stops)}")
    assert len(read_dataset(dest)[0]) == count - cut - 2


@pytest.mark.parametrize("go_on", [False, True])
def test_damage_that_only_training_meets_counts_too(tmp_path, caplog, monkeypatch, go_on):
    monkeypatch.setattr(survey, "_DECODE_BUDGET", 0)
    dataset = opened(with_damage(tmp_path, 40, cut=15, empty=6), skip_unreadable=go_on)
    assert dataset.info.count == 34
    batches = load_batches(dataset, iter([np.arange(34)]), 0, torch.device("cpu"))
    if go_on:
        assert len(list(batches)) == 1
    else:
        with pytest.raises(InputError, match=r"21 of 40 pictures .* --skip-unreadable=1"):
            next(batches)
    assert caplog.messages[-1].startswith("Skipped 21 of 40 pictures: image file is truncated (15); ")


@pytest.mark.parametrize("opening", ["[", '{"a":'])
@pytest.mark.parametrize("key", ["labels", "notes"])
def test_a_deeply_nested_label_file_is_refused_in_little_memory(tmp_path, key, opening):
    (with_files(tmp_path, "a.png") / "dataset.json").write_text(f'{{"{key}": [' + opening * 10_000)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="nested more than 32 levels"):
            opened(tmp_path, labelled=True)
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()


def test_a_label_file_may_be_nested_to_the_stated_depth(tmp_path):
    text = '{"notes": ' + "[" * 31 + "]" * 31 + ', "labels": [["a.png", 1]]}'
    (with_files(tmp_path, "a.png") / "dataset.json").write_text(text)
    assert opened(tmp_path, labelled=True).labels.tolist() == [1]
