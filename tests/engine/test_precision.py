"""Float16 gradients against float32 ones, with float16 emulated on the CPU."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from golden import REPO

from benchmarks import precision
from benchmarks.tf32 import RoundingToTf32
from stylegan2ada_bmc.config.settings import Settings
from stylegan2ada_bmc.engine import loss_scale
from stylegan2ada_bmc.run.origin import plan_run

NARROW = {"cfg": "paper256", "data": "smileys", "cmax": 8, "z_dim": 32, "w_dim": 32, "mapping_layers": 2}
FIXED = {"device": "cpu", "metrics": (), "aug": "noaug", "style_mixing": 0}


@pytest.fixture(autouse=True)
def as_on_a_gpu():
    with precision.summing_in_float32():
        yield


def make(half=torch.float16, **flags):
    return precision.engine_in(half, plan_run(Settings(**NARROW | FIXED | {"resolution": 16, "batch": 2} | flags)))


def iterate(engine):
    engine.iterate(*map(torch.from_numpy, engine.dataset.load(np.arange(2))[:2]))
    return engine.statistics.summarise(engine.processes)


@pytest.mark.parametrize("name", ["Gmain", "Dmain", "Dreg"])
def test_a_gradient_that_would_underflow_does_not(name):
    """Without minibatch-std, since in a group of two a rounding alone can swamp R1's gradient."""
    exact, scaled, unscaled = (
        make(half, resolution=256, mbstd=1) for half in (torch.float32, torch.float16, torch.float16)
    )
    for engine in (exact, scaled, unscaled):  # as small gradients as a wide network's
        engine.D.output_layer.weight.data /= 64
    unscaled.scales[name].weight.fill_(1 / 16)
    (phase,), inputs = (phase for phase in exact.phases if phase.name == name), precision.draw_inputs(exact, 2)
    expected, found, spoilt = (precision.our_gradient(engine, phase, inputs) for engine in (exact, scaled, unscaled))
    weights = [key for key, part in expected.items() if part.ndim > 1]
    worst = [max(precision.error(one, {key: expected[key]}) for key in weights) for one in (found, spoilt)]
    assert worst[0] < precision.LARGEST_ERROR < worst[1]


