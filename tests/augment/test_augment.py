import math

import pytest
import torch
from golden import Golden, assert_near, cases

from stylegan2ada_bmc import augment
from stylegan2ada_bmc.augment import PIPELINES, AdaptiveProbability, AugmentPipe, appearance, geometry

EVERYTHING = PIPELINES["bgcfnc"]


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


def draws_at_percentile(steps, q, noise):
    """The golden README's table, for the parameters that these steps really draw."""
    u, e = 2 * q - 1, torch.tensor(2 * q - 1).erfinv().item()
    values = {
        **{"xflip": math.floor(2 * q), "rotate90": math.floor(4 * q), "xint": u / 8, "xfrac": e / 8},
        **{"scale": 2 ** (0.2 * e), "aniso": 2 ** (0.2 * e), "rotate_pre": math.pi * u, "rotate_post": 0},
        **{"brightness": 0.2 * e, "contrast": 2 ** (0.5 * e), "lumaflip": math.floor(2 * q)},
        **{
            "hue": math.pi * u,
            "saturation": 2**e,
            "band_gains": 2**e,
            "cutout_size": 0.5,
            "cutout_centre": q,
        },
        **{"noise_sigma": 0.1 * torch.tensor(q).erfinv().item(), "noise_field": noise},
    }
    drawn = augment.draw(steps, torch.tensor(1.0), noise.shape, seeded())
    return {name: torch.zeros_like(tensor) + values[name] for name, tensor in drawn.items()}


def on(device, drawn):
    return {name: tensor.to(device) for name, tensor in drawn.items()}


@pytest.mark.parametrize("case", cases("augment"))
def test_each_augmentation_matches_upstream(case, device):
    image, pipe, percentile = case.split("/")
    data = Golden("augment")
    steps = PIPELINES[pipe] if pipe.startswith("bgc") else [pipe]
    x = data[f"{image}/x"].to(device).requires_grad_()
    y = augment.apply(x, on(device, draws_at_percentile(steps, int(percentile[1:]) / 100, data[f"{image}/noise"])))
    assert_near(y, data[f"{case}/y"], 1e-4)
    if pipe.startswith("bgc"):
        assert_near(torch.autograd.grad(y, x, data[f"{image}/dy"].to(device))[0], data[f"{case}/grad_x"], 1e-4)


def test_a_batch_with_its_own_draws_per_image_matches_upstream(device):
    data = Golden("augment", "batch/")
    drawn = Golden("augment", "batch/param/").tensors() | {"noise_field": data["noise"]}
    assert_near(augment.apply(data["x"].to(device), on(device, drawn)), data["y"], 1e-4)


def test_filters_match_upstream():
    assert_near(torch.tensor(geometry.SYM6), Golden("augment")["Hz_geom"], 1e-6)
    assert_near(torch.tensor(appearance.band_filters()), Golden("augment")["Hz_fbank"], 1e-6)


def test_draws_have_the_stated_distributions():
    p, count = 0.6, 100_000
    drawn = augment.draw(EVERYTHING, torch.tensor(p), torch.Size([count, 1, 1, 1]), seeded())
    one_rotation = 1 - math.sqrt(1 - p)
    expected = {  # the share that differs from neutral, and the root mean square of those
        "xflip": (p / 2, 1),
        "rotate90": (p * 3 / 4, math.sqrt(14 / 3)),
        "xint": (p, 1 / 8 / math.sqrt(3)),
        "scale": (p, 0.2),
        "rotate_pre": (one_rotation, math.pi / math.sqrt(3)),
        "aniso": (p, 0.2),
        "rotate_post": (one_rotation, math.pi / math.sqrt(3)),
        "xfrac": (p, 1 / 8),
        "brightness": (p, 0.2),
        "contrast": (p, 0.5),
        "lumaflip": (p / 2, 1),
        "hue": (p, math.pi / math.sqrt(3)),
        "saturation": (p, 1),
        "band_gains": (p, 1),
        "noise_sigma": (p, 0.1),
        "cutout_size": (p, 0.5),
    }
    for name, (share, spread) in expected.items():
        values = (
            drawn[name].log2() if name in ("scale", "aniso", "contrast", "saturation", "band_gains") else drawn[name]
        )
        assert (values != 0).float().mean().item() == pytest.approx(share, abs=0.01), name
        assert values[values != 0].square().mean().sqrt().item() == pytest.approx(spread, rel=0.02), name
    assert (drawn["xfrac"] != 0).all(1).float().mean().item() == pytest.approx(p, abs=0.01)
    assert (drawn["band_gains"] != 1).all(1).float().mean().item() == pytest.approx(p**4, abs=0.01)


def test_no_parameter_depends_on_another():
    drawn = augment.draw(EVERYTHING, torch.tensor(0.6), torch.Size([20_000, 1, 1, 1]), seeded())
    values = torch.cat([value.reshape(20_000, -1) for value in drawn.values()], 1)
    owners = torch.tensor([index for index, value in enumerate(drawn.values()) for _ in range(value[0].numel())])
    for measure in (values, (values - values.median(0).values).abs()):
        assert measure.T.corrcoef()[owners[:, None] != owners].abs().max() < 0.04


@pytest.mark.parametrize("pipe", PIPELINES)
def test_p_decides_what_fires_but_not_how_much_of_the_stream_is_used(pipe):
    streams, shape = [seeded(), seeded()], torch.Size([500, 3, 2, 2])
    never, always = (augment.draw(PIPELINES[pipe], torch.tensor(float(p)), shape, streams[p]) for p in (0, 1))
    assert torch.equal(*(stream.get_state() for stream in streams))
    for name in never.keys() - {"noise_field", "cutout_centre"}:
        assert never[name].unique().tolist() in ([0], [1]), name
        if name not in ("xflip", "rotate90", "lumaflip"):  # which may draw the neutral value
            assert (always[name] != never[name]).all(), name


@pytest.mark.parametrize("size", [4, 16])
def test_images_smaller_than_the_band_filters_work(size):
    images = torch.randn(2, 3, size, size, generator=seeded())
    assert_near(appearance.reweight_bands(images, torch.ones(2, 4)), images, 1e-5)
    assert AugmentPipe(EVERYTHING, 1.0)(images, seeded()).isfinite().all()


@pytest.mark.parametrize(("start", "logit", "end"), [(0.5, 1, 0.628), (0.5, -1, 0.372), (0.95, 1, 1), (0.05, -1, 0)])
def test_p_follows_the_sign_of_real_logits_and_stays_a_probability(start, logit, end):
    ada, p = AdaptiveProbability(target=0.6, batch=64, kimg_from_0_to_1=2), torch.tensor(start)
    ada.observe(torch.full((64, 1), -100.0 * logit))
    ada.move(torch.tensor(0.5), lambda mean: mean)  # what came before a move is forgotten
    ada.observe(torch.full((8, 1), float(logit)))
    ada.move(p, lambda mean: mean)
    assert p.item() == pytest.approx(end)
