"""Where runs are compared, which scores count, and what a comparison gives away."""

import json
import shutil

import pytest
from compared_runs import compare, write_run
from golden import REPO
from helpers import last_snapshot, refusal, succeed, train, write_pictures

from stylegan2ada_bmc.config.settings import Settings


def run_of(folder, name, scores, budget=300, seed=0, gamma=0, **record):
    options = {"total_kimg": budget, "batch_size": 32, "gamma": gamma, "metrics": ["fid50k_full"]}
    return write_run(folder, name, seed, scores, options=options, **record)


def add_score(run, kimg, score, metric="fid50k_full", first=False, **record):
    path = run / f"metric-{metric}.jsonl"
    line = json.dumps({"results": {metric: score}, "snapshot_pkl": f"network-snapshot-{kimg:06d}.pkl", **record})
    earlier = path.read_text() if path.exists() else ""
    path.write_text(f"{line}\n{earlier}" if first else f"{earlier}{line}\n")


def drop_last_score(run):
    path = run / "metric-fid50k_full.jsonl"
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:-1]))


def figures(rows):
    return [(row["setting"], row["status"], row["kimg"], row["mean"]) for row in rows]


def shared_text(folder):
    return "".join(path.read_text(errors="replace") for path in folder.glob("comparison*"))


@pytest.fixture
def two_runs(tmp_path):
    return run_of(tmp_path, "plain", [300, 30, 20, 10]), run_of(tmp_path, "other", [300, 35, 15, 5], gamma=1)


FINAL = [("gamma=0", "compared", "300.0", "10.0"), ("gamma=1", "compared", "300.0", "5.0")]


def test_real_runs_with_batches_of_8_and_12_are_compared_by_their_last_scores(pictures, tmp_path, resnet_flag):
    flags = "--kimg=0.064", "--metrics=fd_resnet18", "--metric-samples=10", resnet_flag
    runs = [train(pictures, tmp_path / "runs", *flags, f"--batch={batch}") for batch in (8, 12)]
    last = [json.loads((run / "metric-fd_resnet18.jsonl").read_text().splitlines()[-1]) for run in runs]
    expected = [("0.064", str(record["kimg"]), str(record["results"]["fd_resnet18"])) for record in last]
    assert [record["kimg"] for record in last] == [0.064, 0.072]
    other_data = write_pictures(tmp_path / "other", count=30)
    for stray in ([], ["--metric-samples=12"], ["--metric-samples=10", f"--data={other_data}"]):
        if stray:
            scoring = "--metrics=fd_resnet18", resnet_flag, "--device=cpu", *stray
            succeed("calc_metrics", f"--network={last_snapshot(runs[0])}", *scoring)
        rows, output = compare(tmp_path / "runs")
        assert [(row["kimg"], row["kimg_reached"], row["mean"]) for row in rows] == expected
    assert "at 0.064 kimg" in output
    assert "up to 0.072 kimg" in output
    assert str(tmp_path) not in shared_text(tmp_path / "runs")


def test_unfinished_runs_are_listed_apart_and_change_no_figure(two_runs, tmp_path):
    run_of(tmp_path, "plain", [300, 31], seed=1)
    run_of(tmp_path, "plain", [300], data="cats.zip")  # with the seed of a finished one
    run_of(tmp_path, "<b>new", [], gamma=2)
    drop_last_score(run_of(tmp_path, "other", [300, 35, 1, 1], seed=1, gamma=1))
    rows, output = compare(tmp_path)
    assert figures(rows) == [
        *FINAL,
        ("00002-plain", "unfinished", "", ""),
        ("00003-plain", "unfinished", "", ""),
        ("00004-<b>new", "unfinished", "", ""),
        ("00005-other", "no score", "", ""),
    ]
    assert [row["kimg_reached"] for row in rows[2:]] == ["100.0", "0.0", "0.0", "300.0"]
    page = (tmp_path / "comparison.html").read_text()
    for text in (output, page):
        compared, apart = text.split("Not compared")
        assert "at 300 kimg" in compared
        assert "00002-plain" not in compared
        assert "it has reached 100 of 300 kimg" in apart
    assert "<b>" not in page


