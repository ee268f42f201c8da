"""Presets, flags and run names, against the figures of NVIDIA's tool."""

from typing import get_args

import pytest
import torch

from stylegan2ada_bmc import controllers
from stylegan2ada_bmc.augment import PIPELINES
from stylegan2ada_bmc.config.controllers import BMC_LIMITS, BmcForm
from stylegan2ada_bmc.config.names import run_name
from stylegan2ada_bmc.config.presets import PRESETS
from stylegan2ada_bmc.config.resolve import resolve
from stylegan2ada_bmc.config.sections import Pipe
from stylegan2ada_bmc.config.settings import Settings
from stylegan2ada_bmc.config.shape import DatasetInfo, Size
from stylegan2ada_bmc.engine import control
from stylegan2ada_bmc.errors import InputError
from stylegan2ada_bmc.run.callbacks.grids import grid_shape
from stylegan2ada_bmc.run.directory import next_run_directory
from stylegan2ada_bmc.runtime.console import format_duration
from stylegan2ada_bmc.snapshots import NAMED_NETWORKS

FIELDS = "batch batch_gpu mbstd cbase glr dlr gamma ema_kimg ema_rampup mapping_layers kimg"


@pytest.mark.parametrize(
    ("flags", "resolution", "expected"),
    [
        ({"cfg": "stylegan2"}, 1024, (32, 4, 4, 32768, 0.002, 0.002, 10, 10, None, 8, 25000)),
        ({"cfg": "paper256"}, 256, (64, 8, 8, 16384, 0.0025, 0.0025, 1, 20, None, 8, 25000)),
        ({"cfg": "paper512"}, 512, (64, 8, 8, 32768, 0.0025, 0.0025, 0.5, 20, None, 8, 25000)),
        ({"cfg": "paper1024"}, 1024, (32, 4, 4, 32768, 0.002, 0.002, 2, 10, None, 8, 25000)),
        ({"cfg": "cifar"}, 32, (64, 32, 32, 32768, 0.0025, 0.0025, 0.01, 500, 0.05, 2, 100000)),
        ({"cfg": "cifar", "gpus": 4}, 32, (64, 16, 32, 32768, 0.0025, 0.0025, 0.01, 500, 0.05, 2, 100000)),
        ({}, 32, (32, 32, 4, 16384, 0.0025, 0.0025, 0.0064, 10, 0.05, 2, 25000)),
        ({"gpus": 8}, 256, (64, 8, 4, 16384, 0.0025, 0.0025, 0.2048, 20, 0.05, 2, 25000)),
        ({"gpus": 2}, 1024, (8, 4, 4, 32768, 0.002, 0.002, 26.2144, 2.5, 0.05, 2, 25000)),
        ({"gpus": 2, "batch": 48}, 1024, (48, 24, 4, 32768, 0.002, 0.002, 26.2144, 2.5, 0.05, 2, 25000)),
        ({"resume": "x"}, 512, (8, 8, 4, 32768, 0.0025, 0.0025, 6.5536, 2.5, None, 2, 25000)),
    ],
)
def test_presets(flags, resolution, expected):
    settings = resolve(Settings(**{"data": "x", **flags}), resolution)
    assert tuple(getattr(settings, name) for name in FIELDS.split()) == pytest.approx(expected)
    assert settings.ada_kimg == (100 if "resume" in flags else 500)


@pytest.mark.parametrize(
    ("flags", "name"),
    [
        ({"data": "/d/faces.zip", "gpus": 2}, "faces-auto2"),
        ({"cfg": "cifar", "bmc_rho1": 0.1, "bmc_rho2": 0.01}, "cifar10-cifar-bmc0.1-0.01"),
        (
            {"cfg": "cifar", "bmc_rho1": 1, "bmc_form": "drift", "nf_lambda": 10, "nf_buffer": 5},
            "cifar10-cifar-bmc1-0-drift-nf10-buffer5",
        ),
        ({"cfg": "cifar", "bmc_rho1": 0.1, "bmc_form": "tethered"}, "cifar10-cifar-bmc0.1-0-tethered"),
        ({"cfg": "cifar", "bmc_rho1": 0.1, "bmc_form": "paper"}, "cifar10-cifar-bmc0.1-0-paper"),
        (
            {"cfg": "cifar", "bmc_rho1": 0.1, "bmc_form": "limited", "bmc_limit": 5},
            "cifar10-cifar-bmc0.1-0-limited-limit5",
        ),
        ({"data": "d", "resume": "ffhq256"}, "d-auto1-resumeffhq256"),
        ({"cfg": "cifar", "bmc_rho1": 0, "bmc_form": "drift", "nf_lambda": 0, "nf_buffer": 5}, "cifar10-cifar"),
        (
            {"data": "d", "cond": True, "subset": 9, "mirror": True, "cfg": "paper256", "gamma": 2.0, "kimg": 1e6}
            | {"batch": 8, "aug": "fixed", "p": 0.25, "augpipe": "bg", "resume": "noresume", "freezed": 3},
            "d-cond-subset9-mirror-paper256-gamma2-kimg1000000-batch8-fixed-p0.25-bg-noresume-freezed3",
        ),
        ({"data": "d", "target": 0.7, "resume": __file__, "kimg": 0.5}, "d-auto1-kimg0.5-target0.7-resumecustom"),
    ],
)
def test_run_names(flags, name):
    assert run_name(resolve(Settings(**flags), 32), NAMED_NETWORKS) == name


