"""Upstream's `metric_main` module, over this package's metrics."""

import copy
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from dnnlib import EasyDict
from stylegan2ada_bmc.config.metrics import METRICS
from stylegan2ada_bmc.errors import InputError
from stylegan2ada_bmc.metrics import evaluate
from stylegan2ada_bmc.metrics.reals import open_reals
from stylegan2ada_bmc.metrics.request import make_request
from stylegan2ada_bmc.runtime.console import Console
from stylegan2ada_bmc.runtime.devices import choose_device
from stylegan2ada_bmc.runtime.processes import Processes


def list_valid_metrics() -> list[str]:
    return list(METRICS)


def is_valid_metric(metric: str) -> bool:
    return metric in METRICS


class _WithOptions(torch.nn.Module):
    """Any generator with upstream's interface, called with the script's G_kwargs."""

    def __init__(self, G: Any, options: Mapping[str, Any]) -> None:
        super().__init__()
        self.G, self.options, self.z_dim = G, options, G.z_dim

    def mapping(self, z: torch.Tensor, c: torch.Tensor) -> torch.Tensor:
        return self.G.mapping(z, c, **{name: value for name, value in self.options.items() if "truncation" in name})

    def synthesis(self, ws: torch.Tensor, rng: torch.Generator, **more: Any) -> torch.Tensor:
        options = {name: value for name, value in self.options.items() if "truncation" not in name}
        with torch.random.fork_rng(devices=[ws.device] * ws.is_cuda):
            torch.manual_seed(rng.initial_seed())  # networks that are not ours draw from the global stream
            return self.G.synthesis(ws, **options | more)

    def forward(self, z: torch.Tensor, c: torch.Tensor, rng: torch.Generator) -> torch.Tensor:
        return self.synthesis(self.mapping(z, c), rng)


def calc_metric(
    metric: str,
    *,
    G: Any,
    dataset_kwargs: Mapping[str, Any],
    G_kwargs: Mapping[str, Any] | None = None,
    num_gpus: int = 1,
    rank: int = 0,
    device: Any = None,
    progress: object = None,
    cache: bool = True,
    samples: int | None = None,
    weights: Mapping[str, str] | None = None,
) -> EasyDict:
    """`samples` and `weights` are --metric-samples and --metric-weights. The cache is always used."""
    where = torch.device(device) if device else choose_device("auto")
    if not device and where.type == "cuda":
        where = torch.device("cuda", rank)
    if not dataset_kwargs.get("path"):
        raise InputError('The network does not say where its data is: set dataset_kwargs["path"].')
    reals = open_reals(G, {}, dataset_kwargs["path"], dataset_kwargs.get("xflip", False))
    request = make_request(metric, samples, weights or {}, where, reals.dataset.info.count)
    generator = _WithOptions(copy.deepcopy(G).eval().to(where), G_kwargs or {})
    record = evaluate.evaluate(request, generator, reals.dataset, Processes(where, rank, num_gpus), labels=reals.labels)
    return EasyDict(record, results=EasyDict(record["results"]))


def report_metric(result_dict: dict[str, Any], run_dir: str | None = None, snapshot_pkl: str | None = None) -> None:
    name = os.path.relpath(snapshot_pkl, run_dir) if run_dir and snapshot_pkl else snapshot_pkl
    with Console():
        evaluate.report(result_dict, Path(run_dir) if run_dir and Path(run_dir).is_dir() else None, name)
