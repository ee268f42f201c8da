"""A caller's own code, and the caller's switches, on the GPU path."""

import pytest
import torch
from golden import REPO
from runs import assert_same_training
from torch import nn

import stylegan2ada_bmc as gan


@pytest.fixture
def tiny(tmp_path):
    sizes = {"cmax": 8, "z_dim": 8, "w_dim": 8, "batch": 4, "resolution": 8, "mapping_layers": 1, "aug": "noaug"}
    return sizes | {"data": "smileys", "outdir": tmp_path, "metrics": [], "device": "cuda:1", "workers": 0}


class Tally(gan.Controller):
    """Its term changes its buffer, as one that a graph replays may."""

    replayable_in = ("Gmain", "Dmain")

    def __init__(self):
        super().__init__()
        self.register_buffer("passes", torch.zeros(()))

    def discriminator_terms(self, seen):
        self.passes += 1
        return {"Loss/D/tally": 0.01 * self.passes.clone() * seen.real_logits.square().mean()}


def test_own_controllers_train_alike_with_graphs_and_without(tiny, capsys):
    spring = f"{REPO}/examples/logit_spring.py:LogitSpring"
    for controller in (Tally, spring):
        flags = tiny | {"controller": controller, "kimg": 0.032, "g_reg_interval": 2, "d_reg_interval": 2}
        assert_same_training(*(gan.train(**flags, graphs=on).directory for on in (True, False)))
    assert "without a CUDA graph" not in capsys.readouterr().err


class NoisyJudge(nn.Module):
    def __init__(self, config):
        super().__init__()
        self.dense = nn.Linear(config.img_channels * config.size.pixels, 1)

    def forward(self, images, c):
        return self.dense((images + torch.randn(images.shape, device=images.device)).flatten(1))


def test_an_own_network_repeats_and_the_switches_are_put_back(tiny):
    def switches():
        cudnn, matmul = torch.backends.cudnn, torch.backends.cuda.matmul
        return cudnn.benchmark, cudnn.allow_tf32, matmul.allow_tf32, torch.cuda.current_device()

    before = switches()
    runs = [gan.train(**tiny, discriminator=NoisyJudge, kimg=0.008, allow_tf32=True) for _ in range(2)]
    assert switches() == before
    assert_same_training(*(run.directory for run in runs))
