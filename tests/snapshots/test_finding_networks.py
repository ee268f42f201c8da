"""What --network takes besides a file, and what `info` says of it."""

import hashlib
import http.server
import json
import re
import shutil
import threading
from pathlib import Path

import pytest
from golden import GOLDEN, REPO
from helpers import TINY, last_snapshot, refusal, serving, succeed, train

from stylegan2ada_bmc import load_generator
from stylegan2ada_bmc.errors import InputError
from stylegan2ada_bmc.metrics.self_check import PUBLISHED
from stylegan2ada_bmc.snapshots import NAMED_NETWORKS, load_snapshot, pending_download
from stylegan2ada_bmc.snapshots.best import run_snapshots
from stylegan2ada_bmc.snapshots.locate import find_file
from stylegan2ada_bmc.storage.downloads import Download
from stylegan2ada_bmc.storage.files import CACHE_VARIABLE

SMALL = REPO / "tests/fork_data/stylegan-human.pkl"


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv(CACHE_VARIABLE, str(tmp_path / "cache"))


@pytest.fixture
def run(finished_run, tmp_path):
    return Path(shutil.copytree(finished_run, tmp_path / "runs" / finished_run.name))


def score(run, snapshots, scores, **marks):
    lines = [
        json.dumps({"results": {"fid50k_full": value}, "metric": "fid50k_full", "snapshot_pkl": path.name} | marks)
        for path, value in zip(snapshots, scores, strict=False)
    ]
    (run / "metric-fid50k_full.jsonl").write_text("\n".join(lines) + "\n")


def facts(*arguments):
    """What `info` prints, by heading."""
    return dict(re.findall(r"^(\w+): +(.*)$", re.sub(r"\n +", " ", succeed("info", *arguments)), re.MULTILINE))


def test_a_run_stands_for_its_best_snapshot_or_else_its_newest(run, tmp_path):
    snapshots = run_snapshots(run)
    assert find_file(run) == snapshots[-1]
    assert f"Using {snapshots[-1].name}, the run's newest" in succeed("info", run)
    score(run, snapshots, [9, 3, 5], scored_by="run", decides_best=True)
    assert find_file(f"{run}/") == snapshots[1]
    output = succeed("generate", f"--network={run}", f"--outdir={tmp_path}/out", "--seeds=0", "--class=0")
    assert f"Using {snapshots[1].name}, the run's best" in output
    best = load_snapshot(snapshots[1]).networks["G_ema"].tensors["synthesis.b4.const"]
    assert load_generator(run).synthesis.b4.const.equal(best)


def test_training_can_start_from_a_run(run, pictures, tmp_path):
    line = "train", f"--data={pictures}", f"--outdir={tmp_path}/new", f"--start-from={run}", "--cond=1", *TINY, "-n"
    assert f"Using {last_snapshot(run).name}" in succeed(*line)


def test_calc_metrics_finds_the_run_and_its_data(run, resnet_flag):
    succeed("calc_metrics", f"--network={run}", "--metrics=fd_resnet18", "--metric-samples=10", resnet_flag)
    record = json.loads((run / "metric-fd_resnet18.jsonl").read_text())
    assert record["snapshot_pkl"] == last_snapshot(run).name
    assert re.fullmatch(r"fd_resnet18 [\d.]+ on 10 samples", facts(run)["Scores"])


def test_a_run_of_nvidias_tool_has_a_best_too(tmp_path):
    snapshots = [tmp_path / f"network-snapshot-{kimg:06d}.pkl" for kimg in (0, 200, 400)]
    for path in snapshots:
        shutil.copy(GOLDEN / "snapshot-ada-grey.pkl", path)
    options = {"loss_kwargs": {"r1_gamma": 6.5}, "resume_pkl": "https://example.invalid/a.pkl?token=secret"}
    (tmp_path / "training_options.json").write_text(json.dumps(options))
    assert find_file(tmp_path) == snapshots[2]
    score(tmp_path, snapshots, [300, 20, 25])
    found = facts(tmp_path)
    assert found["Trained"].startswith("200 kimg")
    assert found["Scores"] == "fid50k_full 20.00, the best of its run"
    assert found["Settings"] == "loss_kwargs.r1_gamma=6.5, resume_pkl=https://example.invalid/a.pkl"


