"""Preparing the weights once in a phase changes no bit, whatever changes them between the phases or within one."""

import contextlib

import numpy as np
import pytest
import torch

from stylegan2ada_bmc.config.settings import Settings
from stylegan2ada_bmc.engine import engine as engine_module
from stylegan2ada_bmc.engine.plugins import Plugins
from stylegan2ada_bmc.ops import weights
from stylegan2ada_bmc.run.assembly import new_engine
from stylegan2ada_bmc.run.origin import plan_run
from stylegan2ada_bmc.runtime.processes import Processes

TINY = {"cmax": 8, "z_dim": 8, "w_dim": 8, "batch": 4, "batch_gpu": 2, "resolution": 8, "mapping_layers": 1}
PLAIN = {"data": "smileys", "device": "cpu", "metrics": (), "aug": "noaug", "g_reg_interval": 2, "d_reg_interval": 2}
CHANGING_D = {"bmc_rho1": 0.1, "bmc_rho2": 0.01, "bmc_form": "state", "negative_momentum": 0.1}


def trained(with_a_meddling_plugin):
    plan = plan_run(Settings(**TINY, **PLAIN, **CHANGING_D))
    engine = new_engine(plan, Processes(plan.device))
    if with_a_meddling_plugin:
        engine.plugins = Plugins(loss=engine.objectives.game)

        def shrink_unseen(*_):
            engine.D.b8.conv0.weight.data.mul_(0.9)

        engine.D.register_forward_pre_hook(shrink_unseen)
    for _ in range(3):
        engine.iterate(*map(torch.from_numpy, engine.dataset.load(np.arange(4))[:2]))
    return [*engine.G.parameters(), *engine.D.parameters()]


@pytest.mark.parametrize("with_a_meddling_plugin", [False, True])
def test_reuse_changes_no_bit(monkeypatch, with_a_meddling_plugin):
    prepare, calls = weights._prepare, []
    monkeypatch.setattr(weights, "_prepare", lambda *arguments: calls.append(1) or prepare(*arguments))
    found, with_reuse = trained(with_a_meddling_plugin), len(calls)
    monkeypatch.setattr(engine_module, "reusing_weights", lambda *_: contextlib.nullcontext())
    calls.clear()
    assert all(map(torch.equal, found, trained(with_a_meddling_plugin)))
    assert with_a_meddling_plugin or with_reuse <= len(calls) / 2
