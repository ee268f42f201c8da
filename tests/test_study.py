"""compare, sweep and the recipes."""

import csv
import json
import os
import shutil
import signal
import subprocess

import numpy as np
import pytest
import scipy.stats
from helpers import TINY, refusal, succeed, write_pictures
from jobs import Job
from PIL import Image

from stylegan2ada_bmc.study.recipes import RECIPES


def write_run(folder, name, seed, scores, metric="fid50k_full", data="faces.zip", options=None, **record):
    """A run directory in NVIDIA's layout, with a score every 100 kimg."""
    run = folder / f"{len(list(folder.glob('0*'))):05d}-{name}"
    run.mkdir()
    data = {"path": f"/data/{data}", "resolution": 32}
    (run / "training_options.json").write_text(
        json.dumps({"random_seed": seed, "run_dir": str(run), "training_set_kwargs": data, **(options or {})})
    )
    for step, score in enumerate(scores):
        means = {
            "Progress/kimg": 100 * step,
            "Timing/total_hours": step / 2,
            "Progress/shifting_difference": 0.1 / (step + 1),
        }
        lines = {
            "stats.jsonl": {key: {"num": 1, "mean": mean, "std": 0} for key, mean in means.items()},
            f"metric-{metric}.jsonl": {
                "results": {metric: score},
                "snapshot_pkl": f"network-snapshot-{100 * step:06d}.pkl",
                **record,
            },
        }
        for file, line in lines.items():
            with (run / file).open("a") as log:
                log.write(json.dumps(line) + "\n")
        Image.new("RGB", (64, 64), (seed, step, 0)).save(run / f"fakes{100 * step:06d}.png")
    return run


