"""Which snapshot is a run's best, and that --keep spares it."""

import errno
import json
import math
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
from helpers import last_snapshot, refusal, succeed, train, write_pictures

import dnnlib
from stylegan2ada_bmc.metrics import formulas
from stylegan2ada_bmc.run.callbacks.curves import Curves
from stylegan2ada_bmc.snapshots import load_snapshot
from stylegan2ada_bmc.snapshots.best import best_snapshots, point_at_best, snapshot_file
from stylegan2ada_bmc.storage.records import append_record, read_metric_records, read_records

OWN, FOREIGN, AS_IN_0_2_0 = {"scored_by": "run", "decides_best": True}, {"scored_by": "calc_metrics"}, {}
OTHER_WAYS = [{"num_samples": 99}, {"data_sha256": "other"}, {"weights_sha256": "other"}, {"unlike_run": ["labels"]}]


def name_at(kimg):
    return f"network-snapshot-{kimg:06d}.safetensors"


def write_scores(run, scores, marks, metric="fd_resnet18"):
    """`scores` are by kimg."""
    time = len(list(run.glob("metric-*")))
    for kimg, score in scores.items():
        (run / name_at(kimg)).write_text(str(kimg))
        line = {"results": {metric: score}, "snapshot_pkl": name_at(kimg), "kimg": kimg, "weights_sha256": "w"}
        append_record(run / f"metric-{metric}.jsonl", json.dumps(line | marks | {"timestamp": time}))


def bests(run):
    return [int(path.read_text()) for path in best_snapshots(run)]


@pytest.mark.parametrize("marks", [OWN, AS_IN_0_2_0])
@pytest.mark.parametrize(("metric", "best"), [("fid50k_full", 3), ("is50k", 4)])
def test_best_knows_which_way_is_better_and_passes_over_what_is_no_number(tmp_path, marks, metric, best):
    write_scores(tmp_path, {1: math.nan, 2: 2, 3: 1, 4: 4, 5: math.inf, 6: None}, marks, metric)
    assert bests(tmp_path) == [best]


@pytest.mark.parametrize("other_way", OTHER_WAYS)
@pytest.mark.parametrize(("own", "foreign"), [(OWN, FOREIGN), (AS_IN_0_2_0, FOREIGN), (AS_IN_0_2_0, AS_IN_0_2_0)])
def test_best_ignores_scores_that_were_measured_another_way(tmp_path, own, foreign, other_way):
    write_scores(tmp_path, {1: 9, 2: 5, 3: 7}, own)
    write_scores(tmp_path, {4: 0, 1: 1, 3: 1}, foreign | other_way)
    write_scores(tmp_path, {1: 0, 2: 1, 3: 1, 4: 1}, foreign, "fd_dinov2")
    assert bests(tmp_path)[-1] == 2


def test_a_like_score_from_calc_metrics_competes_and_a_second_metric_does_not(tmp_path):
    write_scores(tmp_path, {1: 9, 3: 7}, OWN)
    write_scores(tmp_path, {1: 1, 2: 2, 3: 3, 4: 4}, OWN | {"decides_best": False}, "fd_dinov2")
    assert bests(tmp_path) == [3]
    write_scores(tmp_path, {2: 5}, FOREIGN)
    assert bests(tmp_path) == [2]


@pytest.mark.parametrize("before", [OWN, AS_IN_0_2_0])
def test_each_way_of_measuring_that_the_run_has_had_keeps_its_best(tmp_path, before):
    write_scores(tmp_path, {1: 9, 2: 5, 3: 7}, before | {"num_samples": 1024})
    write_scores(tmp_path, {4: 3, 5: 4}, OWN)
    write_scores(tmp_path, {6: 30, 7: 20}, OWN, "fid50k_full")
    assert bests(tmp_path) == [2, 4, 7]


@pytest.mark.parametrize(
    ("metric", "resolution", "expected"), [("ppl_wend", 256, [1]), ("ppl_wend", 512, [1, 3]), ("ppl2_wend", 512, [1])]
)
def test_scores_count_under_their_former_name_unless_the_definition_changed(tmp_path, metric, resolution, expected):
    (tmp_path / "training_options.json").write_text(json.dumps({"training_set_kwargs": {"resolution": resolution}}))
    write_scores(tmp_path, {1: 1}, AS_IN_0_2_0, metric)
    write_scores(tmp_path, {2: 9, 3: 5}, OWN, f"{metric}_torchvision")
    assert bests(tmp_path) == expected


def test_a_link_that_version_0_2_0_turned_on_itself_is_mended(tmp_path):
    write_scores(tmp_path, {1: 9, 2: 5}, AS_IN_0_2_0)
    write_scores(tmp_path, {2: 4}, {"snapshot_pkl": "best"})
    (tmp_path / "best").symlink_to("best")
    point_at_best(snapshot_file(tmp_path / "best"))
    assert (tmp_path / "best").read_text() == "2"


def test_a_file_named_best_that_is_the_only_copy_stays(tmp_path):
    write_scores(tmp_path, {1: 1, 2: 5}, OWN)
    (tmp_path / name_at(1)).rename(tmp_path / "best")
    point_at_best(best_snapshots(tmp_path)[-1])
    assert snapshot_file(tmp_path / "best").read_text() == "1"


