"""The other model families, the objectives and the penalties, on the one engine."""

from typing import get_args

import numpy as np
import pytest
import safetensors.torch
import torch
from golden import REPO, assert_near
from helpers import last_snapshot, refusal, succeed, ticks, write_pictures
from PIL import Image

from stylegan2ada_bmc import loss
from stylegan2ada_bmc.augment import diffaugment
from stylegan2ada_bmc.config.presets import FAMILIES
from stylegan2ada_bmc.config.resolve import resolve
from stylegan2ada_bmc.config.sections import Loss
from stylegan2ada_bmc.config.settings import Settings
from stylegan2ada_bmc.config.shape import DatasetInfo
from stylegan2ada_bmc.engine.phases import Pass
from stylegan2ada_bmc.models import build_network
from stylegan2ada_bmc.models.backbone import find_backbone
from stylegan2ada_bmc.run import networks
from stylegan2ada_bmc.run.assembly import new_engine
from stylegan2ada_bmc.run.origin import plan_run
from stylegan2ada_bmc.runtime.processes import Processes
from stylegan2ada_bmc.snapshots import load_snapshot

OTHERS = ["projected", "projected-fastgan", "dcgan", "resnet", "sngan"]
CPU = torch.device("cpu")


def configs(cfg, resolution):
    return networks.configure(
        resolve(Settings(**{"cfg": cfg, "data": "x"}), resolution), DatasetInfo(1, resolution, resolution, 3, 0), CPU
    )


@pytest.mark.parametrize(
    ("cfg", "resolution", "G", "D"),
    [
        ("projected-fastgan", 256, 105_684_175, 10_331_328),
        ("projected-fastgan-lite", 256, 79_354_307, 10_331_328),
        ("projected", 256, None, 696_512),
        ("resnet", 32, 2_744_931, 647_777),
        ("resnet", 64, 3_925_091, 1_827_937),
    ],
)
def test_parameter_counts_are_the_published_ones(cfg, resolution, G, D):
    found = [networks.count_parameters(config) for config in configs(cfg, resolution)]
    assert found == [G or found[0], D]


@pytest.mark.parametrize(("resolution", "logits"), [(32, 64), (256, 100)])
def test_the_projected_discriminators_patches(resolution, logits):
    import timm

    with torch.device("meta"):
        D = build_network(configs("projected-fastgan", resolution).D)
        D.attach(timm.create_model("tf_efficientnet_lite0", features_only=True, out_indices=[1, 2, 3, 4]))
        assert D(torch.empty(2, 3, resolution, resolution)).shape == (2, logits)


def test_the_backbone_has_its_pretrained_weights_however_it_is_named(pretrained, tmp_path):
    path = pretrained("efficientnet_b0.ra_in1k")
    (tmp_path / "some file").symlink_to(path)
    expected = safetensors.torch.load_file(path)["blocks.6.0.conv_pwl.weight"]
    for text in (str(path), f"{tmp_path}/some file", f"efficientnet_b0={tmp_path}/some file"):
        backbone = find_backbone(text)
        assert (backbone.architecture, backbone.feature_channels()) == ("efficientnet_b0", (24, 40, 112, 320))
    assert torch.equal(backbone.load().state_dict()["blocks.6.0.conv_pwl.weight"], expected)
    assert find_backbone("efficientnet_b0.ra_in1k").weights.url.endswith(
        "timm/efficientnet_b0.ra_in1k/resolve/main/model.safetensors"
    )


@pytest.fixture(scope="module")
def grey32(tmp_path_factory):
    return write_pictures(tmp_path_factory.mktemp("grey") / "grey", size=32, mode="L")


