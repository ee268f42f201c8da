"""CUDA's own graphs, on a real GPU. on_pretend_gpu/test_pretend_graphs.py has the exact comparisons."""

import pytest
import torch
from golden import assert_near
from gpu_engine import (
    BMC,
    EVERY_PHASE,
    during_capture,
    iterate,
    make_engine,
    read_on_host,
    replaying,
    run_out_of_memory,
)

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")


def assert_alike(found, expected):
    for network in ("G", "D"):
        assert_near(*(engine.optimizers[network].gradient for engine in (found, expected)), 0.01, network)
    for pair in zip(found.streams.generators(), expected.streams.generators(), strict=True):
        assert torch.equal(*(generator.get_state() for generator in pair))


@pytest.mark.parametrize(
    "flags",
    [BMC, {"nf_lambda": 1.0, "nf_buffer": 2, "pd_gain": 1.0, "mbstd": 2, "joined_passes": 2}],
    ids=["BMC", "NF and PD in joined passes"],
)
def test_cuda_graphs_train_as_plain_phases(flags):
    graphed, plain = (iterate(make_engine(fp32=True, graphs=graphs, **flags)) for graphs in (True, False))
    assert (replaying(graphed), replaying(plain)) == (EVERY_PHASE, set())
    assert_alike(graphed, plain)


@pytest.mark.parametrize("fault", [run_out_of_memory, read_on_host])
def test_training_goes_on_as_without_graphs_after_a_late_cuda_capture_fails(fault):
    engine = iterate(during_capture(make_engine(fp32=True, **BMC), "Dreg", fault))
    assert replaying(engine) == set()
    assert_alike(engine, iterate(make_engine(fp32=True, graphs=False, **BMC)))


def test_a_step_that_overflows_is_skipped_on_cuda():
    engine = make_engine(gamma=0)
    before = [weight.clone() for weight in engine.D.parameters()]
    engine.scales["Dmain"].weight.fill_(4.0**20)
    assert all(map(torch.equal, before, iterate(engine, 1).D.parameters()))
    assert not any(map(torch.equal, before, iterate(engine, 2).D.parameters()))
    assert engine.weights_are_finite()
