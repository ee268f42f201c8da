"""A fork takes a run's state whole into a new directory, under other settings."""

import shutil

import pytest
import torch
from helpers import command, last_snapshot, refusal, succeed, ticks, train, write_pictures
from runs import assert_same_training, contents, extend, options

from stylegan2ada_bmc.config.settings import Settings
from stylegan2ada_bmc.run import state
from stylegan2ada_bmc.run.assembly import forked
from stylegan2ada_bmc.run.origin import plan_run
from stylegan2ada_bmc.runtime.processes import Processes
from stylegan2ada_bmc.snapshots import load_snapshot

CONTROLLERS = ["--bmc-rho1=0.1", "--nf-lambda=1", "--nf-buffer=3", "--pd-gain=1", "--negative-momentum=0.1"]


@pytest.fixture(scope="module")
def original(pictures, tmp_path_factory):
    return train(pictures, tmp_path_factory.mktemp("runs"), *CONTROLLERS, "--cond=1", "--tick=0.016")


@pytest.fixture
def parent(original, tmp_path):
    return shutil.copytree(original, tmp_path / original.name)


def fork(parent, *flags):
    succeed("train", f"--fork={parent}", "--kimg=0.056", *flags)
    return max(parent.parent.glob("0*"))


def forked_engine(parent, **flags):
    """As it is before its first step, and the parent's state."""
    plan = plan_run(Settings(**{"fork": parent, "kimg": 1} | flags), dry_run=True)
    engine = forked(plan, Processes(plan.device)).engine
    common, (own,) = state.load_state(parent, plan.parent.images)
    return engine, common["trainer"], own


def test_a_fork_that_changes_nothing_is_the_run_continued_and_leaves_it_alone(parent):
    before = contents(parent)
    child = fork(parent)
    assert contents(parent) == before
    assert (child.name[-9:], options(child)["parent"]) == ("fork00000", {"run": parent.name, "images": 40})
    assert [line["Progress/tick"]["mean"] for line in ticks(child)] == [len(ticks(parent))]
    extend(parent)
    assert_same_training(child, parent)


def test_other_settings_take_effect_on_the_whole_state(parent):
    engine, common, own = forked_engine(parent, glr=0.5, gamma=7, bmc_rho1=0, nf_lambda=0, weight_decay=0.01)
    found, found_own = engine.state()
    for name in ("G", "D", "G_ema", "G_optimizer", "D_optimizer", "augment"):
        torch.testing.assert_close(found[name], common[name], rtol=0, atol=0)
    torch.testing.assert_close(*({name: one[name] for name in ("ada", "path_length")} for one in (found_own, own)))
    assert engine.images_seen == 40
    assert engine.optimizers["G"].rate == pytest.approx(0.4)
    assert list(found_own["controllers"]) == ["NegativeMomentum", "Derivative"]


@pytest.mark.parametrize(
    "flags",
    [
        "--batch=12 --nf-buffer=1",
        "--aug=fixed --p=0.3 --seed=5",
        "--aug=diffaugment --loss=hinge --d-steps=2",
        "--freezed=2 --fp32=1",
        "--bmc-form=drift --bmc-rho2=0.01 --nf-lambda=0",
        "--cfg=auto --mirror=1 --subset=12 --batch-gpu=2",
    ],
)
def test_a_fork_trains_and_continues_exactly(parent, flags):
    whole, parts = fork(parent, *flags.split(), "--kimg=0.064"), fork(parent, *flags.split(), "--kimg=0.048")
    shutil.rmtree(parent)
    extend(parts, 0.064)
    assert_same_training(parts, whole)
    assert load_snapshot(last_snapshot(whole)).images_seen == 64


def test_settings_that_live_in_the_state_are_the_forks_own(parent):
    engine, _, own = forked_engine(parent, aug="fixed", p=0.25, seed=5, nf_buffer=2)
    assert engine.augment.p == 0.25
    assert not torch.equal(engine.streams.latents.get_state(), own["streams"]["latents"])
    assert torch.equal(
        engine.controllers[2].fakes.samples, own["controllers"]["NegativeFeedback"]["fakes.samples"][:16]
    )
    fixed = fork(parent, "--aug=fixed", "--p=0.25", "--kimg=0.048")
    assert [forked_engine(fixed, aug=aug)[0].augment.p for aug in ("ada", "noaug")] == [0.25, 0]


