"""A sweep's trials: each arm on each seed, with the settings that its run will have. No GPU is touched."""

import json
import logging
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch

from ..config import sections
from ..config.arms import NOTHING_TO_COMPARE, Arm, arms_of, varied_settings
from ..config.divisors import largest_divisor
from ..config.presets import ARCHITECTURE, Values
from ..config.resolve import complete, resolve
from ..config.settings import MACHINE_FIELDS, Settings
from ..config.sweep_file import Sweep
from ..engine.control import check_options
from ..engine.plugins import Plugins
from ..errors import InputError
from ..models.backbone import absolute_backbone
from ..run.continuation import CHOSEN_FOR_THE_RUN
from ..run.fine_tuning import with_start_network
from ..run.opened_data import Data, absolute_data, open_data
from ..run.plan import default_metric
from ..storage.shared_work import job_name
from .arm_record import ArmRecord, Defaults
from .identity import INCIDENTAL
from .parents import Trunk, Trunks

log = logging.getLogger(__name__)

# A trial's run may have other values of these than the trial has, unless the arms differ in them.
_MARKED = MACHINE_FIELDS | {*CHOSEN_FOR_THE_RUN, "metrics", "folder_numbers_are_labels"}
_JUDGED_APART = _MARKED | {*ARCHITECTURE, "data", "kimg", "fork", "start_from", "start_layout"}


def kind_of(settings: Settings) -> str:
    """Return a name that a trial shares with every run that might be its own."""
    return job_name({name: value for name, value in settings if name not in _JUDGED_APART})


@dataclass(frozen=True, eq=False)
class Trial:
    arm: Arm
    given: Values  # as a run stores them
    settings: Settings
    data: Data
    trunk: Trunk | None
    varied: tuple[str, ...]  # the settings in which the sweep's arms differ
    record: ArmRecord

    @property
    def title(self) -> str:
        return f"{self.arm.title}, seed {self.settings.seed}"

    @cached_property
    def kind(self) -> str:
        return kind_of(self.settings)

    @cached_property
    def marks(self) -> dict[str, Any]:
        return {name: value for name, value in self.record.own.items() if name in _MARKED}

    @cached_property
    def name(self) -> str:
        """Every worker has the same name for it, and no other trial has it."""
        s, parent = self.settings, None
        if self.trunk:
            parent = [self.trunk.parent.name, self.trunk.began, s.fork if self.trunk.parent.is_pinned else None]
        architecture = [getattr(s, name) for name in ARCHITECTURE]
        data = self.data.fingerprint or s.data
        return job_name([self.kind, architecture, data, s.kimg, s.metrics, parent, self.marks])

    def request(self, fork_at: int | None = None) -> Settings:
        """Return what to ask the trainer for, to begin its run. `fork_at` is the parent's state, in images."""
        given = dict(self.given)
        if "resume" in given:
            given["start_from"] = given.pop("resume")  # so that a directory is not taken for a run to continue
        if self.trunk:
            given["fork"] = f"{self.trunk.parent.run.path}@{fork_at or self.trunk.parent.images}"
        return Settings(**given)


