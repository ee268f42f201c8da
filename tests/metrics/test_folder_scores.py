"""calc_metrics.py --images."""

import json

import pytest
from helpers import command, last_snapshot, records, refusal, succeed, write_pictures
from PIL import Image

from stylegan2ada_bmc.metrics import features
from stylegan2ada_bmc.storage.records import format_score


def test_a_folder_of_a_networks_samples_gets_the_networks_score(
    finished_run, pictures, tmp_path, resnet_flag, monkeypatch
):
    seen, detect = [], features.Features.detect
    monkeypatch.setattr(features.Features, "detect", lambda self, batch: seen.append(batch) or detect(self, batch))
    network = tmp_path / "network.safetensors"
    network.write_bytes(last_snapshot(finished_run).read_bytes())
    flags = f"--data={pictures}", "--metrics=fd_resnet18", resnet_flag, "--device=cpu"
    (of_network,) = records(succeed("calc_metrics", f"--network={network}", "--metric-samples=12", *flags))
    (tmp_path / "out").mkdir()
    for seed, sample in enumerate(seen[-1]):
        Image.fromarray(sample.byte().permute(1, 2, 0).numpy()).save(tmp_path / f"out/seed{seed:04d}.png")
    result = command("calc_metrics", f"--images={tmp_path}/out", *flags)
    record = json.loads(result.stdout)
    assert record["results"] == pytest.approx(of_network["results"], rel=1e-4)
    assert (record["num_samples"], record["data_sha256"]) == (12, of_network["data_sha256"])
    score = format_score(record["results"]["fd_resnet18"])
    assert f"fd_resnet18 {score} (12 samples against 24 real pictures)" in result.stderr


def test_a_folder_covers_itself_and_two_sizes_are_compared_only_when_asked(tmp_path, pretrained, resnet_flag):
    small, large = (write_pictures(tmp_path / str(size), count=10, size=size) for size in (16, 32))
    line = "calc_metrics", f"--images={small}", "--device=cpu", resnet_flag
    weights = f"--metric-weights=vgg16={pretrained('vgg16.tv_in1k')}"
    (coverage,) = records(succeed(*line, f"--data={small}", "--metrics=pr50k3_full", weights))
    assert coverage["results"] == {"pr10n3_full_torchvision_precision": 1, "pr10n3_full_torchvision_recall": 1}
    line += f"--data={large}", "--metrics=fd_resnet18"
    assert "give --resolution=16" in refusal(*line)
    assert records(succeed(*line, "--resolution=16"))[0]["results"]["fd_resnet18"] > 0


def test_the_inception_score_needs_no_real_pictures(pictures, random_inception):
    flags = "--metrics=is50k", "--metric-samples=10", f"--metric-weights=inception={random_inception}", "--device=cpu"
    (record,) = records(succeed("calc_metrics", f"--images={pictures}", *flags))
    assert (record["metric"], record["num_samples"], record["num_reals"]) == ("is10n_other_weights", 10, 0)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--images=a --data=a --metrics=fd_resnet18,ppl2_wend", "ppl2_wend follows paths"),
        ("--images=a", "give those as --data"),
        ("--images=a --data=a --metric-samples=11", "more than the 10 pictures"),
        ("--images=few --data=a", "at least 10 pictures, and few has 3"),
        ("--images=a --data=absent", "absent does not exist"),
        ("--images=with-grid --data=a --resolution=16", "grid.png is taken for a grid"),
        ("--images=a --network=n.pkl", "cannot go with --network"),
        ("--images=a --self-check", "cannot go with --self-check"),
        ("--network=n.pkl --resolution=16", "goes with --images"),
    ],
)
def test_what_has_no_meaning_is_refused(tmp_path, monkeypatch, flags, cause):
    monkeypatch.chdir(tmp_path)
    for name, count in (("a", 10), ("few", 3), ("with-grid", 10)):
        write_pictures(tmp_path / name, count=count)
    Image.new("RGB", (64, 64)).save("with-grid/grid.png")
    assert cause in refusal("calc_metrics", *flags.split(), "--device=cpu")
