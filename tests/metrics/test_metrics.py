"""The formulas against upstream's numbers, and the metrics end to end on real networks."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from golden import Golden, assert_near
from helpers import (
    TINY,
    command,
    last_snapshot,
    records,
    refusal,
    script,
    serving,
    succeed,
    ticks,
    train,
    write_pictures,
)
from PIL import Image
from tensorflow_cifar import write_tensorflow_cifar

from stylegan2ada_bmc.config.metrics import METRICS
from stylegan2ada_bmc.config.settings import Settings
from stylegan2ada_bmc.data.catalogue import open_source
from stylegan2ada_bmc.data.dataset import Dataset, DatasetInfo
from stylegan2ada_bmc.metrics import detectors, features, formulas, lpips, self_check
from stylegan2ada_bmc.metrics.evaluate import evaluate
from stylegan2ada_bmc.metrics.request import Request, make_request
from stylegan2ada_bmc.run.plan import plan_metrics
from stylegan2ada_bmc.runtime.processes import Processes
from stylegan2ada_bmc.snapshots import load_snapshot
from stylegan2ada_bmc.storage.files import CACHE_VARIABLE, cache_dir, sha256_of


def moments_of(rows):
    moments = formulas.Moments()
    for batch in np.array_split(rows, 3):
        moments.add(batch)
    return moments.result()


def test_formulas_match_upstream(monkeypatch):
    monkeypatch.setattr(formulas, "_BLOCK", 64)
    data = Golden("metrics")
    real, fake = data.arrays["real"], data.arrays["gen"]
    found = {
        "real_mean": moments_of(real)[0],
        "gen_cov": moments_of(fake)[1:],
        "fid": formulas.frechet_distance(moments_of(real), moments_of(fake)),
        "fid_singular": formulas.frechet_distance(moments_of(real[:20]), moments_of(fake[:16])),
        "kid": formulas.squared_mmd(real[:200], fake),
        "precision": formulas.coverage(real.astype(np.float16), fake.astype(np.float16)),
        "recall": formulas.coverage(fake.astype(np.float16), real.astype(np.float16)),
        **dict(zip(["is_mean", "is_std"], formulas.inception_score(data.arrays["probs"]), strict=True)),
    }
    for key, value in found.items():
        assert_near(torch.tensor(value, dtype=torch.float64), data[key], 1e-5, key)


def test_path_length_helpers():
    assert formulas.trimmed_mean(np.array([-1e9, *range(199), 1e9])) == 99
    halfway = formulas.slerp(torch.tensor([[2.0, 0]]), torch.tensor([[0, 5.0]]), torch.tensor([[1 / 3]]))
    assert halfway[0].tolist() == pytest.approx([3**0.5 / 2, 0.5])


@pytest.mark.parametrize("width", [32, 48])
def test_lpips_is_torch_fidelitys(width, pretrained, monkeypatch):
    from torch_fidelity import sample_similarity_lpips as theirs

    path = pretrained("vgg16.tv_in1k")
    vgg = detectors.load_detector("vgg16", path).extractor.model
    monkeypatch.setattr(theirs, "torchvision_load_pretrained_vgg16", lambda: vgg)
    monkeypatch.setattr(theirs, "load_state_dict_from_url", lambda *_, **__: lpips.channel_weights())
    a, b = torch.rand(2, 3, 3, 32, width, generator=torch.Generator().manual_seed(0)) * 255
    ours = detectors.load_detector("lpips", path)
    distances = (ours(a / 127.5 - 1) - ours(b / 127.5 - 1)).square().sum(1)
    assert_near(distances, theirs.SampleSimilarityLPIPS("lpips")(a, b), 1e-4)


@pytest.fixture(scope="module")
def few(tmp_path_factory):
    return write_pictures(tmp_path_factory.mktemp("few") / "few", count=6)


@pytest.fixture
def measure(finished_run, tmp_path):
    network = shutil.copy(last_snapshot(finished_run), tmp_path)
    return lambda *flags: records(succeed("calc_metrics", f"--network={network}", "--device=cpu", *flags))


def test_the_inception_metrics_and_the_names_that_they_earn(measure, few, random_inception, monkeypatch):
    flags = f"--data={few}", "--metric-samples=10", f"--metric-weights=inception={random_inception}"
    found = measure("--metrics=fid50k_full,kid50k,is50k", "--mirror=1", *flags)
    assert [(list(record["results"]), record["num_samples"], record["num_reals"]) for record in found] == [
        (["fd10n_full_other_weights"], 10, 6),
        (["kid10n_other_weights"], 10, 10),
        (["is10n_other_weights_mean", "is10n_other_weights_std"], 10, 0),
    ]
    assert all(np.isfinite(list(record["results"].values())).all() for record in found)

    monkeypatch.setattr(detectors, "INCEPTION_2015_SHA256", found[0]["weights_sha256"])
    for samples, name in ((None, "fid50k_full"), (5000, "fid5k_full")):
        assert (
            make_request("fid50k_full", samples, {"inception": random_inception}, torch.device("cpu"), 9).name == name
        )


def test_the_vgg_metrics_on_real_weights(measure, few, pretrained):
    flags = f"--data={few}", "--metric-samples=10", f"--metric-weights=vgg16={pretrained('vgg16.tv_in1k')}"
    coverage, *paths = measure("--metrics=pr50k3_full,ppl2_wend,ppl_zfull", *flags)
    assert list(coverage["results"]) == ["pr10n3_full_torchvision_precision", "pr10n3_full_torchvision_recall"]
    assert [list(record["results"]) for record in paths] == [["ppl2_wend_torchvision"], ["ppl_zfull_torchvision"]]
    assert all(0 <= share <= 1 for share in coverage["results"].values())
    assert all(0 < next(iter(record["results"].values())) < 1e6 for record in paths)


def test_no_score_on_our_vgg16_has_one_of_nvidias_names(pretrained, monkeypatch):
    files = {"vgg16": pretrained("vgg16.tv_in1k")}
    monkeypatch.setattr(detectors, "load_detector", lambda *_: None)  # half a gigabyte each time
    for name in (name for name in METRICS if name.startswith(("pr", "ppl"))):
        assert make_request(name, None, files, torch.device("cpu"), 9).name == f"{name}_torchvision"


class Still(torch.nn.Module):
    """A generator that always gives one picture."""

    z_dim = 2

    def __init__(self, picture):
        super().__init__()
        self.picture = picture

    def mapping(self, z, c):
        return z[:, None]

    def synthesis(self, ws, **_):
        return self.picture.expand(len(ws), -1, -1, -1)


@pytest.mark.parametrize(
    ("side", "name", "seen"),
    [
        (32, "ppl_wend", 16),
        (256, "ppl_wfull", 128),
        (512, "ppl_zend", 128),
        (1024, "ppl_zfull", 128),
        (256, "ppl2_wend", 256),
        (1024, "ppl2_wend", 256),
    ],
)
def test_path_length_crops_and_reduces_as_nvidia_does(side, name, seen, few, monkeypatch):
    shown = []
    detector = torch.nn.Flatten()
    detector.register_forward_pre_hook(lambda _, inputs: shown.append(inputs[0]))
    monkeypatch.setattr(features, "load_detector", lambda *_: detector)
    picture = torch.rand(1, 1, side, side, generator=torch.Generator().manual_seed(0))
    request = Request(name, METRICS[name], 1, Path(), "")
    evaluate(request, Still(picture), Dataset(open_source(str(few))), Processes(torch.device("cpu")))
    box = (side // 4, 3 * side // 8, 3 * side // 4, 7 * side // 8) if name != "ppl2_wend" else (0, 0, side, side)
    expected = Image.fromarray(picture[0, 0].numpy()).resize((seen, seen), Image.Resampling.BOX, box)
    assert_near(shown[0][0, 0], torch.tensor(np.asarray(expected)), 1e-6)


def test_dinov2_on_real_weights(measure, few, pretrained):
    weights = f"--metric-weights=dinov2={pretrained('vit_small_patch14_dinov2.lvd142m')}"
    (record,) = measure("--metrics=fd_dinov2", f"--data={few}", "--metric-samples=10", weights)
    assert record["results"]["fd_dinov2"] > 0


def test_a_generators_own_images_score_better_than_other_pictures(
    measure, finished_run, pictures, tmp_path, resnet_flag
):
    for label in range(3):
        seeds = f"--seeds={40 * label}-{40 * label + 39}"
        succeed(
            "generate",
            f"--network={last_snapshot(finished_run)}",
            seeds,
            f"--class={label}",
            f"--outdir={tmp_path}/own/{label}",
        )
    flags = "--metrics=fd_resnet18", "--metric-samples=128", resnet_flag
    (own,), (other,) = measure(*flags, f"--data={tmp_path}/own"), measure(*flags, f"--data={pictures}")
    assert own["results"]["fd_resnet18"] < other["results"]["fd_resnet18"] / 2


def test_two_processes_give_one_processs_score(measure, tmp_path, resnet_flag):
    data = write_pictures(tmp_path / "data", count=150)
    flags = "--metrics=fd_resnet18", "--metric-samples=140", resnet_flag, f"--data={data}"
    (alone,) = measure(*flags)
    shutil.rmtree(cache_dir() / "features")
    result = script(
        "calc_metrics.py", f"--network={next(tmp_path.glob('network-*'))}", "--gpus=2", "--device=cpu", *flags
    )
    (shared,) = records(result.stdout)
    assert shared["num_gpus"] == 2
    assert shared["results"] == pytest.approx(alone["results"], rel=1e-6)


def test_real_statistics_are_cached_by_content_and_limits(measure, tmp_path, resnet_flag, monkeypatch):
    passes, reals = [], features.Features.reals
    monkeypatch.setattr(features.Features, "reals", lambda self, items: passes.append(len(items)) or reals(self, items))
    data = write_pictures(tmp_path / "data", count=47)

    def score(path, samples=12):
        return measure("--metrics=fd_resnet18", f"--metric-samples={samples}", resnet_flag, f"--data={path}")[0][
            "results"
        ]

    first = score(data)
    assert score(shutil.copytree(data, tmp_path / "moved")) == first
    score(data, samples=10)
    Image.new("RGB", (16, 16)).save(data / "005.png")
    assert score(data) != first
    assert passes == [47, 40, 47]


@pytest.mark.parametrize("metric", ["fd_resnet18", "kid50k_full"])
def test_a_damaged_feature_cache_is_rebuilt(metric, few, finished_run, tmp_path, monkeypatch):
    monkeypatch.setenv(CACHE_VARIABLE, str(tmp_path))
    detector = torch.nn.Flatten()
    detector.register_forward_hook(lambda _, __, rows: rows[:, :8] / 255)
    monkeypatch.setattr(features, "load_detector", lambda *_: detector)
    G = load_snapshot(last_snapshot(finished_run)).networks["G_ema"].build()
    dataset, request = Dataset(open_source(str(few)), True), Request(metric, METRICS[metric], 10, Path(), "")

    def score():
        return evaluate(request, G, dataset, Processes(torch.device("cpu")))["results"]

    expected = score()
    (entry,) = (tmp_path / "features").iterdir()
    whole = entry.read_bytes()
    for damaged in (b"", whole[:20], whole[:96], whole[:-1], whole[:150] + bytes(8) + whole[158:]):
        entry.write_bytes(damaged)
        assert score() == expected
        assert entry.read_bytes() == whole
    monkeypatch.setattr(features.Features, "reals", None)
    assert score() == expected


def test_metrics_are_recorded_point_at_the_best_and_leave_training_alone(pictures, tmp_path, resnet_flag):
    flags = "--tick=0.016", "--snap=1", "--glr=0.05", "--subset=9"
    plain = train(pictures, tmp_path, *flags)
    run = train(pictures, tmp_path, *flags, "--metrics=fd_resnet18", "--metric-samples=16", resnet_flag)
    for role, network in load_snapshot(last_snapshot(plain)).networks.items():
        torch.testing.assert_close(
            load_snapshot(last_snapshot(run)).networks[role].tensors, network.tensors, rtol=0, atol=0
        )
    lines = records((run / "metric-fd_resnet18.jsonl").read_text())
    assert {"results", "metric", "total_time", "total_time_str", "num_gpus", "snapshot_pkl", "timestamp"} <= lines[
        0
    ].keys()
    assert [(line["kimg"], line["num_samples"], line["num_reals"]) for line in lines] == [
        (k, 16, 24) for k in (0.008, 0.024, 0.04)
    ]
    best = min(lines, key=lambda line: line["results"]["fd_resnet18"])
    assert str((run / "best").readlink()) == best["snapshot_pkl"]
    succeed(
        "calc_metrics",
        f"--network={run}/best",
        "--metrics=fd_resnet18",
        "--metric-samples=16",
        resnet_flag,
        "--device=cpu",
    )
    again = records((run / "metric-fd_resnet18.jsonl").read_text())[-1]
    assert (again["snapshot_pkl"], again["results"]) == (best["snapshot_pkl"], pytest.approx(best["results"]))


@pytest.fixture
def stand_ins(tmp_path, random_inception, monkeypatch):
    """Small stand-ins for the self-check's three files, the network served on loopback. Gives its command."""
    write_tensorflow_cifar(tmp_path / "net.pkl")
    data = write_pictures(tmp_path / "data", count=4, size=32)
    monkeypatch.setattr(detectors, "INCEPTION_2015_SHA256", sha256_of(random_inception))
    with serving(tmp_path) as (url, _):
        small = replace(self_check.PUBLISHED, network=f"{url}/net.pkl", data=str(data), pictures=4, samples=10)
        monkeypatch.setattr(self_check, "PUBLISHED", small)
        yield "calc_metrics", "--self-check", "--device=cpu", f"--metric-weights=inception={random_inception}"