@pytest.mark.parametrize(
    ("flags", "parent", "form", "limit"),
    [
        ({}, None, "gradual", 2),
        ({"loss": "wgan"}, None, "gradual", 2),
        ({"bmc_limit": 3}, None, "gradual", 3),
        ({}, {"bmc_rho1": 1, "bmc_form": "tethered"}, "tethered", 2),
        ({"bmc_form": "limited"}, None, "limited", 4),
        ({"bmc_form": "paper"}, None, "paper", None),
        ({}, {"bmc_rho1": 1, "bmc_form": "limited", "bmc_limit": 5}, "limited", 5),
        ({"bmc_form": "tethered"}, {"bmc_rho1": 1, "bmc_form": "limited"}, "tethered", 2),
        ({}, {"bmc_form": "state"}, "gradual", 2),
    ],
)
def test_each_form_of_bmc_has_one_meaning(flags, parent, form, limit):
    parent = parent and resolve(Settings(cfg="cifar", **parent))
    settings = resolve(Settings(cfg="cifar", bmc_rho1=0.1, **flags), parent=parent)
    assert (settings.bmc_form, settings.bmc_limit) == (form, limit)


@pytest.mark.parametrize("cfg", sorted(PRESETS.keys() - {"demo"}))
def test_the_gains_alone_pull_gradually_where_the_preset_has_r1_whatever_the_flags(cfg):
    asked = Settings(cfg=cfg, data="x", bmc_rho1=0.1)
    form = "gradual" if resolve(asked, 32).gamma else "tethered"
    assert {resolve(asked.override(gamma=gamma), 32).bmc_form for gamma in (0, 1)} == {form}


def test_a_run_takes_the_number_after_the_highest(tmp_path):
    for name in ("00002-a", "00010-b", "notes"):
        (tmp_path / name).mkdir()
    (tmp_path / "00050-file").touch()
    assert next_run_directory(tmp_path, "x").name == "00011-x"


def test_the_command_offers_what_the_package_has():
    assert get_args(BmcForm) == controllers.BMC_FORMS
    assert BMC_LIMITS == controllers.bmc.DEFAULT_LIMITS
    assert set(get_args(Pipe)) == set(PIPELINES)


@pytest.mark.parametrize(
    ("resolution", "batch", "gpus", "batches"),
    [(32, 64, 1, 100), (256, 64, 1, 100), (1024, 32, 1, 14), (1024, 32, 8, 100)],
)
def test_default_nf_buffers_stay_within_4_gib(monkeypatch, resolution, batch, gpus, batches):
    monkeypatch.setattr(control, "total_memory", lambda _: 16 * 2**30)
    info, flags = (
        DatasetInfo(1, resolution, resolution, 3, 0),
        {"data": "x", "nf_lambda": 1, "batch": batch, "gpus": gpus},
    )
    settings = control.with_buffer_size(resolve(Settings(**flags), resolution), info, torch.device("cuda"))
    assert settings.nf_buffer == batches
    assert control.buffer_bytes(settings, info, batches) <= 4 * 2**30
    with pytest.raises(InputError, match="--nf-buffer=100000 needs"):
        control.with_buffer_size(
            resolve(Settings(**flags | {"nf_buffer": 100000}), resolution), info, torch.device("cuda")
        )


@pytest.mark.parametrize(
    ("kimg", "resolution", "device", "millions", "shape"),
    [
        (25000, 32, "cuda", 20, (32, 32)),
        (25000, 256, "cuda", 20, (30, 16)),
        (25000, 1024, "cuda", 20, (7, 4)),
        (25000, 32, "cpu", 1, (16, 16)),
        (25000, 32, "cpu", 20, (6, 6)),
        (25000, 256, "cpu", 20, (4, 4)),
        (1, 32, "cpu", 1, (10, 10)),
        (0.064, 32, "cpu", 1, (4, 4)),
    ],
)
def test_grids_are_upstreams_unless_that_would_be_slow(kimg, resolution, device, millions, shape):
    settings = resolve(Settings(**{"data": "x", "kimg": kimg}), resolution)
    assert grid_shape(settings, Size.of(resolution), torch.device(device), millions * 10**6) == shape


def test_durations():
    assert [format_duration(value) for value in (5.2, 65, 3725, 93900)] == ["5s", "1m 05s", "1h 02m 05s", "1d 02h 05m"]
