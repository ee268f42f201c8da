"""Phases replayed as graphs against the plain ones, bit for bit, in float16 and with the CUDA source."""

import gc

import pytest
import torch
from gpu_engine import (
    BMC,
    EVERY_PHASE,
    UNTIL_ALL_REPLAY,
    during_capture,
    iterate,
    make_engine,
    read_on_host,
    replaying,
    run_out_of_memory,
)
from pretend_gpu import graphs, placement
from torch.torch_version import TorchVersion

from stylegan2ada_bmc.controllers import BrownianMotion, NegativeFeedback
from stylegan2ada_bmc.engine import statistics

PLAIN = {"aug": "noaug", "batch_gpu": 4, "mapping_layers": 1}  # which is quicker


def assert_same_training(found, expected):
    """In all that a saved state holds, the random streams included."""

    def assert_same(one, other, path):
        if isinstance(one, dict):
            assert one.keys() == other.keys(), path
            for name in one:
                assert_same(one[name], other[name], f"{path}/{name}")
        elif isinstance(one, list | tuple):
            assert_same(dict(enumerate(one)), dict(enumerate(other)), path)
        else:
            assert torch.equal(one, other) if isinstance(one, torch.Tensor) else one == other, path

    assert_same(found.state(), expected.state(), "state")


@pytest.mark.parametrize(
    ("flags", "phases"),
    [
        (BMC | {"augpipe": "bgcfnc", "mapping_layers": 1}, EVERY_PHASE),
        (PLAIN | BMC | {"bmc_limit": 0.001}, EVERY_PHASE),
        (PLAIN | BMC | {"bmc_form": "state", "negative_momentum": 0.1, "r2_gamma": 1.0}, EVERY_PHASE),
        (PLAIN | BMC | {"bmc_form": "drift", "weight_decay": 0.01, "gp_lambda": 1.0}, EVERY_PHASE),
        (PLAIN | BMC | {"bmc_form": "folded", "loss": "relativistic"}, EVERY_PHASE),
        (PLAIN | BMC | {"bmc_form": "released"}, EVERY_PHASE),
        (PLAIN | {"nf_lambda": 1.0, "nf_buffer": 2, "pd_gain": 1.0, "batch_gpu": 2}, EVERY_PHASE),
        (PLAIN | BMC | {"nf_lambda": 1.0, "nf_buffer": 6, "batch_gpu": 2, "mbstd": 2, "joined_passes": 2}, EVERY_PHASE),
        (BMC | {"resolution": "12x8", "alpha": True, "mapping_layers": 1}, EVERY_PHASE),
        (BMC | {"cfg": "sngan", "d_steps": 2, "aug": "diffaugment", "g_batch": 8}, {"Gmain", "Dmain"}),
        ({"cfg": "dcgan", "resolution": 16}, {"Gmain", "Dmain"}),
        ({"cfg": "resnet", "gamma": 1.0, "d_reg_interval": 1}, {"Gmain", "Dmain"}),
    ],
    ids=[
        "gradual",
        "a growing pull",
        "state",
        "drift",
        "folded",
        "released",
        "NF and PD",
        "joined",
        "RGBA rectangle",
        "sngan",
        "dcgan",
        "resnet",
    ],
)
def test_graphs_change_no_bit_and_no_steady_iteration_waits(monkeypatch, flags, phases):
    monkeypatch.setattr(statistics, "_MAX_WAITING", 2)  # so that what is rare happens here too
    engines = [iterate(make_engine(graphs=on, **flags), UNTIL_ALL_REPLAY) for on in (True, False)]
    assert [replaying(engine) for engine in engines] == [phases, set()]
    placement.waits.clear()
    for engine in engines:
        iterate(engine, 4)
    assert not placement.waits
    assert_same_training(*engines)