@pytest.mark.parametrize("cfg", OTHERS)
def test_each_family_trains_on_grey_labelled_images_under_every_controller(cfg, grey32, tmp_path, family_flags):
    controllers = "--bmc-rho1=0.1 --bmc-rho2=0.01 --bmc-form=state --nf-lambda=1 --pd-gain=1 --negative-momentum=0.1"
    flags = f"--kimg=0.008 --cond=1 --loss=relativistic --gamma=1 --r2-gamma=1 --gp-lambda=1 {controllers}"
    succeed("train", f"--data={grey32}", f"--outdir={tmp_path}/runs", *family_flags(cfg), *flags.split())
    (run,) = (tmp_path / "runs").iterdir()
    logged = ticks(run)[-1]
    assert all(np.isfinite(logged[name]["mean"]) for name in logged if name != "timestamp")
    assert {"Loss/r2_penalty", "Loss/gp_penalty", "Loss/D/pd", "BMC/factor", "Momentum/correction"} <= logged.keys()
    assert not any("conv_stem" in name for name in load_snapshot(last_snapshot(run)).networks["D"].tensors)
    for label in (0, 1):
        succeed(
            "generate",
            f"--network={last_snapshot(run)}",
            f"--outdir={tmp_path}/{label}",
            "--seeds=0",
            f"--class={label}",
        )
    assert Image.open(tmp_path / "0/seed0000.png").mode == "L"
    G = load_snapshot(last_snapshot(run)).networks["G_ema"].build()
    assert not torch.equal(*G(torch.ones(2, G.z_dim), torch.eye(3)[:2], noise_mode="const"))


@pytest.mark.parametrize("cfg", ["cifar", *OTHERS])
def test_scaling_the_output_layer_scales_the_logits(cfg, pretrained):
    flags = {"cfg": cfg, "data": "x", "cmax": 8, "bmc_rho1": 0.1, "bmc_form": "drift"}
    if cfg.startswith("projected"):
        flags |= {"backbone": str(pretrained("efficientnet_b0.ra_in1k")), "backbone_size": 128}
    settings = resolve(Settings(**flags), 32)
    _, D, _ = networks.create(settings, networks.configure(settings, DatasetInfo(1, 32, 32, 3, 2), CPU), CPU, None)
    inputs = torch.randn(2, 3, 32, 32), torch.eye(2)
    before = D.eval()(*inputs)
    for parameter in D.output_layer.parameters():
        parameter.mul_(0.5)
    assert_near(D(*inputs), before / 2, 1e-5)


def test_the_engine_never_asks_which_family():
    for name in ("engine/engine", "engine/phases", "engine/optimizer", "run/loop"):
        source = (REPO / f"stylegan2ada_bmc/{name}.py").read_text().replace("stylegan2ada", "")
        assert [word for word in ("family", ".cfg", "isinstance", "backbone", *FAMILIES) if word in source] == []


def test_objectives_by_hand():
    real, fake, log = torch.tensor(2.0), torch.tensor(0.5), np.log

    def sigmoid(t):
        return 1 / (1 + np.exp(-t))

    expected = {
        "logistic": (-log(sigmoid(2)) - log(1 - sigmoid(0.5)), -log(sigmoid(0.5))),
        "minimax": (-log(sigmoid(2)) - log(1 - sigmoid(0.5)), log(1 - sigmoid(0.5))),
        "wgan": (-1.5, -0.5),
        "hinge": (1.5, -0.5),
        "lsgan": (1.625, 0.125),
        "relativistic": (-log(sigmoid(1.5)), -log(sigmoid(-1.5))),
    }
    assert tuple(loss.OBJECTIVES) == get_args(Loss)
    for name, game in loss.OBJECTIVES.items():
        assert (game.discriminator(real, fake), game.generator(real, fake)) == pytest.approx(expected[name]), name
        assert game.shift_invariant == bool(game.discriminator(real + 3, fake + 3) == game.discriminator(real, fake))


def make(pictures, **flags):
    plan = plan_run(Settings(**{"data": str(pictures), "cmax": 4, "batch": 4, "device": "cpu", "metrics": ()} | flags))
    return new_engine(plan, Processes(CPU))


