"""A run continues as itself, on its own data wherever that lies, or says why it cannot."""

import json
import shutil

import pytest
from golden import REPO
from helpers import TINY, last_snapshot, refusal, succeed, ticks, train, write_pictures
from PIL import Image
from runs import assert_no_tick_twice, assert_same_training, contents, extend, only_run, options

from stylegan2ada_bmc.config.settings import Settings
from stylegan2ada_bmc.errors import InputError
from stylegan2ada_bmc.run import launch, plan, state
from stylegan2ada_bmc.snapshots import load_snapshot
from stylegan2ada_bmc.study.identity import settings_of


@pytest.fixture
def classes(tmp_path):
    for name, count in (("cat", 9), ("dog", 10)):
        (write_pictures(tmp_path / "data" / name, count=count) / "dataset.json").unlink()
    return tmp_path / "data"


def paint_over_one(data):
    Image.new("RGB", (16, 16), "red").save(data / "cat/000.png")


@pytest.mark.parametrize("resume", ["auto", "by name"])
@pytest.mark.parametrize(
    ("change", "named"),
    [
        (paint_over_one, "picture"),
        (lambda data: (data / "cat/000.png").unlink(), "18"),
        (lambda data: (data / "cat").rename(data / "kitten"), "class names"),
    ],
    ids=["content", "count", "class"],
)
def test_changed_data_is_refused_by_naming_the_change(classes, tmp_path, change, named, resume):
    run = train(classes, tmp_path / "runs", "--cond=1", "--kimg=0.008")
    before = contents(run)
    change(classes)
    flags = [f"--data={classes}", f"--outdir={run.parent}", *TINY, "--cond=1", "--resume=auto"]
    message = refusal("train", *(flags if resume == "auto" else [f"--resume={run}"]), "--kimg=0.016")
    assert named in message.partition(" began: ")[2].partition(" To go on")[0]
    assert contents(only_run(run.parent)) == before


def test_a_run_follows_its_data_to_another_path(classes, tmp_path):
    whole = train(classes, tmp_path / "whole", "--cond=1", "--kimg=0.024")
    run = train(classes, tmp_path / "runs", "--cond=1", "--kimg=0.008")
    scratch = shutil.copytree(classes, tmp_path / "scratch-1", copy_function=shutil.copyfile)
    shutil.rmtree(classes)
    assert "give --data with its new place" in refusal("train", f"--resume={run}")
    succeed("train", f"--resume={run}", f"--data={scratch}", "--kimg=0.016")
    scratch = scratch.rename(tmp_path / "scratch-2")
    assert train(scratch, tmp_path / "runs", "--cond=1", "--kimg=0.024", "--resume=auto") == run
    assert_same_training(run, whole)
    assert options(run)["settings"]["data"] == str(scratch)
    assert options(run)["class_names"] == load_snapshot(last_snapshot(run)).options["class_names"] == ["cat", "dog"]


def test_auto_starts_a_new_run_for_other_data_at_another_path(pictures, classes, tmp_path):
    runs = {train(data, tmp_path / "runs", "--kimg=0.008", "--resume=auto") for data in (pictures, classes)}
    assert len(runs) == 2


@pytest.mark.parametrize(
    "lost", ["training-state-*", "stats.jsonl training-state-*"], ids=["states", "states and ticks"]
)
def test_a_run_without_a_state_is_not_started_again_over_its_history(pictures, tmp_path, lost):
    run = train(pictures, tmp_path)
    for path in [path for pattern in lost.split() for path in run.glob(pattern)]:
        path.unlink()
    before = contents(run)
    for flags in ([f"--resume={run}"], [f"--data={pictures}", f"--outdir={tmp_path}", *TINY, "--resume=auto"]):
        assert f"--resume={last_snapshot(run)}" in refusal("train", *flags)
    assert contents(only_run(tmp_path)) == before