def test_the_self_check_passes_near_the_published_fid_and_fails_on_either_side(stand_ins, monkeypatch):
    published, whole_path = self_check.PUBLISHED, command(*stand_ins)
    (record,) = records(whole_path.output)
    assert (record["num_samples"], record["num_reals"], record["snapshot_pkl"]) == (10, 4, published.network)
    assert whole_path.exit_code == 1
    assert "not within 0.2 of the StyleGAN2-ADA paper's 2.92" in whole_path.stderr

    fid = record["results"]["fid10n_full"]
    monkeypatch.setattr(self_check, "measure", lambda *_: record["results"])  # once is slow enough
    for offset, status, verdict in ((0.19, 0, "PASSED"), (0.21, 1, "FAILED"), (-0.21, 1, "FAILED")):
        monkeypatch.setattr(self_check, "PUBLISHED", replace(published, fid=fid + offset))
        result = command(*stand_ins)
        assert result.exit_code == status
        assert f"The self-check {verdict}: the FID is {fid:.2f}" in result.output
        assert f"paper's {fid + offset:.2f}" in result.output


def test_the_self_check_gives_no_verdict_on_other_inputs(stand_ins, tmp_path, monkeypatch):
    more = write_pictures(tmp_path / "more", count=5, size=32)
    assert refusal(*stand_ins, f"--data={more}").endswith(f"4 training pictures, and {more} has 5.")
    labelled = train(self_check.PUBLISHED.data, tmp_path / "runs", "--cond=1", "--kimg=0.008")
    assert "takes labels" in refusal(*stand_ins, f"--network={last_snapshot(labelled)}")
    assert "--metric-samples cannot go" in refusal(*stand_ins, "--metric-samples=100")
    monkeypatch.undo()
    assert "needs the 2015 Inception file" in refusal(*stand_ins)
    assert "Give --network" in refusal("calc_metrics")