@pytest.mark.parametrize(("cfg", "phase", "interval"), [("resnet", "Dmain", 1), ("cifar", "Dreg", 16)])
def test_penalties_on_a_quadratic_discriminator(pictures, cfg, phase, interval):
    """D(x) = ½·k·‖x‖² has the gradient k·x, here on constant images."""
    objectives = make(pictures, cfg=cfg, aug="noaug", loss="wgan", gamma=3, r2_gamma=5, gp_lambda=7).objectives
    k, count = torch.tensor(0.1, requires_grad=True), 3 * 16 * 16
    objectives.D = lambda x, c: k * x.square().sum((1, 2, 3))[:, None] / 2
    objectives.generate = lambda labels, joined: (torch.full((4, 3, 16, 16), -1.0), None)
    shares = torch.rand(4, generator=torch.Generator().set_state(objectives.streams.latents.get_state())).numpy()
    total, _ = {one.name: one for one in objectives.phases()}[phase].objective(
        Pass(torch.full((4, 3, 16, 16), 2.0), torch.empty(4, 0))
    )
    between = np.abs(2 - 3 * shares) * count**0.5
    value = 0.01 * count * (1.5 * 4 + 2.5 * 1) + 7 * np.mean((0.1 * between - 1) ** 2)
    slope = 0.2 * count * (1.5 * 4 + 2.5 * 1) + 14 * np.mean((0.1 * between - 1) * between)
    game = -1.5 * count * (interval == 1)
    assert total.item() == pytest.approx(interval * value + 0.1 * game, rel=1e-4)
    assert torch.autograd.grad(total, k)[0].item() == pytest.approx(interval * slope + game, rel=1e-4)


@pytest.mark.parametrize(
    ("cfg", "rule", "rate", "G_steps"),
    [("sngan", "Adam", 2e-4, 2), ("dcgan", "Adam", 2e-4, 10), ("resnet", "RMSprop", 1e-4, 10)],
)
def test_optimisers_and_d_steps(pictures, cfg, rule, rate, G_steps):
    engine = make(pictures, cfg=cfg, lr_drop_kimg=0.02)
    for _ in range(10):
        engine.iterate(torch.zeros(4, 3, 16, 16), torch.empty(4, 0))
    for name, steps in (("G", G_steps), ("D", 10)):
        found = engine.optimizers[name].rule
        assert (type(found).__name__, found.defaults["lr"], next(iter(found.state.values()))["step"]) == (
            rule,
            rate,
            steps,
        )
        assert found.param_groups[0]["lr"] == pytest.approx(rate / 10)
        assert found.defaults.get("betas", (0.5, 0.999)) == (0.5, 0.999)


def test_the_form_of_bmc_is_printed(pictures):
    line = "train", f"--data={pictures}", "--cfg=resnet", "--loss=wgan", "--bmc-rho1=0.1", "--metrics=none", "-n"
    assert "BMC in the tethered form with a limit of 2," in succeed(*line)
    assert "BMC in the paper form," in succeed(*line, "--bmc-form=paper")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--cfg=dcgan --cbase=64", "--cbase has no meaning"),
        ("--backbone=resnet18", "--backbone has no meaning"),
        ("--cfg=projected", "from 32 up, not 16"),
        ("--cfg=projected --resolution=32 --backbone=nothing", "neither a file nor"),
        ("--cfg=projected --resolution=32 --backbone=vit_tiny_patch16_224", "no feature maps"),
        ("--cfg=projected --resolution=32", "tf_efficientnet_lite0.in1k.safetensors"),
    ],
)
def test_what_a_family_cannot_do_is_refused(pictures, tmp_path, flags, cause):
    assert cause in refusal("train", f"--data={pictures}", f"--outdir={tmp_path}", "--metrics=none", *flags.split())


def test_diffaugment_against_plain_numpy():
    images = torch.randn(200, 3, 20, 20, generator=torch.Generator().manual_seed(0))
    drawn = diffaugment.draw(200, 20, 20, torch.Generator().manual_seed(1), CPU)
    ranges = {name: (values.min().item(), values.max().item()) for name, values in drawn.items()}
    expected = {
        "brightness": (-0.5, 0.5),
        "saturation": (0, 2),
        "contrast": (0.5, 1.5),
        "shift": (-2, 2),
        "centre": (0, 20),
    }
    np.testing.assert_allclose(list(ranges.values()), list(expected.values()), atol=0.05)
    for index, found in enumerate(diffaugment.apply(images, drawn)):
        (brightness,), (saturation,), (contrast,), (down, right), (row, column) = (
            v[index].flatten().tolist() for v in drawn.values()
        )
        x = images[index].numpy() + brightness
        x = (x - x.mean(0)) * saturation + x.mean(0)
        x = np.pad((x - x.mean()) * contrast + x.mean(), [(0, 0), (2, 2), (2, 2)])[:, 2 - down :, 2 - right :][
            :, :20, :20
        ]
        x[:, max(row - 2, 0) : row + 2, max(column - 2, 0) : column + 2] = 0
        np.testing.assert_allclose(found, x, atol=1e-5)