@pytest.mark.parametrize(("batch", "batch_gpu"), [(64, 2), (6, 6), (24, 6)])
@pytest.mark.parametrize("name", ["Gmain", "Dmain", "Dreg"])
def test_a_samples_float16_gradient_depends_on_neither_batch_nor_passes(name, batch, batch_gpu):
    def arriving_in_float16(engine, inputs):
        seen = []

        def watch(_, __, output):
            if output.requires_grad:
                output.register_hook(lambda grad: seen.append(grad[:2].detach().float()) if grad is not None else None)

        engine.D.b8.register_forward_hook(watch)
        (phase,) = (phase for phase in engine.phases if phase.name == name)
        return precision.our_gradient(engine, phase, inputs), seen[0]

    alone = make(mbstd=1)
    pair = precision.draw_inputs(alone, 2)
    repeated = pair._replace(
        **{key: torch.cat([getattr(pair, key)] * (batch // 2)) for key in ("reals", "labels", "z")}
    )
    expected, expected_seen = arriving_in_float16(alone, pair)
    found, seen = arriving_in_float16(make(mbstd=1, batch=batch, batch_gpu=batch_gpu), repeated)
    assert float(seen.norm() / expected_seen.norm()) == pytest.approx(1, abs=0.01)
    assert precision.error(found, expected) < 0.01


def test_path_lengths_scale_is_undone():
    exact, half = make(torch.float32, resolution=32), make(resolution=32)
    inputs = precision.draw_inputs(exact, 2)
    expected, found = (precision.our_gradient(engine, engine.phases[1], inputs) for engine in (exact, half))
    assert 0 < precision.error(found, expected) < precision.LARGEST_ERROR


def test_an_overflow_inside_path_length_leaves_its_running_mean_usable():
    engine = make(g_reg_interval=2)
    engine.scales["Greg"].weight.fill_(4.0**30)
    assert iterate(engine)["Gradients/G/skipped"]["mean"] == 0.5
    assert engine.objectives.path_length_penalty.a == 0
    assert [iterate(engine)["Gradients/G/skipped"]["mean"] for _ in range(2)] == [0, 0]
    assert engine.objectives.path_length_penalty.a > 0


@pytest.mark.parametrize("optimizer", ["adam", "rmsprop"])
def test_an_overflow_skips_the_step_and_lowers_the_scale_which_later_recovers(optimizer, monkeypatch):
    monkeypatch.setattr(loss_scale, "_STEPS_BEFORE_RISING", 2)
    engine = make(optimizer=optimizer, gamma=0, pl_weight=0)
    before, output = [weight.clone() for weight in engine.D.parameters()], engine.D.output_layer
    hook = output.register_forward_hook(lambda _, __, logits: logits.register_hook(lambda grad: 1e9 * grad) and None)
    logged = iterate(engine)
    assert all(map(torch.equal, before, engine.D.parameters()))
    assert [logged[f"Gradients/D/{name}"]["mean"] for name in ("skipped", "not_finite")] == [1, 0]
    if optimizer == "adam":
        assert not any(value.any() for state in engine.optimizers["D"].rule.state.values() for value in state.values())
    hook.remove()
    scales = [entry["Gradients/Dmain/log2_scale"]["mean"] for entry in (logged, *(iterate(engine) for _ in range(4)))]
    assert scales == [6, 6, 8, 8, 8]
    assert not any(map(torch.equal, before, engine.D.parameters()))


def test_what_no_scale_cures_counts_as_not_finite():
    engine = make(gamma=0, pl_weight=0)
    engine.D.output_layer.register_forward_hook(lambda _, __, logits: logits * torch.nan)
    assert [iterate(engine)["Gradients/D/not_finite"]["mean"] for _ in range(9)] == [0] * 7 + [1] * 2
    assert engine.weights_are_finite()


def test_the_scales_are_saved_and_a_state_may_move_between_types():
    saving, loading, in_float32 = make(), make(), make(torch.float32)
    saving.scales["Dreg"].weight.fill_(4)
    common, own = saving.state()
    for engine in (loading, in_float32):
        engine.load_state(common, [own])
    common, own = in_float32.state()
    loading.load_state(common, [own])
    assert (loading.scales["Dreg"].weight, in_float32.scales) == (4, {})


def test_the_command_sets_nvidias_errors_beside_ours(checkout):
    flags = "--device=cpu", "--images=8", "--cfg=paper256", "--resolution=32", "--cmax=16", f"--peer={checkout[1]}"
    line = [sys.executable, "-m", "benchmarks", "precision", *flags]
    result = subprocess.run(line, cwd=REPO, capture_output=True, text=True, timeout=300)
    if checkout[0] == "stylegan3":
        assert "stylegan3 has no float16 on a CPU" in result.stderr
        return
    rows = [row.split("|")[2:5] for row in result.stdout.splitlines()[1:]]
    assert [phase.strip() for phase, *_ in rows] == ["Gmain", "Greg", "Dmain", "Dreg"], result.stderr
    assert all(float(error.strip(" %")) < 100 * precision.LARGEST_ERROR for _, *errors in rows for error in errors)


def test_simulated_tf32_rounds_the_factors_of_float32_products_both_ways():
    almost_one, step = 1 + 2.0**-12, 1 + 2.0**-10
    for dtype, expected in ((torch.float32, 1.0), (torch.float64, almost_one)):
        for multiply, shape in ((torch.mm, (1, 1)), (torch.conv2d, (1, 1, 1, 1))):
            x, weight = (torch.full(shape, value, dtype=dtype, requires_grad=True) for value in (step, almost_one))
            with RoundingToTf32():
                y = multiply(x, weight)
                y.backward(weight.detach())
            assert [y.item(), x.grad.item(), weight.grad.item()] == [step * expected, expected**2, step * expected]


def test_tf32s_error_is_measured_alone_and_beside_float16():
    flags = NARROW | {"device": "cpu", "resolution": 16, "gamma": 0, "pl_weight": 0}
    for _, errors in precision.measure(flags, images=4, tool=None, tf32=True):
        assert len(set(errors.values())) == 3
        assert all(1e-5 < error < precision.LARGEST_ERROR for error in errors.values())
