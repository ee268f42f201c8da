"""A user's own controller, loss and networks."""

import signal

import pytest
import torch
from golden import REPO
from helpers import TINY, last_snapshot, refusal, succeed, ticks, train
from jobs import Job
from runs import assert_same_training, only_run, options
from torch import nn
from torch.nn.functional import softplus

import stylegan2ada_bmc as gan
from stylegan2ada_bmc import InputError
from stylegan2ada_bmc.run import state
from stylegan2ada_bmc.snapshots import load_snapshot

SPRING = f"--controller={REPO}/examples/logit_spring.py:LogitSpring"


def test_a_controller_in_a_users_file_trains_stops_and_continues_on_two_processes(pictures, tmp_path):
    line = "train", f"--data={pictures}", *TINY, "--gpus=2", "--tick=0.04", f"{SPRING}:gain=2,memory=.5"
    job = Job(tmp_path / "output", *line, f"--outdir={tmp_path}/parts").wait_for("tick 1 ")
    assert job.signal_group(signal.SIGTERM).status() == 128 + signal.SIGTERM, job.output
    run = only_run(tmp_path / "parts")
    stopped_at = state.saved_images(run)[0]
    assert "give --controller=FILE.py:LogitSpring again" in refusal("train", f"--resume={run}")
    # The stored budget is the preset's, so the rest is trained by a callback's leave.
    enough = type(
        "Enough", (gan.Callback,), {"on_tick": lambda _, now, __: now.kimg > stopped_at / 1000 and gan.Verdict.STOP}
    )
    gan.train(resume=run, controller=SPRING.partition("=")[2], callbacks=[enough()])
    end = state.saved_images(run)[0]
    assert end > stopped_at
    succeed(*line, f"--outdir={tmp_path}/whole", f"--kimg={end / 1000}")
    assert_same_training(run, only_run(tmp_path / "whole"))
    assert run.name.endswith("-LogitSpring")
    gaps = [share["controllers"]["LogitSpring"]["gap"] for share in state.load_state(run, end)[1]]
    assert gaps[0] == gaps[1] != 0
    assert ticks(run)[-1]["Loss/D/spring"]["mean"] != 0


def test_continuing_and_forking_need_the_code_again_but_not_its_options(pictures, tmp_path):
    run = train(pictures, tmp_path, f"{SPRING}:gain=2", "--kimg=0.016")
    for flag in ("resume", "fork", "config"):
        assert "--controller=FILE.py:LogitSpring again" in refusal("train", f"--{flag}={run}", "--kimg=1")
    assert "conflicts with" in refusal("train", f"--resume={run}", f"{SPRING}:gain=3")
    succeed("train", f"--fork={run}", "--kimg=0.024", f"{SPRING}:memory=0.5")
    succeed("train", f"--fork={run}", "--kimg=0.024", "--controller=none")
    assert [options(path)["settings"]["own_controllers"] for path in sorted(tmp_path.iterdir())] == [
        {"LogitSpring": {"gain": 2}},
        {"LogitSpring": {"gain": 2, "memory": 0.5}},
        {},
    ]


def test_a_name_in_a_file_is_never_imported(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    source = (REPO / "examples/logit_spring.py").read_text()
    (tmp_path / "my_module.py").write_text(f"{source}\nopen('imported', 'w').close()")
    for name in ("my_module:LogitSpring", "my_module.py:LogitSpring", "my_module.LogitSpring", "my_module"):
        (tmp_path / "run.toml").write_text(f'cfg = "demo"\n[own-controllers."{name}"]')
        assert "never loaded by a name" in refusal("train", "--config=run.toml", "-n")
    assert not (tmp_path / "imported").exists()
    (tmp_path / "run.toml").write_text('cfg = "demo"\nown-controllers.LogitSpring.gain = 0.25')
    assert "LogitSpring, gain 0.25" in succeed("train", "--config=run.toml", "--controller=my_module:LogitSpring", "-n")
    assert (tmp_path / "imported").exists()


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--controller=mine.py", "should be FILE.py:CLASS"),
        ("--controller=nowhere.py:Mine", "no file at nowhere.py"),
        ("--controller=no_such_module:Mine", "cannot be imported"),
        (SPRING + "s", "has no LogitSprings"),
        (SPRING.replace(":LogitSpring", ":Tensor"), "takes a subclass"),
        (SPRING + ":gian=1", "unexpected keyword argument 'gian'"),
        (SPRING + ":0.1", "as NAME=VALUE"),
    ],
)
def test_a_faulty_controller_is_refused_before_anything_is_made(flag, message, tmp_path):
    assert message in refusal("train", "--cfg=demo", f"--outdir={tmp_path}/runs", flag)
    assert not (tmp_path / "runs").exists()


