"""What one iteration does."""

import copy
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from golden import assert_near

from stylegan2ada_bmc.augment import PIPELINES, AugmentPipe, DiffAugment
from stylegan2ada_bmc.config.resolve import resolve
from stylegan2ada_bmc.config.settings import Settings
from stylegan2ada_bmc.config.shape import DatasetInfo
from stylegan2ada_bmc.config.stored_run import StoredRun
from stylegan2ada_bmc.engine.control import create_controllers
from stylegan2ada_bmc.engine.phases import Objectives, Pass
from stylegan2ada_bmc.engine.probe import Probe
from stylegan2ada_bmc.engine.statistics import Statistics
from stylegan2ada_bmc.errors import InputError
from stylegan2ada_bmc.loss import PathLengthPenalty
from stylegan2ada_bmc.run import networks
from stylegan2ada_bmc.run.assembly import new_engine
from stylegan2ada_bmc.run.continuation import continued
from stylegan2ada_bmc.run.origin import plan_run
from stylegan2ada_bmc.runtime.processes import Processes


@pytest.fixture
def make(pictures):
    def make_engine(**flags):
        tiny = {
            "data": str(pictures),
            "cbase": 64,
            "cmax": 8,
            "batch": 8,
            "z_dim": 8,
            "w_dim": 8,
            "device": "cpu",
            "metrics": (),
        }
        plan = plan_run(Settings(**tiny | flags))
        return new_engine(plan, Processes(plan.device))

    return make_engine


def iterate(engine, count=1):
    pixels, labels, _ = engine.dataset.load(np.arange(engine.settings.batch))
    for _ in range(count):
        engine.iterate(torch.from_numpy(pixels), torch.from_numpy(labels))
    return engine


def weights(network):
    return torch.cat([parameter.detach().flatten() for parameter in network.parameters()])


@pytest.mark.parametrize(
    ("flags", "G_steps", "D_steps"), [({}, 17 + 5, 17 + 2), ({"cfg": "cifar"}, 17, 19), ({"gamma": 0}, 22, 17)]
)
def test_lazy_penalties_step_every_parameter_on_their_schedule(make, flags, G_steps, D_steps):
    engine = iterate(make(glr=0.01, dlr=0.02, aug="noaug", **flags), 17)
    for name, steps, rate, share in (("G", G_steps, 0.01, 4 / 5), ("D", D_steps, 0.02, 16 / 17)):
        adam = engine.optimizers[name].rule
        assert [state["step"].item() for state in adam.state.values()] == [steps] * len(adam.param_groups[0]["params"])
        assert adam.defaults["lr"] == pytest.approx(rate * share)
        assert adam.defaults["betas"] == pytest.approx((0, 0.99**share))


def test_the_rates_fall_linearly_to_zero_and_a_run_cannot_go_further(make):
    engine = make(cfg="cifar", dlr=0.17, kimg=0.032, lr_decay_kimg=0.032)
    rates = [iterate(engine).optimizers["D"].rule.param_groups[0]["lr"] for _ in range(4)]
    assert rates == pytest.approx([0.16, 0.12, 0.08, 0.04])
    with pytest.raises(InputError, match="--kimg=1 goes past --lr-decay-kimg"):
        continued(StoredRun(Path(), engine.settings, 16), {"kimg": 1})
    with pytest.raises(InputError, match="--kimg=25000 goes past --lr-decay-kimg=5"):
        make(lr_decay_kimg=5)


def test_gs_step_can_take_more_samples_in_each_pass_than_ds(make):
    engine, sizes = make(cfg="cifar", batch_gpu=4, g_batch=24, cond=True, bmc_rho1=0.1, loss="relativistic"), []
    iterate(engine)
    engine.G.synthesis.register_forward_hook(lambda _, __, images: sizes.append(len(images)))
    iterate(engine)
    assert sizes == [12, 12, 4, 4]
    with pytest.raises(InputError, match="--g-batch=12 is not a multiple of the batch of 8"):
        make(g_batch=12)