def test_a_place_without_a_network_says_what_it_is(run, tmp_path):
    assert f"folder of runs, so name one, such as {run}" in refusal("info", run.parent)
    assert "a folder, but not a run's" in refusal("info", tmp_path)
    assert "though afhqcat is" in refusal("info", "afhq-cat")
    for path in run_snapshots(run):
        path.unlink()
    assert "has written no snapshot" in refusal("info", run)
    assert "Give one network" in refusal("info")


def test_info_describes_a_snapshot(finished_run, pictures):
    found = facts(f"--network={last_snapshot(finished_run)}")
    assert found["Format"] == "this project's snapshot"
    assert (found["Pictures"], found["Classes"]) == ("16x16, RGB", "3, with no names")
    assert found["Trained"].startswith("0.04 kimg")
    assert found["Data"] == f"{pictures}, 24 pictures"
    count = sum(parameter.numel() for parameter in load_generator(finished_run).parameters())
    assert found["Generator"].startswith(f"stylegan2, {count:,} parameters")
    assert {"bmc_rho1=0.1", "cmax=8"} <= set(found["Settings"].split(", "))


@pytest.mark.parametrize(
    ("file", "format_name", "size", "networks"),
    [
        ("tf-eps696.pkl", "TensorFlow pickle", "20x12", "G, D, G_ema"),
        ("rosinality-converted.pt", "rosinality's checkpoint", "16x16", "G_ema"),
        ("projected-fastgan-lite.pkl", "projected-gan's pickle", "128x128", "G_ema"),
    ],
)
def test_info_describes_other_tools_files(file, format_name, size, networks):
    found = facts(SMALL.with_name(file))
    assert (found["Format"], found["Pictures"], found["Networks"]) == (format_name, f"{size}, RGB", networks)


def test_each_short_name_has_a_file_of_its_own_in_the_cache():
    listed = dict(line.split() for line in succeed("info", "--names").splitlines())
    assert listed["afhqcat"] == "https://nvlabs-fi-cdn.nvidia.com/stylegan2-ada-pytorch/pretrained/afhqcat.pkl"
    assert listed["lsuncat"] == "https://nvlabs-fi-cdn.nvidia.com/stylegan2/networks/stylegan2-cat-config-f.pkl"
    assert len({download.path for download in NAMED_NETWORKS.values()}) == len(set(listed.values()))
    assert pending_download("fig11b/cifar10u-cifar-ada-best-fid").url == PUBLISHED.network


def test_the_names_cover_what_nvidias_readme_lists(checkout):
    text = (checkout[1] / "README.md").read_text(encoding="utf-8")
    files = re.findall(r"`(stylegan2-[\w-]+\.pkl)`|;\s*(\w+\.pkl) \|", text)
    assert files
    assert {"".join(file) for file in files} <= {Path(download.url).name for download in NAMED_NETWORKS.values()}