def rows_of(folder):
    with (folder / "comparison.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def compare(folder, *flags):
    output = succeed("compare", folder, f"--outdir={folder}", *flags)
    return rows_of(folder), output


FINAL = {"noisy": [9.0, 13.0, 11.0], "plain": [10.0, 12.0, 14.0], "steady": [8.1, 9.9, 12.0]}


@pytest.fixture
def three_settings(tmp_path):
    for name, finals in FINAL.items():
        for seed, final in enumerate(finals):
            options = {"loss_kwargs": {"nf_lambda": len(name) * (name != "plain")}}
            write_run(tmp_path, name, seed, [300, 20, 7 if name == "steady" else 15, final], options=options)
    return tmp_path


def test_the_numbers_and_the_verdicts(three_settings):
    (plain, noisy, steady), output = compare(three_settings)
    assert [row["setting"] for row in (plain, noisy, steady)] == ["plain", "noisy", "steady"]
    assert [row["verdict"] for row in (plain, noisy, steady)] == [
        "baseline",
        "within noise",
        "better than the baseline",
    ]
    assert "within noise" in output
    interval = scipy.stats.ttest_rel(FINAL["steady"], FINAL["plain"]).confidence_interval()
    expected = {"mean": 10, "sd": np.std(FINAL["steady"], ddof=1), "difference": -2, "oscillation": 3, "hours": 1.5}
    expected |= {
        "difference_low": interval.low,
        "difference_high": interval.high,
        "shifting_difference": (0.1 / 3 + 0.1 / 4) / 2,
    }
    expected |= {"target": 12, "kimg_to_target": 200, "reached_target": 3}
    assert {key: float(steady[key]) for key in expected} == pytest.approx(expected)
    assert float(compare(three_settings, "--best")[0][2]["mean"]) == 7
    assert (
        compare(three_settings, f"--baseline={next(three_settings.glob('*steady'))}")[0][2]["verdict"]
        == "worse than the baseline"
    )


def test_a_higher_inception_score_is_better_and_one_seed_proves_nothing(tmp_path):
    for seed in range(2):
        write_run(tmp_path, "plain", seed, [1, 5 + seed], "is50k_mean")
        write_run(tmp_path, "better", seed, [1, 8.01 + seed * 1.01], "is50k_mean", options={"gamma": 1})
    write_run(tmp_path, "once", 0, [1, 50], "is50k_mean", options={"gamma": 2})
    assert [row["verdict"].split(":")[0] for row in compare(tmp_path)[0]] == [
        "baseline",
        "better than the baseline",
        "cannot tell from noise",
    ]


def test_runs_are_cut_to_the_shortest_and_diverged_ones_are_counted(three_settings):
    write_run(three_settings, "plain", 3, [300, 22], options={"loss_kwargs": {"nf_lambda": 0}})
    (write_run(three_settings, "plain", 4, [999], options={"loss_kwargs": {"nf_lambda": 0}}) / "diverged.txt").touch()
    (plain, *_), output = compare(three_settings)
    assert [float(plain[key]) for key in ("kimg", "mean", "seeds", "diverged")] == [100, 20.5, 5, 1]
    assert "differ in length" in output


@pytest.mark.parametrize(
    ("difference", "cause"),
    [
        ({"metric": "kid50k_full"}, "no metric in common"),
        ({"data": "cats.zip"}, "different data"),
        ({"data_sha256": "b"}, "different data"),
        ({"num_samples": 1000}, "different sample counts"),
        ({"options": {}}, "same settings and seed"),
    ],
)
def test_unlike_runs_are_not_ranked(tmp_path, difference, cause):
    write_run(tmp_path, "one", 0, [3, 2], data_sha256="a")
    write_run(tmp_path, "two", 0, [3, 2], **{"options": {"gamma": 1}} | difference)
    assert cause in refusal("compare", tmp_path, f"--outdir={tmp_path}/report")
    assert not (tmp_path / "report").exists()


AWKWARD = '=1+2,"$x^$ <img src=x onerror=document.title=1> &amp; é'


@pytest.fixture
def awkward(tmp_path):
    write_run(tmp_path, "plain", 0, [3, 2])
    write_run(tmp_path, AWKWARD, 0, [3, 1], options={"gamma": 1})
    return compare(tmp_path)[0], tmp_path / "comparison.html"


def test_a_name_stays_text_in_the_csv_and_the_page_stands_alone(awkward):
    rows, page = awkward
    assert (rows[1]["setting"], rows[1]["difference"]) == ("'" + AWKWARD, "-1.0")
    assert page.read_text().count("<img") == page.read_text().count('src="data:image/png') == 5


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not installed")
def test_a_name_stays_text_in_a_real_browser(awkward, tmp_path):
    quiet = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    quiet += " --disable-component-update --disable-sync"
    flags = [*quiet.split(), f"--user-data-dir={tmp_path}/profile", *["--no-sandbox"] * (os.geteuid() == 0)]
    dom = subprocess.run(
        ["chromium", *flags, "--dump-dom", awkward[1].as_uri()], capture_output=True, text=True, timeout=120
    ).stdout
    assert "<title>Comparison by fid50k_full</title>" in dom
    assert '</span>=1+2,"$x^$ &lt;img src=x onerror=document.title=1&gt; &amp;amp; é</td>' in dom


def test_an_interrupted_sweep_carries_on_and_ends_in_a_report(pictures, tmp_path, resnet_flag):
    flags = [flag for flag in TINY if "metrics" not in flag] + ["--kimg=0.032", "--metric-samples=10", resnet_flag]
    line = "sweep", f"--data={pictures}", f"--outdir={tmp_path}/sweep", *flags, "--nf-lambda=0,1", "--seeds=0-1"
    job = Job(tmp_path / "output", *line)
    job.wait_until(lambda: job.output.count("\ntick 0 ") == 2).signal_group(signal.SIGINT)
    assert job.status() == 0, job.output
    assert "The sweep has stopped" in job.output
    finished = {path: path.stat().st_mtime_ns for path in tmp_path.glob("sweep/00000-*/network-*")}
    succeed(*line)
    assert len(finished) == 2
    assert {path: path.stat().st_mtime_ns for path in finished} == finished
    assert len(list(tmp_path.glob("sweep/0*"))) == 4
    assert [(row["setting"].endswith("-nf1"), row["seeds"], row["pairs"]) for row in rows_of(tmp_path / "sweep")] == [
        (False, "2", "0"),
        (True, "2", "2"),
    ]


def test_a_sweeps_grid_is_every_distinct_combination_and_a_baseline():
    output = succeed(
        "sweep", "--cfg=demo", "--bmc-rho1=0,0.1,1", "--bmc-rho2=0", "--bmc-form=state,drift", "--seeds=0-3", "-n"
    )
    assert "5 settings x 4 seeds" in output
    assert "Controllers:   NF" in succeed("sweep", "--cfg=demo", "--nf-lambda=1", "-n")
    assert "needs a controller" in refusal("sweep", "--data=smileys")
    assert "--bmc-rho1" in refusal("sweep", "--data=smileys", "--bmc-rho1=0.1,-1")


@pytest.mark.parametrize("name", RECIPES)
def test_each_recipe_passes_a_dry_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    recipe = RECIPES[name]
    if recipe.preparation:
        assert refusal("sweep", f"--recipe={name}", "-n").endswith(f"python dataset_tool.py {recipe.preparation}")
        source = write_pictures(tmp_path / "source", count=4, size=recipe.resolution)
        succeed("dataset_tool", *recipe.preparation.split(), f"--source={source}", "--workers=1")
    output = succeed("sweep", f"--recipe={name}", "-n")
    assert f"{len(recipe.variants)} settings x 3 seeds" in output
    assert f"{recipe.resolution}x{recipe.resolution}, RGB" in output
    assert not (tmp_path / "sweeps").exists()


def test_a_recipe_takes_another_form_but_not_other_gains():
    assert "paper form with no limit" in succeed("sweep", "--recipe=bmc-cifar10", "--bmc-form=paper", "-n")
    assert "--bmc-rho1 cannot go" in refusal("sweep", "--recipe=bmc-cifar10", "--bmc-rho1=1", "-n")


def test_a_recipes_report_has_the_papers_figures_and_says_when_it_departs(pictures, tmp_path, resnet_flag):
    flags = (
        "--cmax=4",
        "--batch=4",
        "--kimg=0.004",
        "--metrics=fd_resnet18",
        "--metric-samples=10",
        resnet_flag,
        "--workers=0",
    )
    output = succeed(
        "sweep", "--recipe=nf-sngan-hinge", f"--data={pictures}", f"--outdir={tmp_path}", "--seeds=0", *flags
    )
    assert [row["published"] for row in rows_of(tmp_path)] == ["8.22", "8.45"]
    assert "the best up to" in output
    assert "NOT like for like" in output