@pytest.mark.parametrize(
    ("before", "kept"), [("", []), ('{"a": 1}\n\n \n', [1]), ('{"a": 1}\n{"a"', [1]), ('{"a": 1}', [1])]
)
def test_a_record_can_follow_blank_and_unfinished_lines(tmp_path, before, kept):
    (tmp_path / "log").write_text(before)
    append_record(tmp_path / "log", '{"a": 2}')
    assert [record["a"] for record in read_records(tmp_path / "log")] == [*kept, 2]


def test_the_curves_show_only_the_runs_own_scores(tmp_path):
    (tmp_path / "stats.jsonl").write_text('\n{"Progress/kimg": {"mean": 1}}\n\n')
    write_scores(tmp_path, {1: 9}, OWN)
    write_scores(tmp_path, {1: 0}, FOREIGN | {"num_samples": 99})
    curves = Curves()
    curves.on_start(SimpleNamespace(directory=tmp_path))
    assert curves.ticks == [{"Progress/kimg": 1, "Metrics/fd_resnet18": 9}]


@pytest.fixture
def scores(monkeypatch):
    """The coming evaluations' results. One that finds none left fails."""
    coming = []
    monkeypatch.setattr(formulas, "frechet_distance", lambda *_: coming.pop(0))
    return coming


@pytest.fixture
def start(pictures, tmp_path, resnet_flag, scores):
    """Trains a run of three snapshots, of which the second is the best and only the last is otherwise kept."""

    def run():
        scores.extend([5, 1, 4])
        flags = "--kimg=0.024", "--tick=0.008", "--snap=1", "--keep=1", "--metric-samples=10"
        return train(pictures, tmp_path / "runs", *flags, "--metrics=fd_resnet18", resnet_flag)

    return run


@pytest.fixture
def calc(resnet_flag):
    common = "calc_metrics", "--metrics=fd_resnet18", "--metric-samples=10", resnet_flag, "--device=cpu"
    return lambda network, *flags: succeed(*common, f"--network={network}", *flags)


def kept_and_best(run):
    kept = [load_snapshot(path).images_seen for path in sorted(run.glob("network-snapshot-*"))]
    return kept, load_snapshot(f"{run}/best").images_seen


def test_a_foreign_score_neither_wins_nor_stands_in_for_the_runs_own(start, scores, calc, tmp_path):
    run = start()
    log = run / "metric-fd_resnet18.jsonl"
    log.write_bytes(log.read_bytes()[:-20])  # killed while it scored the newest
    scores.extend([0, 0])
    calc(last_snapshot(run), "--metric-samples=11")
    calc(last_snapshot(run), f"--data={write_pictures(tmp_path / 'other', count=6)}")
    scores.extend([4, 3])
    succeed("train", f"--resume={run}", "--kimg=0.032")
    assert [record["results"]["fd_resnet18"] for record in read_metric_records(run)] == [5, 1, 0, 0, 4, 3]
    assert kept_and_best(run) == ([16, 32], 16)


def test_without_links_or_further_scores_the_best_is_kept_and_found(start, tmp_path, monkeypatch):
    def no_links(*_):
        raise OSError(errno.EOPNOTSUPP, "Operation not supported")

    monkeypatch.setattr(Path, "symlink_to", no_links)
    run = start()
    assert kept_and_best(run) == ([16, 24], 16)
    best = min(run.glob("network-snapshot-*"))
    mine = Path(shutil.copy(best, run / "network-snapshot-000000-mine.safetensors"))
    assert "could not be computed" in succeed("train", f"--resume={run}", "--kimg=0.032")
    mine.unlink()  # it was not the run's to discard
    assert kept_and_best(run) == ([16, 32], 16)
    assert not (run / "best").exists()
    assert dnnlib.util.open_url(f"{run}/best", return_filename=True) == str(best)
    assert "source itself" in refusal("export", f"--network={run}/best", f"--dest={best}", "--overwrite")


def test_a_copy_that_followed_the_link_continues_as_the_run_would(start, scores, calc, tmp_path):
    copy = shutil.copytree(start(), tmp_path / "copy")
    assert not (copy / "best").is_symlink()
    scores.extend([0.9, 3, 0.5])
    calc(copy / "best")
    assert load_snapshot(copy / read_metric_records(copy)[-1]["snapshot_pkl"]).images_seen == 16
    succeed("train", f"--resume={copy}", "--kimg=0.032")
    assert kept_and_best(copy) == ([16, 32], 16)
    assert (copy / "best").readlink().name == min(copy.glob("network-snapshot-*")).name
    succeed("train", f"--resume={copy}", "--kimg=0.04")
    assert kept_and_best(copy) == ([40], 40)


def test_a_run_without_scores_says_why_it_has_no_best(finished_run, tmp_path):
    line = "export", f"--network={finished_run}/best", f"--dest={tmp_path}/net.pkl"
    assert "no snapshot there has a score" in refusal(*line)
