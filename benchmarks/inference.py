"""Generating pictures from seeds, and evaluating a metric, beside the peers'. The weights are random."""

import importlib
import os
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch

from stylegan2ada_bmc.config.settings import Settings
from stylegan2ada_bmc.metrics.detectors import load_detector
from stylegan2ada_bmc.metrics.evaluate import evaluate
from stylegan2ada_bmc.metrics.request import make_request
from stylegan2ada_bmc.models import build_network
from stylegan2ada_bmc.run.machine import set_up
from stylegan2ada_bmc.run.origin import plan_run
from stylegan2ada_bmc.run.plan import Plan
from stylegan2ada_bmc.runtime.console import format_table
from stylegan2ada_bmc.runtime.processes import Processes
from stylegan2ada_bmc.sampling.sampler import Sampler
from stylegan2ada_bmc.snapshots.upstream_arguments import CLASS_MODULES, arguments_for
from stylegan2ada_bmc.storage.files import CACHE_VARIABLE

from . import peer
from .checkouts import name_of
from .iterations import Work
from .race import Clock, Contender, Results, Track, ratio

_METRIC, _DETECTOR = "fd_resnet18", "resnet18"
_LAPS = 5


def _repeat(lap: Callable[[], object], clock: Clock) -> None:
    lap()  # which builds the kernels, and caches the reals' features
    while True:
        clock.start()
        lap()
        clock.stop()


def _our_generator(plan: Plan) -> Any:
    return build_network(plan.configs.G).eval().requires_grad_(False).to(plan.device)


def _their_generator(checkout: Path, plan: Plan) -> Any:
    peer.enter(checkout)
    tool = name_of(checkout)
    arguments = arguments_for(plan.configs.G, tool)
    if tool == "stylegan3":  # as its train.py sets it
        arguments |= {"fused_modconv_default": "inference_only"}
    return importlib.import_module(CLASS_MODULES[tool]).Generator(**arguments).eval().requires_grad_(False)


def _plan_for_peer(flags: dict[str, Any], device: torch.device) -> Plan:
    """On a CPU, stylegan2-ada-pytorch would otherwise emulate float16."""
    return plan_run(Settings(**flags | {"ops": "reference", "fp32": device.type != "cuda"}))


def generate(flags: dict[str, Any], count: int, clock: Clock) -> None:
    sampler = Sampler(_our_generator(plan_run(Settings(**flags))), device=clock.device)
    _repeat(lambda: list(sampler.stream(sampler.styles(range(count)), count, "pictures", stills=True)), clock)


def peer_generate(checkout: Path, flags: dict[str, Any], count: int, clock: Clock) -> None:
    """One seed at a time, as its script for that does."""
    G = _their_generator(checkout, _plan_for_peer(flags, clock.device)).to(clock.device)
    no_label = torch.zeros(1, 0, device=clock.device)

    def lap() -> None:
        for seed in range(count):
            z = torch.from_numpy(np.random.RandomState(seed).randn(1, G.z_dim)).to(clock.device)
            G(z, no_label, noise_mode="const").mul(127.5).add(128).clamp(0, 255).byte().cpu()

    _repeat(lap, clock)


def score(flags: dict[str, Any], weights: Path, count: int, clock: Clock) -> None:
    plan = plan_run(Settings(**flags))
    assert plan.dataset is not None
    set_up(plan.device, plan.settings)
    os.environ[CACHE_VARIABLE] = flags["outdir"]  # for the features, now that the kernels are loaded
    request = make_request(_METRIC, count, {_DETECTOR: str(weights)}, plan.device, plan.info.count)
    G, processes = _our_generator(plan), Processes(plan.device)
    _repeat(partial(evaluate, request, G, plan.dataset, processes, progress=False), clock)


def peer_score(checkout: Path, flags: dict[str, Any], weights: Path, count: int, clock: Clock) -> None:
    """Its own FID, with our detector in place of the one that it would download."""
    plan = _plan_for_peer(flags, clock.device)
    set_up(plan.device, plan.settings.derive(allow_tf32=False))  # cuDNN's switches are those of its own loop
    detector = load_detector(_DETECTOR, weights).to(clock.device)
    G = _their_generator(checkout, plan).to(clock.device)
    os.environ["DNNLIB_CACHE_DIR"] = str(Path(flags["outdir"], name_of(checkout)))
    torch.multiprocessing.set_start_method("fork", force=True)
    if clock.device.type == "cpu":
        torch.Tensor.pin_memory = lambda self: self  # type: ignore[method-assign,assignment,misc]
    utilities: Any = importlib.import_module("metrics.metric_utils")
    utilities.get_feature_detector = lambda **_: lambda images, **_: detector(images)
    data = {"class_name": "training.dataset.ImageFolderDataset", "path": flags["data"]}
    options = utilities.MetricOptions(G=G, dataset_kwargs=data, device=clock.device)
    compute = importlib.import_module("metrics.frechet_inception_distance").compute_fid
    _repeat(partial(compute, options, max_real=4 * count, num_gen=count), clock)


def _write_detector(path: Path) -> Path:
    import timm

    safetensors.torch.save_file(timm.create_model(_DETECTOR).state_dict(), path)
    return path


def _table(heading: str, results: Results, count: int) -> str:
    fastest, rows = results.fastest(results.laps.keys() - {"ours"}), []
    for name, laps in results.laps.items():
        speed = ratio(results.seconds(fastest), results.seconds(name)) if fastest and name != fastest else ""
        per_picture = sum(results.seconds(name)) / (len(laps) * count)
        rows.append([name, f"{1000 * per_picture:.4g}", speed, f"{max(lap.peak_bytes for lap in laps) / 2**20:,.0f}"])
    columns = ["", "ms a picture", f"speed against {fastest}" if fastest else "", "peak MiB"]
    return "\n".join([heading, format_table(columns, rows), *results.notes()])


def compare(work: Work, checkouts: Sequence[Path], track: Track, samples: int | None = None) -> str:
    """`samples` is the number of pictures in a lap of the metric. A lap of generation has a quarter as many."""
    scored = samples or (16 if track.small else 4096 if track.device.type == "cuda" else 256)
    drawn, laps = max(1, scored // 4), 2 if track.small else _LAPS
    with tempfile.TemporaryDirectory() as folder:
        flags, weights = work.flags_in(folder, track.device), _write_detector(Path(folder, "detector.safetensors"))
        drawing: dict[str, Contender] = {"ours": partial(generate, flags, drawn)}
        scoring: dict[str, Contender] = {"ours": partial(score, flags, weights, scored)}
        for path in checkouts:
            drawing[name_of(path)] = partial(peer_generate, path, flags, drawn)
            scoring[name_of(path)] = partial(peer_score, path, flags, weights, scored)
        generation = _table(f"{drawn} seeds, to pixels on the host", track.race(drawing, laps), drawn)
        heading = f"A Fréchet distance of {scored} samples on {_DETECTOR}, with the reals' features cached"
        return f"{generation}\n\n{_table(heading, track.race(scoring, laps), scored)}"