def test_finished_runs_of_two_budgets_meet_at_the_shorter(two_runs, tmp_path):
    run_of(tmp_path, "short", [300, 40, 25], budget=200, gamma=2)
    rows, output = compare(tmp_path)
    assert [(row["kimg"], row["mean"]) for row in rows] == [("200.0", mean) for mean in ("20.0", "15.0", "25.0")]
    assert "Some runs go on beyond 200 kimg" in output


def test_a_trial_run_does_not_pull_the_others_back_to_their_untrained_networks(two_runs, tmp_path):
    trial = run_of(tmp_path, "trial", [300], budget=4, gamma=2)
    (trial / "stats.jsonl").write_text(json.dumps({"Progress/kimg": {"mean": 4.032}}) + "\n")
    add_score(trial, 4, 290)
    rows, output = compare(tmp_path)
    assert figures(rows) == [*FINAL, ("00002-trial", "no score", "", "")]
    assert "it ends at 4.032 kimg" in output


def test_runs_under_way_are_compared_when_none_has_finished_or_when_asked(tmp_path):
    run_of(tmp_path, "plain", [300], seed=1)
    assert "untrained network" in refusal("compare", tmp_path)
    run_of(tmp_path, "plain", [300, 30, 20])
    run_of(tmp_path, "other", [300, 35], gamma=1)
    rows, output = compare(tmp_path)
    assert [(row["kimg"], row["mean"]) for row in rows] == [("100.0", "30.0"), ("100.0", "35.0"), ("", "")]
    assert "not final" in output
    run_of(tmp_path, "done", [300, 40, 25, 15], gamma=2)
    assert [row["mean"] for row in compare(tmp_path)[0]] == ["15.0", "", "", ""]
    assert [row["mean"] for row in compare(tmp_path, "--kimg=200")[0]] == ["20.0", "25.0", "", ""]
    assert "only at snapshots" in refusal("compare", tmp_path, "--kimg=150")
    assert "is unfinished" in refusal("compare", tmp_path, f"--baseline={tmp_path}/00002-other")


@pytest.mark.parametrize("first", [False, True])
@pytest.mark.parametrize(
    "stray",
    [
        {"num_samples": 100},
        {"data_sha256": "other"},
        {"weights_sha256": "other"},
        {"num_reals": 48},
        {"unlike_run": ["labels"]},
        {"metric": "fd_dinov2"},
        {"snapshot_pkl": "imported.safetensors"},
    ],
    ids=lambda stray: next(iter(stray)),
)
def test_a_stray_score_neither_wins_nor_blocks(tmp_path, stray, first):
    own = {"data_sha256": "ours", "weights_sha256": "ours", "num_reals": 24}
    runs = (
        run_of(tmp_path, "plain", [300, 30, 20, 10], **own),
        run_of(tmp_path, "other", [300, 35, 15, 5], gamma=1, **own),
    )
    for run in runs:  # first one run has it, and then both
        add_score(run, 300, 0.1, first=first, **own | stray)
        assert figures(compare(tmp_path)[0]) == FINAL
        assert figures(compare(tmp_path, "--best")[0]) == FINAL


def test_runs_that_scored_themselves_differently_are_compared_by_like_scores_added_later(tmp_path):
    run_of(tmp_path, "plain", [300, 30, 20, 10])
    other = run_of(tmp_path, "other", [3, 3, 2, 1], gamma=1, num_samples=100)
    assert "different sample counts" in refusal("compare", tmp_path)
    add_score(other, 300, 5, scored_by="calc_metrics")
    assert figures(compare(tmp_path)[0]) == FINAL


