"""Phases replayed as graphs against the plain ones: with a stand-in on the CPU, and with CUDA's own on a GPU."""

import functools

import numpy as np
import pytest
import torch
from golden import assert_near
from replay_on_cpu import CpuRecorder

from stylegan2ada_bmc.augment import geometry
from stylegan2ada_bmc.controllers import BrownianMotion
from stylegan2ada_bmc.processes import Processes
from stylegan2ada_bmc.training.graphs import GraphedPhase
from stylegan2ada_bmc.training.plan import make_plan
from stylegan2ada_bmc.training.trainer import Trainer

EVERY_PHASE = {"Gmain", "Greg", "Dmain", "Dreg"}
BMC = {"bmc_rho1": 0.1, "bmc_rho2": 0.01}
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")


@pytest.fixture
def trained(pictures, tmp_path, monkeypatch):
    def train(recorder=None, **flags):
        sizes = {"cmax": 8, "batch": 4, "batch_gpu": 2, "resolution": 8, "cond": True, "fp32": True}
        places = {"data": str(pictures), "outdir": str(tmp_path), "device": "cpu", "ops": "reference", "metrics": ()}
        plan = make_plan(sizes | places | {"g_reg_interval": 2, "d_reg_interval": 2} | flags)
        trainer = Trainer(plan, Processes(plan.device))
        trainer.augment.p.fill_(0.5)
        if recorder:
            trainer.use_graphs(recorder)
        for items in np.random.default_rng(0).integers(len(plan.dataset), size=(9, 4)):
            trainer.iterate(*(torch.from_numpy(array).to(plan.device) for array in plan.dataset.load(items)[:2]))
        return trainer

    monkeypatch.setattr(geometry, "warp", functools.partial(geometry.warp, fixed_shapes=True))  # as on a GPU
    return train


def replaying(trainer):
    return {name for name, work in trainer.work.items() if isinstance(work, GraphedPhase) and work.is_replaying}


def assert_same_training(found, expected):
    for role in ("G", "D", "G_ema", "augment"):
        states = (getattr(trainer, role).state_dict() for trainer in (found, expected))
        torch.testing.assert_close(*states, rtol=0, atol=0)
    assert found.statistics.summarise(found.processes) == expected.statistics.summarise(expected.processes)


@pytest.mark.parametrize(
    ("flags", "phases"),
    [
        (BMC | {"augpipe": "bgcfnc"}, EVERY_PHASE),
        (BMC | {"bmc_form": "state", "negative_momentum": 0.1, "r2_gamma": 1.0}, EVERY_PHASE),
        ({"nf_lambda": 1.0, "nf_buffer": 2, "pd_gain": 1.0}, EVERY_PHASE - {"Dmain"}),
        (BMC | {"cfg": "sngan", "d_steps": 2, "aug": "diffaugment"}, {"Gmain", "Dmain"}),
    ],
    ids=["paper", "state", "NF and PD", "sngan"],
)
def test_replayed_phases_train_exactly_as_plain_ones(trained, flags, phases):
    graphed = trained(CpuRecorder(), **flags)
    assert replaying(graphed) == phases
    assert_same_training(graphed, trained(**flags))


def test_a_graph_that_holds_a_stale_value_steps_aside_and_harms_nothing(trained, monkeypatch, caplog):
    def draw_into_new_memory(self):
        self.xi = torch.randn(2, generator=self.rng)

    monkeypatch.setattr(BrownianMotion, "begin_iteration", draw_into_new_memory)
    flags = {"bmc_rho1": 10.0, "bmc_form": "paper"}
    graphed = trained(CpuRecorder(), **flags)
    assert replaying(graphed) == {"Greg", "Dreg"}
    assert "Dmain runs without a CUDA graph: its results differ from the plain ones." in caplog.text
    assert_same_training(graphed, trained(**flags))


def read_on_host(self, fake_logits, first):
    return {"Loss/G/bmc": fake_logits.mean() * self.xi[0].item()}


def test_a_phase_that_cannot_be_recorded_steps_aside_and_harms_nothing(trained, monkeypatch, caplog):
    monkeypatch.setattr(BrownianMotion, "generator_terms", read_on_host)
    graphed = trained(CpuRecorder(), **BMC)
    assert replaying(graphed) == EVERY_PHASE - {"Gmain"}
    assert "Gmain runs without a CUDA graph: operation not permitted" in caplog.text
    assert_same_training(graphed, trained(**BMC))


def test_a_warp_that_reads_its_margins_is_not_recorded(trained, monkeypatch, caplog):
    monkeypatch.setattr(geometry, "FIXED_PADDING_UP_TO", 4)
    assert replaying(trained(CpuRecorder())) == {"Greg"}
    assert "CUDA graph" not in caplog.text


@needs_cuda
def test_cuda_graphs_train_as_plain_phases(trained):
    graphed, plain = (trained(device="cuda", ops="native", graphs=graphs, **BMC) for graphs in (True, False))
    assert (replaying(graphed), replaying(plain)) == (EVERY_PHASE, set())
    for network in ("G", "D"):
        assert_near(*(trainer.optimizers[network].gradient for trainer in (graphed, plain)), 0.01, network)


@needs_cuda
def test_training_goes_on_after_a_failed_cuda_capture(trained, monkeypatch):
    monkeypatch.setattr(BrownianMotion, "generator_terms", read_on_host)
    trainer = trained(device="cuda", ops="native", **BMC)
    assert "Gmain" not in replaying(trainer)
    assert trainer.weights_are_finite()