def test_a_graph_that_holds_a_stale_value_steps_aside_and_harms_nothing(monkeypatch, caplog):
    def draw_into_new_memory(self):
        self.xi = torch.randn(2, generator=self.rng).to("cuda")

    monkeypatch.setattr(BrownianMotion, "begin_iteration", draw_into_new_memory)
    flags = PLAIN | {"bmc_rho1": 10.0, "bmc_form": "paper"}
    graphed = iterate(make_engine(**flags))
    assert replaying(graphed) == {"Greg", "Dreg"}
    assert "Dmain runs without a CUDA graph: its results differ from the plain ones." in caplog.text
    assert_same_training(graphed, iterate(make_engine(graphs=False, **flags)))


@pytest.fixture(params=["2.11.0", "2.14.1"])
def either_torch(request, monkeypatch):
    """The pretend generators and graphs behave as that version's."""
    monkeypatch.setattr(torch, "__version__", TorchVersion(request.param))
    graphs.pools_in_use.clear()


@pytest.mark.filterwarnings("error::DeprecationWarning")
@pytest.mark.parametrize("fault", [run_out_of_memory, read_on_host])
@pytest.mark.parametrize("phase", ["Gmain", "Dreg"], ids=["first", "after Gmain's has taken over"])
def test_after_a_failed_capture_the_run_is_one_without_graphs(either_torch, phase, fault, caplog):
    engine = iterate(during_capture(make_engine(**PLAIN, **BMC), phase, fault), UNTIL_ALL_REPLAY)
    assert replaying(engine) == set()
    assert caplog.text.count("runs without a CUDA graph") == 1
    assert f"that of {phase} failed" in caplog.text
    assert not graphs.pools_in_use
    assert_same_training(engine, iterate(make_engine(graphs=False, **PLAIN, **BMC), UNTIL_ALL_REPLAY))


def test_so_it_is_if_the_graphs_leave_too_little_memory_for_their_check():
    engine = iterate(make_engine(**PLAIN, **BMC), UNTIL_ALL_REPLAY - 1)
    work = engine.work["Dreg"].work

    def fits_only_alone(passes):
        logged = work(passes)
        return run_out_of_memory() if replaying(engine) else logged

    engine.work["Dreg"].work = fits_only_alone
    assert replaying(iterate(engine, 3)) == set()
    assert_same_training(engine, iterate(make_engine(graphs=False, **PLAIN, **BMC), UNTIL_ALL_REPLAY + 2))


def test_an_overflow_during_the_check_only_delays_it():
    engine = iterate(make_engine(**PLAIN), UNTIL_ALL_REPLAY - 1)
    engine.scales["Dreg"].weight.fill_(4.0**20)
    assert replaying(iterate(engine, 1)) == EVERY_PHASE - {"Dreg"}
    assert replaying(iterate(engine, 8)) == EVERY_PHASE


@pytest.mark.parametrize(
    ("calls", "flags", "phases"),
    [(1, {}, EVERY_PHASE), (99, {}, set()), (99, {"nf_lambda": 1.0, "nf_buffer": 2}, set())],
    ids=["only while cuDNN searches", "always", "in a phase that has no graph"],
)
def test_graphs_are_off_only_if_a_phase_itself_takes_much_memory(monkeypatch, caplog, calls, flags, phases):
    monkeypatch.setattr(NegativeFeedback, "replayable_in", ("Gmain",))
    gc.collect()
    size = 2**26 + placement.memory.allocated
    monkeypatch.setattr(placement.memory, "total", 4 * size)
    engine, hungry = make_engine(**PLAIN, **flags), iter(range(calls))
    work = engine.work["Dmain"].work

    def take_half_the_memory(passes):
        if next(hungry, None) is not None:
            torch.empty(2 * size, dtype=torch.uint8, device="cuda")
        return work(passes)

    engine.work["Dmain"].work = take_half_the_memory
    iterate(engine, 1)
    torch.empty(2 * size, dtype=torch.uint8, device="cuda")  # the first evaluation
    assert replaying(iterate(engine, UNTIL_ALL_REPLAY)) == phases
    assert ("of the device's memory" in caplog.text) == (not phases)
