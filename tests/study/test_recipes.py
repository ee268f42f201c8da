"""The papers' tables as sweeps."""

from dataclasses import replace

import pytest
from compared_runs import rows_of
from helpers import refusal, succeed, write_pictures

from stylegan2ada_bmc.config.resolve import resolve
from stylegan2ada_bmc.config.settings import Settings
from stylegan2ada_bmc.study.recipes import RECIPES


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
        ("bmc-cifar10", "--bmc-form=tethered", "--bmc-form is not the recipe's"),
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
    assert "limited form with a limit of 4" in succeed("sweep", "--recipe=bmc-cifar10", "-n")
    assert "paper form, rho1" in succeed("sweep", "--recipe=bmc-cifar10", "--bmc-form=paper", "-n")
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
