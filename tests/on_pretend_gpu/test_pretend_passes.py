"""How many passes a GPU takes at once, and what becomes of that choice."""

import pytest
import torch
from helpers import succeed
from pretend_gpu import placement
from runs import only_run

from stylegan2ada_bmc.config.settings import Settings
from stylegan2ada_bmc.config.stored_run import read_run
from stylegan2ada_bmc.controllers.negative_feedback import ReplayBuffer
from stylegan2ada_bmc.run.memory import estimate_bytes
from stylegan2ada_bmc.run.origin import plan_run

TINY = {"cfg": "stylegan2", "cmax": 8, "z_dim": 8, "w_dim": 8, "mapping_layers": 1, "resolution": 8, "aug": "noaug"}
TINY |= {"metrics": "none", "workers": 0}


def joined(**flags):
    return plan_run(Settings(**flags), dry_run=True).settings.joined_passes


def test_a_run_joins_as_many_passes_as_leave_room_for_graphs(pictures, monkeypatch):
    flags = TINY | {"data": str(pictures)}
    plan = plan_run(Settings(**flags))
    assert (plan.settings.batch_gpu, plan.settings.joined_passes) == (4, 8)
    assert joined(**flags, batch_gpu=4) == joined(**flags, device="cpu") == 1
    monkeypatch.setattr(placement.memory, "total", int(estimate_bytes(plan) / 0.31))
    assert joined(**flags) == 4


def test_a_stored_run_keeps_its_choice_and_a_repeat_makes_its_own(pictures, tmp_path, monkeypatch):
    flags = TINY | {"data": str(pictures), "outdir": str(tmp_path), "kimg": 0.032}
    with monkeypatch.context() as patch:
        patch.setattr("stylegan2ada_bmc.run.origin._most_joined_passes", lambda *_: 4)  # as on a smaller card
        output = succeed("train", *(f"--{name.replace('_', '-')}={value}" for name, value in flags.items()))
    assert "8 pass(es) x 4, joined into passes of 16, minibatch-std groups of 4" in output
    run = only_run(tmp_path)
    assert joined(resume=str(run)) == joined(**flags, resume="auto") == joined(fork=str(run), kimg=1) == 4
    assert joined(resume=str(run), gpus=4) == 2
    assert joined(resume=str(run), batch_gpu=4) == joined(**flags, resume="auto", batch_gpu=4) == 1
    assert joined(fork=str(run), kimg=1, batch_gpu=4) == 1
    assert joined(**read_run(run).settings_to_repeat().given) == 8


def test_on_the_device_a_buffer_fills_in_order_and_then_overwrites_at_random():
    buffer, rng, ages = ReplayBuffer(42, [], 0, torch.float32).to("cuda"), torch.Generator("cuda").manual_seed(0), []
    for step in range(300):
        buffer.push(torch.arange(4.0, device="cuda") + 4 * step + 1, torch.empty(4, 0, device="cuda"), rng)
        held, drawn = buffer.samples[: int(buffer.filled)].tolist(), buffer.draw(4, rng)[0].tolist()
        assert set(range(4 * step + 1, 4 * step + 5)) <= set(held)
        assert len(set(drawn) & set(held)) == 4
        if step < 10:
            assert held == list(range(1, 4 * step + 5))
        ages += [step - (value - 1) // 4 for value in drawn]
    assert sum(ages[200:]) / len(ages[200:]) == pytest.approx(42 / 4 - 1, rel=0.1)  # a queue would give half