class Painter(nn.Module):
    def __init__(self, config):
        super().__init__()
        self.shape = config.img_channels, config.size.height, config.size.width
        self.dense = nn.Linear(config.z_dim + config.c_dim, config.img_channels * config.size.pixels)
        self.dense.bias.requires_grad_(False)

    def forward(self, z, c):
        return self.dense(torch.cat([z, c], 1)).tanh().view(-1, *self.shape)


class Judge(nn.Module):
    def __init__(self, config):
        super().__init__()
        inputs = config.img_channels * config.size.pixels
        self.layers = nn.Sequential(nn.Flatten(), nn.Dropout(), nn.Linear(inputs, 8), nn.SiLU(), nn.Linear(8, 1))

    def forward(self, images, c):
        return self.layers(images)[:, 0]


@pytest.fixture
def own(pictures, tmp_path):
    places = {"data": pictures, "outdir": tmp_path, "workers": 0, "metrics": [], "device": "cpu", "cond": True}
    code = {"generator": Painter, "discriminator": Judge}
    return places | code | {"z_dim": 4, "batch": 8, "resolution": "12x8", "bmc_rho1": 0.1, "bmc_form": "state"}


def test_own_networks_continue_exactly_and_open_with_their_class(own, tmp_path):
    whole, parts = (gan.train(**own, kimg=kimg) for kimg in (0.032, 0.016))
    with pytest.raises(InputError, match="the generator Painter, and code is never loaded"):
        gan.train(resume=parts.directory)
    torch.manual_seed(1)  # which D's dropout must not notice
    gan.train(resume=parts.directory, kimg=0.032, generator=Painter, discriminator=Judge)
    assert_same_training(whole.directory, parts.directory)

    first, last = (gan.load_generator(path, generator=Painter).body.dense for path in whole.snapshots)
    assert torch.equal(first.bias, last.bias)
    assert not torch.equal(first.weight, last.weight)
    G = gan.load_generator(whole.snapshots[-1], generator=Painter)
    assert G(torch.zeros(2, 4), torch.eye(3)[:2]).shape == (2, 3, 8, 12)
    with pytest.raises(InputError, match="Judge does not fit the stored Painter"):
        gan.load_generator(whole.snapshots[-1], generator=Judge)
    flags = f"--network={whole.snapshots[-1]}", "--seeds=0", "--class=0", f"--outdir={tmp_path}/out"
    assert "of the class Painter, whose code is not in the file" in refusal("generate", *flags)

    fork = gan.train(fork=whole.directory, kimg=0.04, bmc_rho1=0, generator=Painter, discriminator=Judge)
    tuned = gan.train(**own, resume=fork.snapshots[-1], kimg=0.008)
    assert "G: 1 layers kept" in (tuned.directory / "log.txt").read_text()


def test_a_generator_of_the_wrong_shape_is_refused(own):
    flat = type("Flat", (Painter,), {"forward": lambda self, z, c: z})
    with pytest.raises(InputError, match=r"Flat draws images of shape \[4\], and the data's are \[3, 8, 12\]"):
        gan.train(**own | {"generator": flat})


def test_an_own_loss_is_the_one_that_trains(pictures, tmp_path):
    def run(loss):
        sizes = {"cbase": 64, "cmax": 8, "batch": 8, "kimg": 0.016, "workers": 0, "metrics": [], "device": "cpu"}
        return gan.train(data=pictures, outdir=tmp_path, loss=loss, **sizes).directory

    mine = run(gan.Objective(lambda a, b: softplus(-a) + softplus(b), lambda a, b: -softplus(b), name="saturating"))
    assert_same_training(mine, run("minimax"))
    assert load_snapshot(last_snapshot(mine)).options["settings"]["own_loss"] == "saturating"
    assert "train(loss=...)" in refusal("train", f"--resume={mine}")
    assert "Objective:     hinge" in succeed("train", f"--fork={mine}", "--loss=hinge", "--kimg=1", "-n")
