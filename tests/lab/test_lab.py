"""The small experiments."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import command, refusal
from PIL import Image

from stylegan2ada_bmc import loss
from stylegan2ada_bmc.lab import dirac, poles, ring
from stylegan2ada_bmc.lab.dirac import Dirac
from stylegan2ada_bmc.lab.ring_report import ring_settings


@pytest.fixture
def lab(tmp_path):
    def run(name, *flags):
        result = command("lab", name, f"--outdir={tmp_path}", "--json", *flags)
        assert result.exit_code == 0, result.output
        assert np.asarray(Image.open(next(tmp_path.glob(f"{name}*.png")))).std() > 0
        return json.loads(result.stdout), result.stderr

    return run


def test_the_dirac_gan_circles_for_ever_without_a_controller(lab):
    data, _ = lab("dirac", "--steps=20000")
    assert (data["converged_fraction"], data["median_steps"], data["blown_up_fraction"]) == (0, None, 0)


def test_with_bmc_every_seed_converges_as_fast_as_the_paper_says(lab):
    data, text = lab("dirac", "--bmc-rho1=0.1", "--bmc-rho2=0.01", "--seeds=0-199")
    assert data["converged_fraction"] == 1
    assert 650 <= data["median_steps"] <= 900
    assert "do not meet Theorem 5.3: it needs rho1 > 1" in text


def test_eulers_step_blows_up_where_the_exponential_one_converges():
    far = Dirac(bmc_rho1=0.1, bmc_rho2=0.01, start=(30, 30))
    assert dirac.simulate(far, range(50)).summary()["converged_fraction"] == 1
    assert dirac.simulate(replace(far, noise_step="euler"), range(50)).summary()["blown_up_fraction"] > 0.9


def test_a_dirac_seed_does_not_depend_on_its_neighbours():
    setting = Dirac(bmc_rho1=0.1, bmc_rho2=0.01)
    assert dirac.simulate(setting, range(20)).steps[[17, 3]].tolist() == dirac.simulate(setting, [17, 3]).steps.tolist()


@pytest.mark.parametrize("name", loss.OBJECTIVES)
def test_the_dirac_games_are_the_trainers_objectives(name):
    b, game = torch.linspace(-3, 3, 12, dtype=torch.float64, requires_grad=True), loss.OBJECTIVES[name]
    for objective, slope in zip(game[:2], dirac.GAMES[name][:2], strict=True):
        np.testing.assert_allclose(
            torch.autograd.grad(objective(0 * b.detach(), b).sum(), b)[0], slope(b.detach().numpy())
        )


@pytest.mark.parametrize(("name", "rho2", "beta"), [("wgan", 0.01, 2), ("logistic", 0.5, 2), ("lsgan", 0.7, 3)])
def test_the_theorems_bound_against_a_search(name, rho2, beta):
    x, alpha = np.linspace(0, 10, 100_000), dirac.GAMES[name].lipschitz
    least = np.sqrt(2 * np.max(-(rho2**2) / 2 * x ** (2 * beta) + 1.5 * alpha**2 * x**2 + 0.5))
    verdicts = [
        dirac.theorem(Dirac(name, bmc_rho1=least * factor, bmc_rho2=rho2, beta=beta))[0] for factor in (0.99, 1.01)
    ]
    assert verdicts == [False, True]


def test_the_whole_dirac_comparison(lab):
    data, text = lab("dirac", "--all", "--steps=1500", "--seeds=0-4")
    assert (len(data["controllers"]), len(data["table_2"])) == (30, 18)
    on_wgan = {row["controller"]: row["converged_fraction"] > 0 for row in data["controllers"] if row["loss"] == "wgan"}
    assert [name for name, converges in on_wgan.items() if not converges] == ["none"]
    assert "8,500" in text


@pytest.mark.parametrize(
    "loop", [*poles.LOOPS.values(), Dirac(nf_lambda=3), Dirac(pd_gain=0.5, d_speed=2, nf_lambda=0.2)]
)
def test_the_poles_give_the_simulated_decay_rate(loop):
    fine = replace(loop, step_size=0.002, steps=15_000, start=(1e7, 1e7))
    path = dirac.simulate(fine, [0], fine.steps).paths[:, :, 0]
    sizes = np.log(np.hypot(*path.T))
    sizes = sizes[np.isfinite(sizes)][1500:]
    rate = -np.polyfit(np.arange(len(sizes)) * fine.step_size, sizes, 1)[0]
    assert rate == pytest.approx(poles.analyse(loop)["decay_rate"], abs=0.01)


def test_a_gentler_loss_slows_the_loop(lab):
    data, _ = lab("poles", "--loss=logistic", "--nf-lambda=2")
    sizes = np.hypot(
        *dirac.simulate(Dirac("logistic", step_size=0.01, nf_lambda=2, start=(0.5, 0.5)), [0]).paths[:, :, 0].T
    )
    assert np.log(sizes[1000] / sizes[2000]) / 10 == pytest.approx(data["decay_rate"], rel=0.02)


def test_the_closed_loops_are_the_papers(lab):
    found = {
        name: (loop["numerator"], loop["denominator"], loop["verdict"])
        for name, loop in lab("poles", "--all")[0]["loops"].items()
    }
    assert list(found.values()) == [
        ([1, 0], [1, 0, 1], "oscillates"),
        ([4, 0], [1, 0, 4], "oscillates"),
        ([1, 0], [1, 1, 0, 1], "unstable"),
        ([1, 0], [1, 1, 1], "stable"),
        ([1, 1, 0], [1, 1, 1], "stable"),
    ]


def test_ring_coverage():
    points = torch.cat(
        [ring.MODES[:3].repeat(30, 1) + 0.1, ring.MODES[3:5].repeat(2, 1), ring.MODES[5:].repeat(2, 1) + 0.11]
    )
    assert ring.coverage(points) == (3, pytest.approx(0.94))


def test_the_papers_ring_has_its_parameter_counts():
    stacked = ring.Ring([ring_settings({}, "paper")], ring.SIZES["paper"])
    assert [sum(tensor.numel() for tensor in net.tensors) for net in (stacked.G, stacked.D)] == [20_994, 264_705]


@pytest.mark.parametrize(
    "flags",
    [
        {"bmc_rho1": 0.1, "bmc_rho2": 0.01},
        {"bmc_rho1": 0.1, "bmc_form": "state"},
        {"nf_lambda": 1},
        {"pd_gain": 5},
        {"weight_decay": 0.01},
        {"gamma": 1},
    ],
    ids=str,
)
def test_a_ring_seed_feels_its_controller_and_not_its_neighbours(flags):
    def last_samples(*runs):
        return ring.train_ring([ring_settings(run) for run in runs], ring.SIZES["small"], 5)[1][5][-1]

    stronger = {name: value if name == "bmc_form" else 3 * value for name, value in flags.items()}
    own = flags | {"seed": 7}
    alone = last_samples(own)
    beside, plain = ((other - alone).abs().max() for other in (last_samples(stronger, own), last_samples({"seed": 7})))
    assert beside < 1e-5
    assert plain > 1e-4


def test_the_ring_command(lab):
    data, text = lab("ring", "--seeds=0,5", "--steps=30", "--bmc-rho1=0.1")
    assert (len(data["modes"]), len(data["good_fraction"]), data["bmc_form"]) == (2, 2, "gradual")
    assert "gradual form" in text
    assert len(data["oscillation"]) == 2
    assert all(0 < shift < 0.1 for shift in data["shifting_difference"])
    assert len(lab("ring", "--all", "--seeds=0", "--steps=2")[0]["settings"]) == 13
    assert "--nf-lambda cannot go" in refusal("lab", "ring", "--all", "--nf-lambda=1")
