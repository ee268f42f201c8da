"""What a run directory says about its run."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import InputError
from ..storage.records import OPTIONS_FILE
from .rescues import Rescue, under_rescues
from .resolve import bmc_form_of, complete
from .settings import DEFAULTS, Settings

OPTIONS_VERSION = 5


class StoredRun(NamedTuple):
    path: Path
    settings: Settings
    resolution: int  # of its pictures
    fingerprint: dict[str, Any] | None = None  # of its data
    default_metric: str | None = None  # the one that it got without asking
    rescues: tuple[Rescue, ...] = ()
    has_former_default_form: bool = False  # whether an earlier release may have chosen its form of BMC

    @property
    def present_settings(self) -> Settings:
        return under_rescues(self.settings, self.rescues)

    def value_of(self, name: str) -> Any:
        """Return what a flag of that name must be to agree with the run."""
        if name == "metrics" and self.settings.metrics is None:
            return (self.default_metric,) if self.default_metric else ()
        return getattr(self.settings, name)

    def settings_to_repeat(self) -> Settings:
        """Return its settings, with only as many given as it takes to get them all.

        So a flag beside them has the effect that it would have had on the run's own command line.
        """
        stored, parent = self.settings, None
        given: dict[str, Any] = {"cfg": stored.cfg, "data": stored.data}
        if stored.gpus > 1:  # before the sizes that `auto` derives from it
            given["gpus"] = stored.gpus
        if stored.start_layout and not stored.fork:
            given["start_layout"] = stored.start_layout
        if stored.aug == "fixed":
            given |= {"aug": stored.aug, "p": stored.p}
        if stored.parent:
            folder = self.path.resolve().parent
            given["fork"] = str(folder / str(stored.fork))
            with contextlib.suppress(InputError):  # planning the fork will say that its parent is gone
                parent = read_run(folder / str(stored.parent["run"])).present_settings
        while True:
            settings = complete(Settings(**given), self.resolution, parent)
            settled = {*given, "joined_passes"}  # the machine chooses those
            wrong = [name for name, value in stored if name not in settled and getattr(settings, name) != value]
            if not wrong:
                break
            given[wrong[0]] = getattr(stored, wrong[0])
        if "resume" in given and Path(stored.resume).is_dir():  # --resume would continue that run
            given["start_from"] = given.pop("resume")
            return Settings(**given).derive(**vars(settings) | {"start_from": stored.resume})
        return settings


def current_settings(options: dict[str, Any]) -> dict[str, Any]:
    """Return the `settings` of a training_options.json of any version, in today's terms."""
    # A setting that is newer than the run had its default there.
    settings = DEFAULTS | options["settings"]
    if not (settings["bmc_rho1"] or settings["bmc_rho2"]):
        settings["bmc_form"] = bmc_form_of(settings["cfg"])  # the default of its day did nothing
    elif options.get("version", 1) <= 3 and settings["bmc_form"] == "paper" and settings["bmc_limit"]:
        settings["bmc_form"] = "limited"
    return settings


def _has_former_default_form(options: dict[str, Any], settings: Settings) -> bool:
    if options["version"] >= 4 and options["has_former_default_form"]:
        return True
    if options["version"] >= 5 or not settings.uses_bmc or settings.cfg == "demo":  # it has always had its own
        return False
    if options["version"] == 4:
        return settings.bmc_form == "tethered"
    return settings.bmc_form == ("state" if settings.loss == "wgan" else "limited")


def read_run(run_dir: Path) -> StoredRun:
    try:
        options = json.loads((run_dir / OPTIONS_FILE).read_bytes())
        if options["version"] > OPTIONS_VERSION:
            raise InputError(f"{run_dir} was written by a newer release.")
        settings = Settings(**current_settings(options))
        run = StoredRun(run_dir, settings, options["training_set_kwargs"]["resolution"])
        run = run._replace(has_former_default_form=_has_former_default_form(options, settings))
        if options["version"] >= 4:
            run = run._replace(rescues=tuple(map(Rescue.model_validate, options["rescues"])))
        if options["version"] == 1:
            return _from_version_1(run)
        return run._replace(fingerprint=options["data_fingerprint"], default_metric=options["default_metric"])
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise InputError(
            f"{run_dir} is not one of this tool's run directories: give --resume a snapshot instead."
        ) from error


def runs_in(outdir: Path) -> Iterator[StoredRun]:
    """Yield the folder's runs, newest first, passing over whatever is not one of ours."""
    for run_dir in sorted(outdir.glob("[0-9]*"), reverse=True):
        try:
            run = read_run(run_dir)
        except InputError:
            continue
        yield run


def _from_version_1(run: StoredRun) -> StoredRun:
    """Migrate a run that has no fingerprint, and does not tell a default metric from one that was asked for."""
    settings = run.settings.derive(folder_numbers_are_labels=run.settings.cond, skip_unreadable=True)
    if settings.metrics and settings.metrics in [("fid50k_full",), ("fd_resnet18",)]:
        return run._replace(settings=settings.derive(metrics=None), default_metric=settings.metrics[0])
    return run._replace(settings=settings)