def test_a_short_name_gives_way_to_a_file_or_a_run_but_not_to_pictures(run, pictures, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(SMALL, "ffhq")
    assert load_generator("ffhq").config.size == (8, 16)
    assert pending_download("ffhq") is None
    shutil.copytree(pictures, "cifar10")
    with serving(run) as (url, asked):
        monkeypatch.setitem(NAMED_NETWORKS, "cifar10", Download(f"{url}/{last_snapshot(run).name}", "networks/c.pkl"))
        output = succeed(
            "train", "--data=cifar10", "--resume=cifar10", "--outdir=out", "--cond=1", "--kimg=0.008", *TINY
        )
    assert len(asked) == 1
    assert "resumecifar10" in output
    run.rename("metfaces")
    assert find_file("metfaces") == last_snapshot(Path("metfaces"))


@pytest.fixture
def hub(monkeypatch):
    """A Hub on loopback. It has the files that a test puts in `files`, by their path in a URL."""
    files, downloads = {}, []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            content = files.get(self.path)
            if content is not None:
                digest = hashlib.sha1(content).hexdigest()
                status, headers = 200, {"ETag": f'"{digest}"', "X-Repo-Commit": digest}
            elif self.path.startswith("/me/gated/"):
                status, headers = 401, {"X-Error-Code": "GatedRepo"}
            elif self.path.startswith("/me/nets/resolve/"):
                status, headers = (
                    404,
                    {"X-Error-Code": "EntryNotFound" if "/main/" in self.path else "RevisionNotFound"},
                )
            else:
                status, headers = 404, {"X-Error-Code": "RepoNotFound"}
            self.send_response(status)
            for name, value in (headers | {"Content-Length": str(len(content or b""))}).items():
                self.send_header(name, value)
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            if self.path in files:
                downloads.append(self.path)
                self.wfile.write(files[self.path])

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}/")
        yield files, downloads
        server.shutdown()


@pytest.mark.parametrize(
    ("address", "path"),
    [
        ("hf://me/nets/people/net.pkl", "/me/nets/resolve/main/people/net.pkl"),
        ("hf://me/nets@v2/net.pkl", "/me/nets/resolve/v2/net.pkl"),
        ("hf://spaces/me/nets/net.pkl?download=true", "/spaces/me/nets/resolve/main/net.pkl"),
    ],
)
def test_a_file_on_the_hub_is_fetched_once_and_again_when_it_changes(hub, address, path):
    files, downloads = hub
    files[path] = SMALL.read_bytes()
    assert pending_download(address).url == address.partition("?")[0]
    assert facts(address)["Pictures"] == "8x16, RGB"
    assert load_generator(address).config.size == (8, 16)
    assert pending_download(address) is None
    assert find_file(address).read_bytes() == files[path]
    assert downloads == [path]
    files[path] = SMALL.with_name("tf-eps696.pkl").read_bytes()
    assert load_generator(address).config.size == (20, 12)


def test_the_cached_copy_serves_when_the_hub_may_not_be_asked(hub, monkeypatch):
    hub[0]["/me/nets/resolve/main/net.pkl"] = SMALL.read_bytes()
    load_snapshot("hf://me/nets/net.pkl")
    monkeypatch.setenv("HF_ENDPOINT", "http://127.0.0.1:9")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    assert load_generator("hf://me/nets/net.pkl").config.size == (8, 16)
    with pytest.raises(InputError, match="not in the cache, and the Hub is out of reach"):
        load_snapshot("hf://me/nets/other.pkl")


@pytest.mark.parametrize(
    ("address", "cause"),
    [
        ("hf://me/nets/gone.pkl", "me/nets has no file gone.pkl"),
        ("hf://me/nets@v9/net.pkl", "me/nets has no revision v9"),
        ("hf://me:secret@you/nets/net.pkl?token=secret", "there is no you/nets, or it is private"),
        ("hf://me/gated/net.pkl", "me/gated is gated"),
        ("hf://me/nets", "not of the form hf://owner/repo/file"),
        ("hf://me/nets/../net.pkl", "not of the form hf://owner/repo/file"),
    ],
)
def test_the_hubs_refusals_are_put_in_words(hub, address, cause):
    message = refusal("info", address)
    assert cause in message
    assert "secret" not in message


def test_training_starts_from_the_hub_and_its_snapshots_say_so(hub, finished_run, pictures, tmp_path):
    hub[0]["/me/nets/resolve/main/net.safetensors"] = last_snapshot(finished_run).read_bytes()
    flags = "--start-from=hf://me:secret@me/nets/net.safetensors", "--resume=auto", "--cond=1", "--kimg=0.008"
    run = train(pictures, tmp_path / "runs", *flags)
    assert load_snapshot(last_snapshot(run)).options["resume_pkl"] == "hf://me/nets/net.safetensors"
    assert b"secret" not in last_snapshot(run).read_bytes() + (run / "training_options.json").read_bytes()