def test_accumulated_passes_are_averaged(make):
    gradients = []
    for size in (8, 2):
        engine = make(batch_gpu=size, mbstd=1, aug="noaug", fp32=True)
        engine.phases = engine.phases[3:]  # R1 draws nothing at random
        gradients.append(iterate(engine).optimizers["D"].gradient)
    assert gradients[0].any()
    assert_near(*gradients, 1e-5)


@pytest.mark.parametrize(
    ("in_hardware", "flags", "dtype"),
    [(True, {}, torch.bfloat16), (False, {}, torch.float32), (True, {"fp32": True}, torch.float32)],
)
def test_a_cpu_trains_in_bfloat16_only_if_it_has_it(make, monkeypatch, in_hardware, flags, dtype):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": in_hardware})
    engine, types = make(ops="reference", **flags), []
    for block in (engine.G.synthesis.b16, engine.D.b16, engine.G_ema.synthesis.b16):
        block.register_forward_pre_hook(lambda _, inputs: types.append(inputs[0].dtype))
    engine.D(engine.G(torch.zeros(2, 8)))
    engine.G_ema(torch.zeros(2, 8))
    assert types == [dtype, dtype, torch.float32]


def test_gradients_that_are_not_finite_are_replaced(make):
    optimizer = make().optimizers["D"]
    optimizer.gradient[:4] = torch.tensor([np.nan, np.inf, -np.inf, 3e5])
    assert optimizer.step(0) == {"not_finite": 1}
    assert optimizer.gradient[:4].tolist() == [0, 1e5, -1e5, 3e5]
    assert weights(optimizer.network).isfinite().all()


@pytest.mark.parametrize(("rampup", "kept"), [(None, [0.5**0.5] * 3), (1.5, [0, 0.5 ** (8 / 12), 0.5**0.5])])
def test_the_average_generator_has_the_stated_half_life(make, rampup, kept):
    engine = make(ema_kimg=0.016, ema_rampup=rampup, glr=0.1)
    expected = weights(engine.G)
    for share in kept:
        expected = share * expected + (1 - share) * weights(iterate(engine).G)
        assert_near(weights(engine.G_ema), expected, 1e-6)
    assert engine.G.mapping.w_avg.any()
    assert torch.equal(engine.G_ema.mapping.w_avg, engine.G.mapping.w_avg)


def test_ada_moves_every_fourth_iteration_and_counts_r1s_logits_too(make):
    engine = make(target=0.0, ada_kimg=1, dlr=1e-9)
    engine.D.output_layer.bias.data.fill_(100)
    assert iterate(engine, 3).augment.p == 0
    assert engine.ada.count == 3 * 8 + 8
    assert iterate(engine).augment.p.item() == pytest.approx(0.032)


def test_style_mixing_switches_at_one_shared_row(make):
    objectives, cutoffs = make().objectives, Counter()
    objectives.G.synthesis.forward = lambda ws, rng: None
    for _ in range(1000):
        ws = objectives.generate(torch.empty(3, 0))[1]
        (changes,) = {tuple(row.nonzero().flatten().tolist()) for row in (ws[:, 1:] != ws[:, :-1]).any(2)}
        cutoffs[changes] += 1
    assert cutoffs.pop(()) == pytest.approx(100, abs=30)
    assert cutoffs == pytest.approx({(row,): 180 for row in range(5)}, abs=40)


def test_frozen_layers_stay_as_they_are(make):
    engine = make(freezed=2)
    before = copy.deepcopy(engine.D.state_dict())
    after = iterate(engine).D.state_dict()
    still = {name for name in before if "filter" not in name and torch.equal(before[name], after[name])}
    assert still == {f"b16.{layer}.{leaf}" for layer in ("fromrgb", "conv0") for leaf in ("weight", "bias")}


@pytest.mark.parametrize(
    "flags",
    [
        {"nf_lambda": 1},
        *(
            {"bmc_rho1": 0.1, "bmc_form": form}
            for form in ("gradual", "tethered", "limited", "paper", "released", "folded", "state", "drift")
        ),
    ],
    ids=str,
)
def test_a_controller_changes_the_weights_but_not_the_other_random_draws(make, flags):
    plain, controlled = (iterate(make(aug="fixed", p=0.5, cond=True, batch_gpu=4, **extra), 2) for extra in ({}, flags))
    assert not torch.equal(weights(plain.D), weights(controlled.D))
    for name in ("latents", "labels", "augmentation"):
        assert torch.equal(getattr(plain.streams, name).get_state(), getattr(controlled.streams, name).get_state())


