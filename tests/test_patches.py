"""patches/run_checkout.py against real checkouts."""

import json
import subprocess
from functools import partial

import pytest
import torch
from golden import REPO, assert_near
from helpers import in_checkout, last_snapshot, script, succeed, ticks, train

from stylegan2ada_bmc.config.settings import Settings
from stylegan2ada_bmc.run.assembly import new_engine
from stylegan2ada_bmc.run.origin import plan_run
from stylegan2ada_bmc.runtime.processes import Processes
from stylegan2ada_bmc.snapshots import load_snapshot

HELPERS, PATCHES = REPO / "tests/in_checkout", REPO / "patches"
RNG = torch.Generator().manual_seed(0)
PIXELS, LABELS = torch.randint(256, (8, 3, 16, 16), generator=RNG), torch.eye(3)[torch.arange(8) % 3]
INPUTS = {
    "real_img": PIXELS / 127.5 - 1,
    "real_c": LABELS,
    "gen_z": torch.randn(8, 512, generator=RNG),
    "gen_c": LABELS.flip(0),
}


@pytest.fixture(scope="module")
def network(pictures, tmp_path_factory):
    return last_snapshot(train(pictures, tmp_path_factory.mktemp("runs"), "--cond=1", "--fp32=1"))


@pytest.fixture
def their_gradients(checkout, network, pictures, tmp_path):
    succeed("export", f"--network={network}", f"--dest={tmp_path}/net.pkl", f"--checkout={checkout[0]}")

    def run(phases, flags=None):
        case = {"tool": checkout[0], "network": f"{tmp_path}/net.pkl", "data": str(pictures), "inputs": INPUTS}
        torch.save(case | {"phases": phases, "flags": flags}, tmp_path / "case.pt")
        in_checkout(
            checkout[1], HELPERS / "gradients.py", tmp_path / "case.pt", tmp_path / "out.pt", *[PATCHES] * bool(flags)
        )
        return torch.load(tmp_path / "out.pt")

    return run


def test_without_a_controllers_effect_the_gradients_are_upstreams(their_gradients):
    phases = ["Gmain", "Greg", "Dmain", "Dreg", "Dboth"]
    expected, _ = their_gradients(phases)
    # At zero the subclass is left out. A vanishing gain puts it in, and must change nothing either.
    for gain in (0, 1e-30):
        for found, wanted in zip(their_gradients(phases, {"bmc_rho1": gain, "bmc_rho2": 0})[0], expected, strict=True):
            assert_near(found, wanted, 2e-4)


@pytest.mark.parametrize(
    "more", [{"bmc_limit": 0.001}, {}, {"bmc_form": "state", "nf_lambda": 1}], ids=["pulled", "gradual", "state-nf"]
)
def test_with_controllers_the_gradients_are_ours(their_gradients, network, pictures, more):
    flags = {"bmc_rho1": 0.1, "bmc_rho2": 0.01} | more
    found, found_head = their_gradients(["Gmain", "Dmain"] * 2, flags)

    run = {"data": str(pictures), "cond": True, "cbase": 64, "cmax": 8, "batch": 8, "batch_gpu": 4, "fp32": True}
    run |= {"resume": str(network), "aug": "noaug", "style_mixing": 0, "metrics": (), "device": "cpu"}
    engine = new_engine(plan_run(Settings(**run | flags)), Processes(torch.device("cpu")))
    engine.phases = [phase for phase in engine.phases if phase.interval == 1]
    engine.G.synthesis.forward = partial(engine.G.synthesis.forward, noise_mode="const")
    latents, labels = (iter(INPUTS[name].split(4) * 4) for name in ("gen_z", "gen_c"))
    engine.objectives.normal, engine.draw_labels = lambda *_: next(latents), lambda _: next(labels)
    expected = []
    for optimizer in engine.optimizers.values():
        parameters = sorted(optimizer.network.named_parameters())
        optimizer.rule.step = lambda parameters=parameters: expected.append(
            torch.cat([p.grad.flatten() for _, p in parameters])
        )
    for _ in range(2):
        engine.iterate(PIXELS, LABELS)
    for theirs, ours in zip(found, expected, strict=True):
        assert_near(theirs / 2, ours, 2e-4)  # they sum the two passes, and we average
    assert_near(found_head, engine.D.b4.out.weight, 1e-5)
    is_rescaled = not torch.equal(found_head, load_snapshot(network).networks["D"].tensors["b4.out.weight"])
    assert is_rescaled == (more.get("bmc_form") == "state")


def test_their_train_py_runs_and_the_checkout_is_untouched(checkout, pictures, tmp_path):
    def state():
        return subprocess.run(["find", checkout[1], "-type", "f", "-printf", "%p %T@\n"], capture_output=True).stdout

    before = state()
    theirs = "--cfg=stylegan2 --gpus=1 --gamma=1 --cbase=64 --cmax=8" if checkout[0] == "stylegan3" else "--cfg=auto"
    flags = f"{theirs} --batch=4 --metrics=none --fp32=1 --workers=1 --aug=fixed --p=0.5 --snap 9"
    ours = "--bmc-rho1=0.1 --bmc-rho2 0.01 --bmc-form=state --nf-lambda=1"
    line = (
        PATCHES / "run_checkout.py",
        checkout[1],
        f"--data={pictures}",
        f"--outdir={tmp_path}",
        *f"{flags} {ours}".split(),
    )
    result = script(HELPERS / "without_cuda.py", *line, cwd=tmp_path)
    assert result.returncode == 0, result.stdout + result.stderr
    (run,) = tmp_path.iterdir()
    assert run.name.endswith("-bmc0.1-0.01-state-nf1")
    assert (
        json.loads((run / "training_options.json").read_text())["loss_kwargs"]["controllers"]["flags"]["nf_buffer"]
        == 100
    )
    assert [sum(line[name]["num"] for line in ticks(run)) for name in ("BMC/factor", "Loss/D/nf")] == [8, 8]
    assert load_snapshot(last_snapshot(run)).networks["G_ema"].build()(torch.randn(1, 512)).isfinite().all()
    assert state() == before


def test_a_folder_that_is_no_checkout_is_refused(tmp_path):
    result = script("patches/run_checkout.py", tmp_path, "--outdir=x")
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "not one of NVIDIA's checkouts" in result.stderr
