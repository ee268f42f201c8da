"""Passes that go through the networks as one train as they would apart."""

import numpy as np
import pytest
import torch

from stylegan2ada_bmc.config.joining import joinable
from stylegan2ada_bmc.config.resolve import resolve
from stylegan2ada_bmc.config.settings import Settings
from stylegan2ada_bmc.engine.engine import Engine
from stylegan2ada_bmc.engine.phases import Pass
from stylegan2ada_bmc.run import networks
from stylegan2ada_bmc.run.origin import plan_run
from stylegan2ada_bmc.runtime.processes import Processes

TINY = {"cbase": 64, "cmax": 8, "z_dim": 8, "w_dim": 8, "mapping_layers": 1, "resolution": 8, "fp32": True}
PASSES, SIZE = 3, 4


@pytest.fixture
def make(pictures):
    def make_engine(joined, **flags):
        sizes = {"batch": PASSES * SIZE, "batch_gpu": SIZE, "mbstd": 2, "aug": "noaug"}
        plan = plan_run(Settings(data=str(pictures), device="cpu", metrics=(), **TINY | sizes | flags))
        settings = plan.settings.derive(joined_passes=joined)
        created = networks.create(settings, plan.configs, plan.device)
        return Engine(settings, plan.info, created, plan.dataset, Processes(plan.device))

    return make_engine


def iterate(engine):
    pixels, labels, _ = engine.dataset.load(np.arange(engine.settings.batch))
    engine.iterate(torch.from_numpy(pixels), torch.from_numpy(labels))
    return engine


def interleaved(parts):
    return torch.stack(parts, 1).flatten(0, 1)


@pytest.mark.parametrize("name", ["Gmain", "Greg", "Dmain", "Dreg"])
def test_on_the_same_draws_the_gradient_and_the_running_means_are_those_of_separate_passes(make, name):
    apart, joined = make(1, style_mixing=0), make(PASSES, style_mixing=0)
    reals, labels, draws = torch.randn(PASSES, SIZE, 3, 8, 8), torch.empty(SIZE, 0), []

    def draw(*shape):
        draws.append(torch.randn(shape))
        return draws[-1]

    apart.objectives.normal = draw
    apart.work[name]([Pass(part, labels) for part in reals])
    per_pass = len(draws) // PASSES
    together = (interleaved(draws[place::per_pass]) for place in range(per_pass))
    joined.objectives.normal = lambda *shape: next(together).view(shape)
    for engine in (apart, joined):  # the layers' noise has no effect yet, but its strengths have gradients
        assert not any(weight.any() for key, weight in engine.G.named_parameters() if "noise_strength" in key)
    joined.work[name]([Pass(interleaved(list(reals)), labels.repeat(PASSES, 1), joined=PASSES)])
    expected, found = (
        torch.cat([weight.grad.flatten() for key, weight in network.named_parameters() if "noise" not in key])
        for network in (getattr(apart, name[0]), getattr(joined, name[0]))
    )
    assert (found - expected).norm() < 1e-4 * expected.norm()
    torch.testing.assert_close(joined.objectives.path_length_penalty.a, apart.objectives.path_length_penalty.a)
    assert (joined.G.mapping.w_avg - apart.G.mapping.w_avg).norm() <= 0.01 * apart.G.mapping.w_avg.norm()


def test_each_joined_pass_mixes_styles_in_its_own_way(make):
    objectives, kinds = make(PASSES, style_mixing=0.5).objectives, set()
    for _ in range(20):
        _, ws = objectives.generate(torch.empty(PASSES * SIZE, 0), PASSES)
        unmixed_rows = (ws == ws[:, :1]).all(2).sum(1).view(SIZE, PASSES)
        assert (unmixed_rows == unmixed_rows[0]).all()
        kinds.add(len(unmixed_rows.unique()))
    assert max(kinds) == PASSES


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ({"cfg": "paper256"}, [8, 4, 2, 1]),
        ({"cfg": "paper256", "gpus": 4}, [2, 1]),
        ({"cfg": "paper256", "mbstd": 16}, [1]),
        ({"cfg": "paper256", "batch": 64}, [1]),
        ({"cfg": "projected"}, [1]),
        ({"cfg": "paper256", "own_controllers": {"Leash": {}}}, [1]),
    ],
)
def test_passes_are_joined_only_where_nothing_sees_it(flags, expected):
    assert joinable(resolve(Settings(data="pictures", **flags), 256)) == expected


def test_without_room_fewer_passes_are_joined_and_a_continued_run_knows(make, caplog):
    flags = {"batch": 4 * SIZE, "bmc_rho1": 0.1, "nf_lambda": 1.0, "nf_buffer": 2, "pd_gain": 1.0}
    engine, sizes = iterate(make(4, **flags)), []

    def has_room_for_two(D, inputs):
        sizes.append(len(inputs[0]))
        if sizes[-1] > 2 * SIZE:
            raise torch.OutOfMemoryError

    engine.D.register_forward_pre_hook(has_room_for_two)
    iterate(engine)
    assert (sizes[0], set(sizes[1:])) == (4 * SIZE, {2 * SIZE})
    assert "no room for passes of 16: going on with 8" in caplog.text
    continued, (common, own) = make(4, **flags), engine.state()
    continued.load_state(common, [own])
    assert all(map(torch.equal, iterate(continued).D.parameters(), iterate(engine).D.parameters()))