def test_one_that_got_no_further_than_its_first_tick_is(pictures, tmp_path):
    run = train(pictures, tmp_path, "--kimg=0.008")
    next(run.glob("training-state-*")).unlink()
    assert "Finished" in extend(run, 0.016)
    assert_no_tick_twice(run)


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace(b"\n", b"\n\n"),
        lambda text: text.replace(b"\n", b"\r\n"),
        lambda text: b"\xef\xbb\xbf" + text,
        bytes.rstrip,
    ],
    ids=["blank lines", "CRLF", "BOM", "no last newline"],
)
def test_logs_that_an_editor_has_saved_lose_no_tick(finished_run, tmp_path, resave):
    run = shutil.copytree(finished_run, tmp_path / "run")
    before = ticks(run)
    for name in ("stats.jsonl", "log.txt"):
        (run / name).write_bytes(resave((run / name).read_bytes()))
    extend(run, 0.048)
    assert ticks(run)[:-1] == before
    assert_no_tick_twice(run)


def test_a_node_without_the_default_metrics_weights_does_not_end_the_scoring(
    pictures, tmp_path, pretrained, monkeypatch
):
    make_request, weights = plan.make_request, {"resnet18": str(pretrained("resnet18.a1_in1k"))}

    def with_weights(name, samples, _, *more):
        return make_request(name, samples, weights, *more)

    def without_weights(*_):
        raise InputError("Could not download it.")

    monkeypatch.setattr(plan, "make_request", with_weights)
    flags = [flag for flag in TINY if flag != "--metrics=none"]
    succeed("train", f"--data={pictures}", f"--outdir={tmp_path}", *flags, "--metric-samples=10", "--kimg=0.008")
    run = only_run(tmp_path)
    monkeypatch.setattr(plan, "make_request", without_weights)
    assert "goes on without fd_resnet18" in extend(run, 0.016)
    monkeypatch.setattr(plan, "make_request", with_weights)
    extend(run, 0.024)
    assert json.loads((run / "metric-fd_resnet18.jsonl").read_text().splitlines()[-1])["kimg"] == 0.024


def test_labels_that_go_unused_get_one_line(classes, tmp_path):
    line = "train", f"--data={classes}", f"--outdir={tmp_path}", *TINY, "--dry-run"
    assert [succeed(*line, f"--cond={cond}").count("--cond=1") for cond in (0, 1)] == [1, 0]


def test_a_url_in_place_of_a_path_shows_no_secret(tmp_path):
    message = refusal("train", "--data=http://me:hunter2@127.0.0.1/set.zip?token=hunter2", f"--outdir={tmp_path}")
    assert ("set.zip" in message, "hunter2" in message) == (True, False)


def test_a_run_without_scores_may_begin_to_take_them(finished_run, tmp_path, resnet_flag):
    run = shutil.copytree(finished_run, tmp_path / "run")
    assert "fd_resnet18 on" in succeed("train", f"--resume={run}", "--metrics=fd_resnet18", resnet_flag, "--dry-run")


@pytest.mark.parametrize("version", [1, 2, 3, 4, 5])
def test_each_format_still_continues_and_forks(tmp_path, version):
    """Each run was written by the first release that had its format, and never changes."""
    run = shutil.copytree(REPO / f"tests/formats/run-{version}", tmp_path / "0-run")
    assert "Finished" in succeed("train", f"--fork={run}", "--kimg=0.012")
    assert "Carrying on from 0.008 of 0.012 kimg" in extend(run, 0.012)
    assert state.saved_images(run) == [12, 8]
    assert options(run)["data_fingerprint"]
    assert_same_training(run, max(tmp_path.glob("*fork0")))


@pytest.mark.parametrize(
    ("flags", "form", "stored"),
    [([], "limited", {"bmc_form": "paper"}), (["--loss=wgan"], "state", {})],
)
def test_a_run_from_before_the_tethered_form_goes_on_under_its_own(pictures, tmp_path, flags, form, stored):
    line = "--bmc-rho1=0.1", *flags
    whole = train(pictures, tmp_path / "whole", *line, f"--bmc-form={form}", "--kimg=0.024")
    run = train(pictures, tmp_path / "runs", *line, f"--bmc-form={form}", "--kimg=0.008")
    assert train(pictures, run.parent, *line, "--resume=auto", "--kimg=0.008") != run
    shutil.rmtree(max(run.parent.iterdir()))
    former = options(run) | {"version": 3}
    former["settings"] |= stored
    del former["rescues"], former["has_former_default_form"], former["settings"]["rescue"]
    (run / "training_options.json").write_text(json.dumps(former))
    assert settings_of(former) | {"kimg": 0.024} == settings_of(options(whole))
    for kimg in (0.016, 0.024):
        assert train(pictures, run.parent, *line, "--resume=auto", f"--kimg={kimg}") == run
    assert_same_training(run, whole)


