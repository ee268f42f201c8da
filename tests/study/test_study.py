"""compare, sweep and the recipes."""

import json
import os
import shutil
import signal
import subprocess
from dataclasses import replace

import numpy as np
import pytest
import scipy.stats
from compared_runs import compare, rows_of, write_run
from helpers import TINY, refusal, succeed, write_pictures
from jobs import Job

from stylegan2ada_bmc.config.resolve import resolve
from stylegan2ada_bmc.config.settings import Settings
from stylegan2ada_bmc.study.recipes import RECIPES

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
    assert [row["setting"] for row in (plain, noisy, steady)] == ["no controller", "nf-lambda=5", "nf-lambda=6"]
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


def test_diverged_runs_are_counted(three_settings):
    (write_run(three_settings, "plain", 4, [999], options={"loss_kwargs": {"nf_lambda": 0}}) / "diverged.txt").touch()
    (plain, *_), output = compare(three_settings)
    assert [float(plain[key]) for key in ("kimg", "mean", "seeds", "diverged")] == [300, 12, 4, 1]
    assert "flatters" in output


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


@pytest.mark.parametrize(("metric", "resolution"), [("pr50k3", 512), ("ppl2_wend", 512), ("ppl_wend", 256)])
def test_our_scores_on_vgg16_compare_under_either_name_but_never_with_nvidias(tmp_path, metric, resolution):
    ours = {"resolution": resolution, "weights_sha256": "w"}
    write_run(tmp_path, "before", 0, [3, 2], metric, **ours)
    write_run(tmp_path, "after", 0, [3, 1], f"{metric}_torchvision", options={"gamma": 1}, **ours)
    for flags in ([], [f"--metric={metric}"], [f"--metric={metric}_torchvision"]):
        rows, _ = compare(tmp_path, *flags)
        assert [(row["metric"], row["mean"]) for row in rows] == [(f"{metric}_torchvision", m) for m in ("2.0", "1.0")]
    write_run(tmp_path, "nvidia", 0, [3, 2], metric, options={"gamma": 2}, resolution=resolution)
    assert "no metric in common" in refusal("compare", tmp_path)
    assert f"no {metric} in common" in refusal("compare", tmp_path, f"--metric={metric}")


def test_path_lengths_on_the_former_larger_crop_compare_only_with_each_other(tmp_path):
    ours = {"resolution": 512, "weights_sha256": "w"}
    for seed in range(2):
        write_run(tmp_path, "before", seed, [3, 2], "ppl_wend", **ours)
    assert compare(tmp_path, "--metric=ppl_wend")[0][0]["metric"] == "ppl_wend_256px_torchvision"
    write_run(tmp_path, "after", 2, [3, 1], "ppl_wend_torchvision", **ours)
    assert "no metric in common" in refusal("compare", tmp_path)


def test_a_run_from_before_a_setting_existed_is_a_seed_like_the_others(tmp_path):
    today = dict(Settings())
    earlier = {name: value for name, value in today.items() if name not in ("g_batch", "lr_decay_kimg")}
    for seed, settings in enumerate((earlier, today)):
        write_run(tmp_path, "plain", seed, [3, 2], options={"settings": settings})
    assert [row["seeds"] for row in compare(tmp_path)[0]] == ["2"]


AWKWARD = '=1+2,"$x^$ <img src=x onerror=document.title=1> &amp; é'


@pytest.fixture
def awkward(tmp_path):
    write_run(tmp_path, "plain", 0, [3, 2])
    write_run(tmp_path, AWKWARD, 0, [3, 1], options={"loss": "<b>&amp;"})
    return compare(tmp_path)[0], tmp_path / "comparison.html"


def test_a_name_stays_text_in_the_csv_and_the_page_stands_alone(awkward):
    rows, page = awkward
    assert (rows[1]["setting"], rows[1]["difference"]) == ("loss=<b>&amp;", "-1.0")
    assert "<b>" not in page.read_text()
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
    assert '<dd>00001-=1+2,"$x^$ &lt;img src=x onerror=document.title=1&gt; &amp;amp; é</dd>' in dom
    assert "</span>loss=&lt;b&gt;&amp;amp;</td>" in dom