def test_a_run_without_metrics_joins_by_a_like_score_and_blocks_by_no_other(two_runs, tmp_path):
    run = run_of(tmp_path, "quiet", [0, 0, 0, 0], gamma=2)
    (run / "metric-fid50k_full.jsonl").unlink()
    for stray in ({"metric": "fd_dinov2"}, {"num_samples": 100}):
        add_score(run, 300, 0.1, scored_by="calc_metrics", **stray)
        assert figures(compare(tmp_path)[0]) == [*FINAL, ("00002-quiet", "no score", "", "")]
    add_score(run, 300, 7, scored_by="calc_metrics")
    assert figures(compare(tmp_path)[0]) == [*FINAL, ("gamma=2", "compared", "300.0", "7.0")]


def test_blank_lines_in_the_logs_change_nothing(two_runs, tmp_path):
    for path in tmp_path.glob("0*/*.jsonl"):
        path.write_text("\n" + path.read_text().replace("\n", "\n \n"))
    assert figures(compare(tmp_path)[0]) == FINAL


@pytest.mark.parametrize("stored_by", ["NVIDIA", "0.2.0"])
def test_a_report_shows_no_password_query_or_folder(tmp_path, stored_by):
    starts = [
        "https://alice:hunter2@host.example/a.pkl?token=SECRET1",
        "https://host.example/a.pkl?token=SECRET2",
        "https://alice:hunter2/x@host.example/a.pkl",
        "ftp://alice:hunter2@host.example/b.pkl?SECRET3",
        "/home/alice/one/c.pkl",
        "C:\\Users\\alice\\two\\c.pkl",
    ]
    for start in starts:
        options = {"resume_pkl": start}
        if stored_by == "0.2.0":
            options["settings"] = {"resume": start, "backbone": f"resnet18={start[-5:]}/home/alice/w"}
        write_run(tmp_path, "faces-resumecustom", 0, [3, 2], options=options)
    rows, output = compare(tmp_path)
    assert len({row["setting"] for row in rows}) == len(starts)
    assert "=https://host.example/a.pkl" in rows[0]["differences"]
    text = shared_text(tmp_path)
    for secret in ("alice", "hunter2", "SECRET", "token", "#query", str(tmp_path)):
        assert secret not in text + output.partition("Wrote")[0]


def test_a_run_of_0_2_0_and_a_new_one_with_its_flags_are_one_setting(tmp_path):
    earlier = json.loads((REPO / "tests/formats/run-1/training_options.json").read_text())["settings"]
    start = "https://host.example/a.pkl"
    new = dict(Settings()) | earlier | {"resume": start, "metrics": None, "data": "/scratch/2", "skip_unreadable": True}
    earlier |= {"resume": start.replace("//", "//alice:hunter2@")}
    for seed, settings in enumerate((earlier, new, new | {"folder_numbers_are_labels": True})):
        write_run(tmp_path, "plain", seed, [3, 2], options={"settings": settings})
    assert [row["seeds"] for row in compare(tmp_path)[0]] == ["3"]


def test_moved_data_is_one_setting_and_another_parent_is_not(pictures, tmp_path, resnet_flag):
    flags, runs = ["--metrics=fd_resnet18", "--metric-samples=10", resnet_flag, "--kimg=0.016"], tmp_path / "runs"
    moved = shutil.copytree(pictures, tmp_path / "scratch" / pictures.name)
    parents = [train(data, runs, *flags, f"--seed={seed}") for seed, data in enumerate((pictures, moved))]
    assert [row["seeds"] for row in compare(runs)[0]] == ["2"]
    for parent in parents:
        succeed("train", f"--fork={parent}", "--kimg=0.032", f"--outdir={tmp_path}/forks")
    rows, _ = compare(tmp_path / "forks")
    assert [(row["seeds"], row["kimg"]) for row in rows] == [("1", "0.032")] * 2
    assert str(tmp_path) not in shared_text(tmp_path / "forks")