def test_controller_terms_are_added_to_the_main_phases_only(make):
    plain, controlled = make(), make(bmc_rho1=0.5, bmc_rho2=0.2, nf_lambda=3)
    controlled.controllers[0].begin_iteration()
    batch = Pass(torch.rand(8, 3, 16, 16), torch.empty(8, 0))
    expected = {"Gmain": {"Loss/G/bmc"}, "Dmain": {"Loss/D/bmc", "Loss/D/nf"}, "Greg": set(), "Dreg": set()}
    for engine in (plain, controlled):
        engine.G.requires_grad_()
    for one, other in zip(plain.phases, controlled.phases, strict=True):
        (loss, logged), (controlled_loss, more) = one.objective(batch), other.objective(batch)
        assert more.keys() - logged.keys() == expected[one.name]
        assert controlled_loss.item() == pytest.approx((loss + sum(more[name] for name in expected[one.name])).item())


def test_statistics_pool_every_value_and_repeat_for_a_phase_that_did_not_run():
    statistics, alone = Statistics(), Processes(torch.device("cpu"))
    values = torch.randn(1000, 3, generator=torch.Generator().manual_seed(0)) + 2
    for row in values:
        statistics.add({"x": row})
    expected = {"num": 3000, "mean": values.mean().item(), "std": values.std(correction=0).item()}
    assert statistics.summarise(alone)["x"] == pytest.approx(expected)
    assert statistics.summarise(alone)["x"] == pytest.approx(expected)
    statistics.add({"x": torch.ones(2)})
    assert statistics.summarise(alone)["x"] == {"num": 2, "mean": 1, "std": 0}


def test_the_shifting_difference_is_the_change_of_gs_images_in_one_iteration(make):
    engine = iterate(make(glr=0.05, ema_kimg=1000, ema_rampup=None))
    z = torch.from_numpy(np.random.default_rng(0).standard_normal((64, 8), np.float32))
    before = copy.deepcopy(engine.G)(z, noise_mode="const", force_fp32=True)
    with Probe(engine, engine.dataset.load).around_iteration():
        iterate(engine)
    change = (engine.G(z, noise_mode="const", force_fp32=True) - before).flatten(1).numpy()
    logged = engine.statistics.summarise(engine.processes)["Progress/shifting_difference"]
    assert logged["mean"] == pytest.approx(np.sqrt((change**2).mean(1)).mean(), rel=1e-5)
    assert logged["mean"] > 0.01


@pytest.mark.parametrize(
    "flags", [{"augpipe": "bgcfnc"}, {"cfg": "sngan", "aug": "diffaugment", "gp_lambda": 1}], ids=str
)
def test_no_phase_reads_a_value_on_the_host_or_leaves_its_device(pictures, flags):
    """Tensors on the meta device have no values, and refuse to mix with the CPU's."""
    settings = resolve(
        Settings(**{"data": "x", "cmax": 4, "batch": 4, "bmc_rho1": 0.1, "nf_lambda": 1, "nf_buffer": 2} | flags), 16
    )
    info, meta = DatasetInfo(1, 16, 16, 3, 2), torch.device("meta")
    G, D, _ = networks.create(settings, networks.configure(settings, info, torch.device("cpu")), meta, None)
    pipe = DiffAugment() if "aug" in flags else AugmentPipe(PIPELINES[settings.augpipe])
    controllers = create_controllers(settings, info.image_shape, 2, D.parameters(), Processes(meta))
    streams, labels = SimpleNamespace(latents=None, augmentation=None, replay=None), torch.empty(4, 2, device=meta)
    parts = pipe.to(meta), PathLengthPenalty().to(meta), controllers, streams
    for phase in Objectives(settings, G, D, *parts).phases():
        if phase.objective:
            weights = list({"G": G, "D": D}[phase.network].requires_grad_().parameters())
            loss, _ = phase.objective(Pass(torch.empty(4, *info.image_shape, device=meta), labels))
            assert torch.autograd.grad(loss, weights, allow_unused=True)[0].is_meta