def test_an_interrupted_sweep_carries_on_and_ends_in_a_report(pictures, tmp_path, resnet_flag):
    flags = [flag for flag in TINY if "metrics" not in flag] + ["--kimg=0.032", "--metric-samples=10", resnet_flag]
    line = "sweep", f"--data={pictures}", f"--outdir={tmp_path}/sweep", *flags, "--nf-lambda=0,1", "--seeds=0-1"
    job = Job(tmp_path / "output", *line)
    job.wait_until(lambda: job.output.count("\ntick 0 ") == 2).signal_group(signal.SIGINT)
    assert job.status() == 128 + signal.SIGINT, job.output
    assert "The sweep has stopped" in job.output
    finished = {path: path.stat().st_mtime_ns for path in tmp_path.glob("sweep/00000-*/network-*")}
    succeed(*line, f"--data={shutil.copytree(pictures, tmp_path / 'scratch')}")
    assert len(finished) == 2
    assert {path: path.stat().st_mtime_ns for path in finished} == finished
    assert len(list(tmp_path.glob("sweep/0*"))) == 4
    assert [(row["setting"], row["seeds"], row["pairs"]) for row in rows_of(tmp_path / "sweep")] == [
        ("no controller", "2", "0"),
        ("nf-lambda=1", "2", "2"),
    ]


def test_a_sweep_of_forks_tries_its_own_controllers_and_not_the_parents(finished_run, tmp_path, resnet_flag):
    flags = "--kimg=0.056", "--metrics=fd_resnet18", "--metric-samples=10", resnet_flag, "--device=cpu", "--seeds=0"
    succeed("sweep", f"--fork={finished_run}", "--bmc-rho1=1", "--bmc-rho2=0", f"--outdir={tmp_path}", *flags)
    runs = [json.loads(path.read_text())["settings"] for path in sorted(tmp_path.glob("0*/training_options.json"))]
    assert [(run["bmc_rho1"], run["nf_lambda"]) for run in runs] == [(0, 0), (1, 0)]
    assert [(row["kimg"], row["pairs"]) for row in rows_of(tmp_path)] == [("0.056", "0"), ("0.056", "1")]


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
    preparation, side = recipe.pictures.preparation, recipe.pictures.resolution
    if preparation:
        assert refusal("sweep", f"--recipe={name}", "-n").endswith(f"python dataset_tool.py {preparation}")
        source = write_pictures(tmp_path / "source", count=4, size=side)
        succeed("dataset_tool", *preparation.split(), f"--source={source}", "--workers=1")
    output = succeed("sweep", f"--recipe={name}", "-n")
    assert f"{len(recipe.variants)} settings x 3 seeds" in output
    assert f"{side}x{side}, RGB" in output
    if preparation:
        assert f"it trains on 4 RGB pictures of {side} pixels, and the recipe on {recipe.pictures.count:,}" in output
    else:
        assert "like for like" not in output
    assert not (tmp_path / "sweeps").exists()


def settings_of(name, **given):
    recipe = RECIPES[name]
    return resolve(Settings(**recipe.overridden(given)), recipe.pictures.resolution)


ADA = {"aug": "ada", "optimizer": "adam", "cond": False}
LSUN = ADA | {"batch": 64, "glr": 0.0025, "dlr": 0.0025, "gamma": 1, "mirror": False}
REG_GAN = {"batch": 64, "optimizer": "rmsprop", "glr": 1e-4, "dlr": 1e-4, "d_steps": 1, "gamma": 0, "mirror": True}
MIYATO = {"batch": 64, "g_batch": 128, "d_steps": 5, "d_first": False, "glr": 2e-4, "dlr": 2e-4, "betas": (0, 0.9)}
MIYATO |= {"eps": 1e-8, "mirror": False, "dequantise": True, "ema_kimg": 0, "cond": False}
# From the papers' appendices, NVIDIA's README, and the configurations of GAN_PID and sngan_projection.
SOURCES = {
    "bmc-cifar10": ADA | {"batch": 64, "glr": 0.0025, "dlr": 0.0025, "gamma": 0.01, "mirror": False},
    "bmc-lsun-bedroom": LSUN,
    "bmc-lsun-cat": LSUN,
    "bmc-ffhq1024": ADA | {"cfg": "stylegan2", "batch": 32, "gamma": 10, "mirror": True},
    "bmc-imagenet32": ADA | {"kimg": 6000},
    "bmc-projected": {"family": "projected", "batch": 64, "glr": 0.002, "dlr": 0.002, "kimg": 1000},
    "nf-cifar10-wgan": REG_GAN | {"loss": "wgan", "lr_drop_kimg": None},
    "nf-cifar10-sgan": REG_GAN | {"loss": "logistic", "lr_drop_kimg": None},
    "nf-celeba-wgan": REG_GAN | {"loss": "wgan", "lr_drop_kimg": 150 * 64},
    "nf-celeba-sgan": REG_GAN | {"loss": "logistic", "lr_drop_kimg": 150 * 64},
    "nf-sngan-hinge": MIYATO | {"loss": "hinge"},
    "nf-sngan-wgan": MIYATO | {"loss": "wgan"},
}