def test_a_dcgan_from_before_its_preset_named_a_form_is_found_by_its_gains(pictures, tmp_path):
    line = ["train", f"--data={pictures}", f"--outdir={tmp_path}", "--cfg=dcgan", "--bmc-rho1=0.1"]
    line += [flag for flag in TINY if not flag.startswith("--cbase")]
    succeed(*line, "--bmc-form=limited", "--kimg=0.008")
    (run,) = tmp_path.glob("0*")
    former = options(run) | {"version": 3}
    former["settings"]["bmc_form"] = "paper"
    (run / "training_options.json").write_text(json.dumps(former))
    assert "Carrying on from 0.008 of 0.016 kimg" in succeed(*line, "--resume=auto", "--kimg=0.016")
    assert options(run)["bmc_kwargs"]["form"] == "limited"


def as_version_4(run):
    former = options(run) | {"version": 4}
    former["settings"]["bmc_form"] = "tethered"
    (run / "training_options.json").write_text(json.dumps(former))


def test_a_run_from_when_tethered_was_the_default_goes_on_under_it(pictures, tmp_path):
    line = "--bmc-rho1=0.1", "--bmc-limit=0.001"
    whole = train(pictures, tmp_path / "whole", *line, "--bmc-form=tethered", "--kimg=0.024")
    run = train(pictures, tmp_path / "runs", *line, "--bmc-form=tethered", "--kimg=0.008")
    as_version_4(run)
    for kimg in (0.016, 0.024):
        assert train(pictures, run.parent, *line, "--resume=auto", f"--kimg={kimg}") == run
    assert_same_training(run, whole)


@pytest.mark.parametrize(
    ("then", "now", "is_found"),
    [
        ([], [], True),
        (["--bmc-rho1=0.1"], ["--bmc-rho1=0.1"], True),
        (["--bmc-rho1=0.1"], ["--bmc-rho1=0.1", "--bmc-form=gradual"], False),
        (["--bmc-rho1=0.1", "--bmc-limit=4"], ["--bmc-rho1=0.1"], False),
    ],
)
def test_a_run_of_format_4_is_found_by_its_own_command_line(pictures, tmp_path, then, now, is_found):
    run = train(pictures, tmp_path, *then, "--kimg=0.008")
    as_version_4(run)
    assert (train(pictures, tmp_path, *now, "--resume=auto", "--kimg=0.016") == run) == is_found


def test_a_run_of_format_1_keeps_its_numbering_and_is_not_passed_over(classes, tmp_path):
    for name, year in (("cat", "3"), ("dog", "7")):
        (classes / name).rename(classes / year)
    flags = {"cbase": 64, "cmax": 8, "batch": 8, "workers": 0, "metrics": (), "device": "cpu", "cond": True}
    places = {"data": str(classes), "outdir": str(tmp_path / "runs"), "folder_numbers_are_labels": True}
    run = launch.train(Settings(**flags, **places, kimg=0.008)).directory
    stored = options(run) | {"version": 1}
    del stored["data_fingerprint"], stored["settings"]["folder_numbers_are_labels"]
    (run / "training_options.json").write_text(json.dumps(stored))
    moved = shutil.copytree(classes, tmp_path / "scratch/data")
    line = "train", f"--data={moved}", f"--outdir={run.parent}", *TINY, "--cond=1", "--resume=auto"
    assert f"--resume={run}" in refusal(*line)
    for data, kimg in ((classes, 0.016), (moved, 0.024)):
        assert train(data, run.parent, "--cond=1", "--resume=auto", f"--kimg={kimg}") == run
    assert load_snapshot(last_snapshot(run)).networks["G"].config.c_dim == 8
