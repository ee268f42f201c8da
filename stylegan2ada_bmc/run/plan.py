"""Checks everything that could stop a run, before anything is written."""

import importlib.util
import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import nn

from ..config.names import run_name
from ..config.rescues import Rescue, under_rescues
from ..config.settings import Settings
from ..config.shape import DatasetInfo
from ..config.stored_run import StoredRun
from ..data.dataset import Dataset
from ..engine import control
from ..engine.plugins import Plugins
from ..errors import InputError
from ..metrics.request import Request, make_request
from ..metrics.request import pending_download as pending_weights
from ..models import Configs
from ..models.backbone import Backbone, find_backbone
from ..runtime.handover import Handover
from ..snapshots import NAMED_NETWORKS, Snapshot, pending_download
from ..snapshots.locate import OpenedNetwork, open_network
from ..storage.downloads import Download
from . import networks
from .fine_tuning import describe_transfer
from .forks import Parent, check_fork
from .machine import Machine
from .opened_data import Data
from .state import saved_images

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Plan:
    settings: Settings
    plugins: Plugins
    info: DatasetInfo
    dataset: Dataset | None  # None only in a dry run whose data is still to be downloaded
    configs: Configs
    device: torch.device
    backend: str
    requests: tuple[Request, ...]
    downloads: tuple[Download, ...]  # what a dry run has left out
    fingerprint: dict[str, Any] | None  # of the data
    metrics: tuple[str, ...]  # those that this node computes, by the names that --metrics takes
    default_metric: str | None  # the one that the run got without asking, even if this node cannot compute it
    parent: Parent | None  # of a fork that has no state of its own yet
    start_file: Path | None  # as planned, since a run directory's best snapshot may be another by the next look
    transfer: tuple[str, ...]  # what becomes of the weights that the run starts from, in words
    continues: Path | None  # the run directory, if it is there already
    rescues: tuple[Rescue, ...]  # so far. `settings` are those from before them
    has_former_default_form: bool
    backbone: Backbone | None
    loaded_backbone: Handover[nn.Module]
    loaded_start: Handover[Snapshot]

    def drop_what_is_loaded(self) -> None:
        """Free what was loaded to be checked, in a process that will not use it."""
        self.loaded_backbone.drop()
        self.loaded_start.drop()
        for request in self.requests:
            request.loaded_detector.drop()

    @property
    def present_settings(self) -> Settings:
        return under_rescues(self.settings, self.rescues)

    @property
    def name(self) -> str:
        """The name of a new run directory, without its number."""
        return run_name(self.settings, NAMED_NETWORKS)


def make_plan(
    settings: Settings,
    data: Data,
    machine: Machine,
    plugins: Plugins,
    dry_run: bool,
    saved: StoredRun | None = None,
    parent: Parent | None = None,
    start: OpenedNetwork | None = None,
) -> Plan:
    """`saved` is the run to continue, `parent` the one to fork, and `start` the network to start from, if read."""
    info, device, downloads = data.info, machine.device, list(data.downloads)
    _check_trackers(settings)
    for controller in plugins.controllers:
        control.check_options(controller, settings.own_controllers[controller.__name__])
    settings = control.with_buffer_size(settings, info, device)
    if data.dataset and data.dataset.window:
        settings = settings.derive(window=tuple(data.dataset.window))
    configs = networks.configure(settings, info, device, plugins)
    backbone, loaded_backbone = find_backbone(settings.backbone) if settings.backbone else None, None
    if backbone:
        if dry_run and (download := backbone.pending_download()):
            downloads.append(download)
        else:
            loaded_backbone = backbone.load()
    transfer: list[str] = []
    if parent:
        check_fork(parent, settings, configs, plugins)
    elif settings.resumes and not (saved and saved_images(saved.path)):
        if dry_run and (download := pending_download(settings.resume)):
            downloads.append(download)
        else:
            start = start or open_network(settings.resume)
            transfer = describe_transfer(start.snapshot, configs, settings.resume)
    earlier = parent.run if parent else saved
    default = earlier.default_metric if earlier else None
    scored = data.dataset.whole(False).info if data.dataset else info
    requests = plan_metrics(settings, scored, device, downloads if dry_run else None, default)
    return Plan(
        settings=settings,
        plugins=plugins,
        info=info,
        dataset=data.dataset,
        configs=configs,
        device=device,
        backend=machine.backend,
        requests=tuple(request for request in requests.values() if request),
        downloads=tuple(downloads),
        fingerprint=data.fingerprint,
        metrics=tuple(requests),
        default_metric=default or next(iter(requests), None) if settings.metrics is None else None,
        parent=parent,
        start_file=start.file if start else None,
        transfer=tuple(transfer),
        continues=saved.path if saved else None,
        rescues=saved.rescues if saved else (),
        has_former_default_form=bool(saved and saved.has_former_default_form),
        backbone=backbone,
        loaded_backbone=Handover(loaded_backbone),
        loaded_start=Handover(start.snapshot if start else None),
    )


def default_metric(device: torch.device) -> str:
    return "fid50k_full" if device.type == "cuda" else "fd_resnet18"


def plan_metrics(
    settings: Settings,
    info: DatasetInfo,
    device: torch.device,
    postponed: list[Download] | None,
    default: str | None = None,
) -> dict[str, Request | None]:
    """Return the requests by the names asked for. A dry run passes a list for downloads, and gets None for those.

    `default` is the metric that a continued run got without asking. It takes the place of this device's default.
    """
    files, requests = dict(settings.metric_weights), dict[str, Request | None]()
    for name in [default or default_metric(device)] if settings.metrics is None else settings.metrics:
        if postponed is not None and (download := pending_weights(name, files)):
            if download not in postponed:
                postponed.append(download)
            requests[name] = None
            continue
        try:
            requests[name] = make_request(name, settings.metric_samples, files, device, info.count)
        except (InputError, OSError) as error:
            if settings.metrics is not None or (files and default is None):
                raise
            log.warning(f"Training goes on without {name}. {error}")
    return requests


def _check_trackers(settings: Settings) -> None:
    for name in settings.track:
        spec = importlib.util.find_spec(name)
        if spec is None or spec.origin is None:  # a folder of that client's output is no client
            raise InputError(f"--track={name} needs its client: pip install '.[{name}]'")