@pytest.mark.parametrize("name", RECIPES)
def test_each_recipe_has_its_sources_settings(name):
    settings = settings_of(name)
    assert {field: getattr(settings, field) for field in SOURCES[name]} == SOURCES[name]


@pytest.mark.parametrize(("name", "folder"), [("bedroom", "bedroom_train_lmdb"), ("cat", "cat_lmdb")])
def test_lsun_is_cut_to_nvidias_200000_pictures(name, folder):
    pictures = RECIPES[f"bmc-lsun-{name}"].pictures
    assert {f"--source={folder}", "--max-images=200000"} <= set(pictures.preparation.split())
    assert pictures.count == 200_000


def test_sngans_rate_falls_to_zero_over_50000_steps_of_g_or_over_the_users_length():
    settings = settings_of("nf-sngan-hinge")
    assert settings.total_images == 50_000 * settings.d_steps * settings.batch
    for one in (settings, settings_of("nf-sngan-hinge", kimg=10), settings_of("nf-sngan-wgan", kimg=99_000)):
        assert [one.rate_factor(share * one.total_images) for share in (0, 0.25, 1)] == [1, 0.75, 0]
    assert settings_of("nf-sngan-hinge", batch=48).g_batch == 96
    chosen = settings_of("nf-sngan-hinge", kimg=10, lr_decay_kimg=20, g_batch=64)
    assert (chosen.lr_decay_kimg, chosen.g_batch) == (20, 64)


@pytest.mark.parametrize(
    ("name", "flags", "departure"),
    [
        ("bmc-cifar10", "--kimg=41600 --gpus=2 --bmc-form=paper --metrics=is50k,fid50k_full --keep=2", None),
        ("nf-cifar10-sgan", "--gpus=4 --metric-samples=50000", None),
        ("bmc-cifar10", "--kimg=100", "--kimg is not the recipe's"),
        ("bmc-cifar10", "--start-from=ffhq256", "--resume is not the recipe's"),
        ("bmc-cifar10", "--gpus=8", "its batch statistics are over 8 pictures, and the recipe's over 32"),
        ("nf-sngan-wgan", "--batch-gpu=16", "its batch statistics are over 16 pictures, and the recipe's over 64"),
        ("bmc-cifar10", "--data=mnist", "it trains on 60,000 grey pictures of 32 pixels"),
        ("bmc-cifar10", "--metric-samples=5000", "it does not measure fid50k_full"),
        ("nf-sngan-hinge", "--metrics=fid50k_full", "it does not measure is50k"),
    ],
)
def test_a_recipe_says_before_it_trains_how_it_departs_from_its_paper(name, flags, departure):
    output = succeed("sweep", f"--recipe={name}", *flags.split(), "--device=cpu", "-n")
    if departure:
        assert f"NOT like for like with the paper: {departure}" in output
    else:
        assert "like for like" not in output


def test_pictures_of_the_papers_number_and_size_are_not_vouched_for(tmp_path, monkeypatch):
    recipe = RECIPES["bmc-cifar10"]
    monkeypatch.setitem(RECIPES, "bmc-cifar10", replace(recipe, pictures=replace(recipe.pictures, count=4)))
    output = succeed("sweep", "--recipe=bmc-cifar10", f"--data={write_pictures(tmp_path, count=4, size=32)}", "-n")
    assert "Whether they are the same ones cannot be checked" in output
    assert "NOT like for like" not in output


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
    assert "NOT like for like with the paper: it trains on 24 RGB" in (tmp_path / "comparison.html").read_text()