class Trials:
    """Opens each data set, parent and network once, however many trials have it."""

    def __init__(self, sweep: Sweep, dry_run: bool) -> None:
        self.sweep = sweep
        self.dry_run = dry_run
        self._trunks = Trunks()
        self._data: dict[str, Data] = {}
        self._layouts: dict[str, Values] = {}
        self._made: dict[Defaults, list[Trial]] = {}
        self._arms = arms_of(sweep, lambda given: _settings_of(self._trunk(given, sweep.seeds[0])))
        self._varied = tuple(varied_settings(self._arms))

    def under(self, defaults: Defaults) -> list[Trial]:
        """Return the trials seed by seed, so that a sweep that is cut short has every arm. Some may be the same."""
        if defaults not in self._made:
            self._made[defaults] = [self._trial(arm, seed, defaults) for seed in self.sweep.seeds for arm in self._arms]
        return self._made[defaults]

    def checked(self, defaults: Defaults, plugins: Plugins) -> list[Trial]:
        """Return the distinct trials. Refuse now what the trainer would refuse in any one's settings."""
        distinct: dict[str, Trial] = {}
        for trial in self.under(defaults):
            distinct.setdefault(trial.name, trial)
            resolve(Settings(**trial.given), trial.data.info.resolution, _settings_of(trial.trunk))
            for controller in plugins.needed_by(trial.settings).controllers:
                check_options(controller, trial.settings.own_controllers[controller.__name__])
        return list(distinct.values())

    def say_which_are_the_same(self, defaults: Defaults) -> None:
        """Name the entries that add nothing. In a grid such arms are usual, and go without saying."""
        firsts: dict[str, Arm] = {}
        for trial in self.under(defaults)[: len(self._arms)]:
            first = firsts.setdefault(trial.name, trial.arm)
            if first.entry is not trial.arm.entry and self.sweep.entries:
                log.info(f"{trial.arm.title} has the settings of {first.title}, and is left out.")

    def refuse_a_lone_arm(self, defaults: Defaults) -> None:
        names = {trial.name for trial in self.under(defaults)[: len(self._arms)]}
        if len(names) < 2 and not self.sweep.entries:
            raise InputError(NOTHING_TO_COMPARE)

    def data_of(self, settings: Settings) -> Data:
        key = repr([getattr(settings, name) for name in sections.Data.model_fields])
        if key not in self._data:
            # Only its shape and fingerprint are needed, and those do not depend on the seed.
            self._data[key] = open_data(settings, self.dry_run)._replace(dataset=None)
        return self._data[key]

    def _trunk(self, given: Values, seed: int) -> Trunk | None:
        return self._trunks.of(given["fork"], seed) if given.get("fork") else None

    def _layout_of(self, given: Values) -> Values:
        if given["resume"] not in self._layouts:
            found, _ = with_start_network(Settings(**given), is_requeued=True, dry_run=self.dry_run)
            self._layouts[given["resume"]] = found.start_layout
        return self._layouts[given["resume"]]

    def _trial(self, arm: Arm, seed: int, defaults: Defaults) -> Trial:
        trunk = self._trunk(arm.given, seed)
        parent = _settings_of(trunk)
        given = _as_stored(arm.given, trunk) | {"seed": seed}
        if given.get("metrics") is None:
            # By name, so that missing weights stop the sweep now and not at its report.
            given["metrics"] = (default_metric(torch.device(defaults.device)),)
        if not given["metrics"]:
            raise InputError("A sweep needs a metric to compare by, so --metrics cannot be none.")
        if "resume" in given and not trunk:
            given["start_layout"] = self._layout_of(given)
        data = self.data_of(resolve(Settings(**given), None, parent))
        if "gpus" not in arm.own:
            given |= _sizes_as_on(defaults.gpus, given, data.info.resolution, parent)
        settings = complete(Settings(**given), data.info.resolution, parent)
        record = ArmRecord(
            label=arm.label,
            own=self._own_values(arm, settings, trunk),
            defaults=defaults,
            parent_began=trunk.began if trunk else None,
            parent_is_pinned=bool(trunk and trunk.parent.is_pinned),
        )
        return Trial(arm, given, settings, data, trunk, self._varied, record)

    def _own_values(self, arm: Arm, settings: Settings, trunk: Trunk | None) -> dict[str, Any]:
        own = {name: arm.own.get(name) for name in self._varied if name in _MARKED | INCIDENTAL}
        if "nf_buffer" in own and not settings.nf_lambda:
            own["nf_buffer"] = None
        own["kimg"] = settings.kimg  # a run that has diverged is not extended with the others
        if trunk and (trunk.is_per_seed or "fork" in self._varied):
            own["fork"] = trunk.label
        return json.loads(json.dumps(own))


def _settings_of(trunk: Trunk | None) -> Settings | None:
    return trunk.parent.run.settings if trunk else None


def _as_stored(asked: Values, trunk: Trunk | None) -> Values:
    given = dict(asked)
    resume, start_from = given.pop("resume", "auto"), given.pop("start_from", None)
    if resume in ("auto", "noresume"):
        resume = None
    if start_from and resume:
        raise InputError("--start-from goes with --resume=auto, and is otherwise the same as --resume.")
    if start_from or resume:
        given["resume"] = start_from or resume
    if given.get("data"):
        given["data"] = absolute_data(given["data"])
    if given.get("backbone"):
        given["backbone"] = absolute_backbone(given["backbone"])
    if trunk:
        given["fork"] = trunk.parent.as_setting
    return given


def _sizes_as_on(gpus: int, given: Values, resolution: int, parent: Settings | None) -> Values:
    """Return the values that give this worker the sizes that --cfg=auto chooses for that many processes."""
    if gpus == given.get("gpus", 1):
        return {}
    here = complete(Settings(**given), resolution, parent)
    there = complete(Settings(**given | {"gpus": gpus}), resolution, parent)
    sizes = {
        name: value
        for name, value in there
        if name not in MACHINE_FIELDS and value != getattr(here, name) and not there.misuse(name)
    }
    if "batch" in sizes and "batch_gpu" not in given:  # --batch alone would ask for one pass
        sizes["batch_gpu"] = largest_divisor(max(1, there.batch // here.gpus), there.batch_gpu)
    return sizes
