"""What is loaded to be checked is not loaded again to be used."""

from collections import Counter

import safetensors.torch
import timm
from helpers import last_snapshot, succeed
from runs import only_run

from stylegan2ada_bmc.metrics import detectors
from stylegan2ada_bmc.models.backbone import Backbone
from stylegan2ada_bmc.run.callbacks import curves
from stylegan2ada_bmc.snapshots import locate

TINY = "--cmax=8", "--batch=2", "--workers=0", "--device=cpu", "--kimg=0.004"


def counting(monkeypatch, *places):
    calls = Counter()
    for owner, name in places:
        function = getattr(owner, name)

        def counted(*arguments, name=name, function=function):
            calls[name] += 1
            return function(*arguments)

        monkeypatch.setattr(owner, name, counted)
    return calls


def test_a_short_run_reads_its_network_and_detector_and_draws_its_curves_once(pictures, tmp_path, monkeypatch):
    succeed("train", f"--data={pictures}", f"--outdir={tmp_path / 'a'}", *TINY, "--metrics=none")
    weights = tmp_path / "resnet18.safetensors"
    safetensors.torch.save_file(timm.create_model("resnet18").state_dict(), weights)
    start = f"--resume={last_snapshot(only_run(tmp_path / 'a'))}"
    metric = "--metrics=fd_resnet18", "--metric-samples=16", f"--metric-weights=resnet18={weights}"
    calls = counting(monkeypatch, (locate, "OpenedNetwork"), (detectors, "read_weights"), (curves, "draw_curves"))
    output = succeed("train", f"--data={pictures}", f"--outdir={tmp_path / 'b'}", *TINY, start, *metric)
    assert calls == {"OpenedNetwork": 1, "read_weights": output.count("Scores at"), "draw_curves": 1}


def test_the_backbone_is_loaded_once(pictures, tmp_path, monkeypatch, family_flags):
    flags = *family_flags("projected-fastgan-lite"), "--resolution=32", "--batch=2", "--kimg=0.002"
    calls = counting(monkeypatch, (Backbone, "load"))
    succeed("train", f"--data={pictures}", f"--outdir={tmp_path}", *flags)
    assert calls == {"load": 1}