def test_frozen_layers_leave_the_others_their_moments_and_momentum_starts_at_rest(parent):
    engine, common, _ = forked_engine(parent, freezed=2)
    moments = engine.optimizers["D"].state_dict()
    expected = {str(int(index) - 4): entry for index, entry in common["D_optimizer"].items() if int(index) >= 4}
    torch.testing.assert_close(moments, expected, rtol=0, atol=0)
    assert torch.equal(engine.controllers[0].before, torch.cat([weight.flatten() for weight in engine.D.parameters()]))


def test_bmc_added_by_a_fork_has_its_usual_limit_and_keeps_ds_logits(pictures, tmp_path):
    plain = tmp_path / "runs"
    flags = "--cfg=sngan", "--cmax=8", "--batch=4", "--metrics=none", "--workers=0", "--kimg=0.008", "--device=cpu"
    succeed("train", f"--data={pictures}", f"--outdir={plain}", *flags)
    (run,) = plain.iterdir()
    assert forked_engine(run, bmc_rho1=0.1)[0].settings.bmc_limit == 2
    drifting = fork(run, "--bmc-rho1=0.5", "--bmc-form=state", "--kimg=0.016")
    gains = [forked_engine(drifting, dlr=rate)[0].D.output_layer(torch.ones(())) for rate in (2e-4, 1e-2)]
    assert gains[0] == pytest.approx(gains[1].item())
    assert gains[0] != pytest.approx(1, abs=0.01)
    assert "lose their gain" in succeed("train", f"--fork={drifting}", "--bmc-rho1=0", "--kimg=0.02")


def test_another_preset_changes_only_what_the_two_differ_in(pictures, tmp_path):
    run = train(pictures, tmp_path, "--cfg=paper1024", "--glr=0.01", "--kimg=0.008")
    settings = forked_engine(run, cfg="stylegan2")[0].settings
    assert (settings.gamma, settings.glr, settings.cmax) == (10, 0.01, 8)


def test_a_fork_may_take_other_pictures(parent, tmp_path):
    data = write_pictures(tmp_path / "more", count=30)
    assert options(fork(parent, f"--data={data}"))["data_fingerprint"] != options(parent)["data_fingerprint"]


def test_a_requeued_fork_finds_itself_although_its_parent_has_trained_on(parent):
    child = fork(parent, "--gamma=3", "--resume=auto", "--kimg=0.048")
    extend(parent, 0.048)
    assert fork(parent, "--gamma=3", "--resume=auto") == child
    assert state.saved_images(child) == [56, 48]
    newer = fork(parent, "--gamma=4", "--resume=auto")
    assert options(newer)["parent"]["images"] == 48
    succeed("train", f"--fork={min(parent.glob('training-state-*'))}", "--gamma=4", "--resume=auto", "--kimg=0.056")
    assert options(max(parent.parent.glob("0*")))["parent"]["images"] == 40


def test_a_fork_that_died_before_its_first_save_begins_again(parent, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(state, "_write", lambda *_: 1 / 0)
        assert command("train", f"--fork={parent}", "--kimg=0.056").exit_code == 1
    child = max(parent.parent.glob("0*"))
    assert "give its --fork command again" in refusal("train", f"--resume={child}")
    assert fork(parent, "--resume=auto") == child
    assert state.saved_images(child) == [56, 40]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--cmax=16", "shape alone, but in G"),
        ("--cond=0", "shape alone"),
        ("--resolution=8", "shape alone"),
        ("--kimg=0.04", "give a larger --kimg"),
        ("--resume=ffhq256", "no --resume but auto"),
        ("--fork=nowhere", "neither a run directory"),
    ],
)
def test_what_cannot_be_forked_is_refused_before_anything_is_made(parent, flags, cause):
    assert cause in refusal("train", f"--fork={parent}", "--kimg=1", flags)
    assert list(parent.parent.iterdir()) == [parent]