def test_missing_weights_stop_a_named_metric_but_not_the_default(pictures, tmp_path):
    line = (
        "train",
        f"--data={pictures}",
        f"--outdir={tmp_path}",
        "--kimg=0.008",
        *(flag for flag in TINY if "metrics" not in flag),
    )
    assert f"save it as {cache_dir()}/weights/weights-inception-2015-12-05-6726825d.pth" in refusal(
        *line, "--metrics=fid50k_full"
    )
    assert "Would download https://github.com/toshas" in succeed(*line, "--metrics=fid50k_full,is50k", "-n")
    assert list(tmp_path.iterdir()) == []
    result = command(*line)
    assert result.exit_code == 0
    (warning,) = result.stderr.splitlines()
    assert warning.startswith("Training goes on without fd_resnet18.")


def test_a_continued_runs_default_metric_replaces_the_devices_and_is_as_optional(pretrained, tmp_path, caplog):
    info, gpu = DatasetInfo(24, 16, 16, 3, 0), torch.device("cuda", 0)
    settings = Settings(metric_weights=(("resnet18", str(pretrained("resnet18.a1_in1k"))),))
    assert list(plan_metrics(settings, info, gpu, None, "fd_resnet18")) == ["fd_resnet18"]
    elsewhere = Settings(metric_weights=(("resnet18", str(tmp_path / "not on this node")),))
    assert plan_metrics(elsewhere, info, gpu, None, "fd_resnet18") == {}
    assert "Training goes on without fd_resnet18" in caplog.text


def test_a_failing_evaluation_does_not_end_the_run(pictures, tmp_path, resnet_flag, monkeypatch):
    def out_of_memory(*_):
        raise torch.OutOfMemoryError("out of memory")

    monkeypatch.setattr(features.Features, "detect", out_of_memory)
    run = train(pictures, tmp_path, "--metrics=fd_resnet18", "--metric-samples=11", resnet_flag)
    assert len(ticks(run)) == 2
    assert (run / "log.txt").read_text().count("fd_resnet18 could not be computed") == 2


def test_a_weights_file_cannot_run_code_or_be_another_networks(pictures, tmp_path, resnet_flag):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "sprung"), "w")

    torch.save({"fc.weight": Trap()}, tmp_path / "trap.pth")
    line = "train", f"--data={pictures}", *TINY, "--metrics=is50k", "-n"
    assert "nothing but tensors" in refusal(*line, f"--metric-weights=inception={tmp_path}/trap.pth")
    assert not (tmp_path / "sprung").exists()
    assert "does not hold the weights of inception" in refusal(*line, resnet_flag.replace("=resnet18=", "=inception="))
