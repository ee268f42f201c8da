"""A fork: a new run that takes another's training state whole, under other settings."""

import re
from pathlib import Path
from typing import Any, NamedTuple

from ..config.settings import Settings
from ..config.shape import DatasetInfo
from ..config.stored_run import StoredRun, read_run
from ..engine.plugins import Plugins
from ..errors import InputError
from ..models import Configs, outline
from ..snapshots import StoredNetwork
from ..snapshots.snapshot import summarise
from . import state
from .networks import configs_for

# Some families' D has this parameter only under the forms of BMC that rescale it.
OUTPUT_GAIN = "output_layer.weight"

RUN_AT_IMAGES = re.compile(r"(.+)@(\d{1,12})", re.DOTALL)


class Parent(NamedTuple):
    run: StoredRun
    images: int  # at its state
    info: DatasetInfo  # of its data
    is_pinned: bool  # whether the user named that state, and not just the run

    @property
    def name(self) -> str:
        return self.run.path.resolve().name

    @property
    def as_setting(self) -> str:
        return f"{self.name}@{self.images}"

    def may_have_forked(self, settings: Settings) -> bool:
        """Return whether those are a fork's of this parent, which may have trained on since."""
        if self.is_pinned:
            return settings.fork == self.as_setting
        return settings.parent is not None and settings.parent["run"] == self.name

    def networks(self, plugins: Plugins) -> dict[str, Any]:
        """Return the outlines of G and D as they were in that run."""
        configs = configs_for(self.run.settings, self.info, plugins)
        return {role: outline(config) for role, config in configs._asdict().items()}


def find_parent(location: str) -> Parent:
    """`location` is a run directory, for its newest state, or RUN@IMAGES, or one of a run's state files."""
    path = Path(location).expanduser()
    if path.is_dir():
        run, images = read_run(path), state.newest_whole_state(path)
        if images is None:
            raise InputError(f"{path} has no training state to fork.{state.offer_of_snapshot(path)}")
        return _parent(run, images, is_pinned=False)
    run_dir, images = path.parent, state.images_of(path) if path.is_file() else None
    if pinned := RUN_AT_IMAGES.fullmatch(str(path)):
        run_dir, images = Path(pinned[1]), int(pinned[2])
        if not run_dir.is_dir() or images not in state.saved_images(run_dir):
            raise InputError(f"There is no training state of {run_dir} at {images} images to fork.")
    if images is None:
        raise InputError(f"--fork={location} is neither a run directory nor one of its training-state files.")
    if damage := state.damage_to(run_dir, images):
        raise InputError(f"{path} is damaged ({damage}).")
    return _parent(read_run(run_dir), images, is_pinned=True)


def _parent(run: StoredRun, images: int, is_pinned: bool) -> Parent:
    run = run._replace(settings=run.present_settings, rescues=())
    return Parent(run, images, DatasetInfo(**state.load_state(run.path, images)[0]["dataset"]), is_pinned)


def check_fork(parent: Parent, settings: Settings, configs: Configs, plugins: Plugins) -> None:
    if settings.total_images <= parent.images:
        raise InputError(f"{parent.run.path} is already at {parent.images / 1000:g} kimg: give a larger --kimg.")
    for (role, network), config in zip(parent.networks(plugins).items(), configs, strict=True):
        misfits = [line for line in StoredNetwork.of(network).misfits(config) if not line.startswith(OUTPUT_GAIN)]
        if misfits:
            raise InputError(f"A fork must leave the networks' shape alone, but in {role}, {summarise(misfits)}.")
