"""Tells which run directory in a sweep's folder is which trial's, and how far it has come."""

import contextlib
import json
import shlex
from collections.abc import Sequence
from pathlib import Path

from ..config.presets import ARCHITECTURE
from ..config.stored_run import StoredRun, read_run
from ..data.fingerprint import changes
from ..errors import InputError
from ..run import continuation, rescue
from ..run.continuation import CHOSEN_FOR_THE_RUN
from ..storage.records import DIVERGED_FILE, OPTIONS_FILE, own_records, read_metric_records
from ..storage.shared_work import Progress
from .arm_record import ArmRecord, Defaults, read_record, write_record
from .runs import images
from .trials import Trial, Trials, kind_of


class SweepFolder:
    """Its runs are known by their settings, so that any sweep that has a trial finds the run that another began."""

    def __init__(self, path: Path, trials: Trials) -> None:
        self.path = path
        self.trials = trials
        self.directories: dict[str, Path] = {}  # by the trial's name
        self._by_kind: dict[str, list[Path]] = {}
        self._seen: set[Path] = set()

    def defaults_in_use(self, own: Defaults) -> Defaults | None:
        """Return those under which the sweep has been begun here, if it has."""
        self._look_for_new_runs()
        of_runs = {path: _defaults_of(path) for path in sorted(self._seen)}

        def begun_under(defaults: Defaults) -> int:
            matches = (self._fitting_with_its_data(trial) for trial in self.trials.under(defaults))
            return sum(any(of_runs.get(run.path) == defaults for run in runs) for runs in matches)

        counts = {defaults: begun_under(defaults) for defaults in dict.fromkeys([own, *of_runs.values()])}
        commonest = max(counts, key=counts.__getitem__)
        return commonest if counts[commonest] else None

    def progress_of(self, trial: Trial) -> Progress:
        """Return how far the trial has come, and mark its run as its own. Only one worker at a time may ask."""
        run = self.run_of(trial)
        if run is None:
            return Progress.TO_DO
        self.assign(trial, run.path)
        if _has_ended(trial, run.path):
            return Progress.DONE
        try:
            with continuation.holding(run.path):
                return Progress.TO_DO
        except InputError:  # by train.py, or by the processes of a killed worker that are still saving
            return Progress.BUSY

    def assign(self, trial: Trial, run_dir: Path) -> None:
        self.directories[trial.name] = run_dir
        if read_record(run_dir) != trial.record:
            write_record(run_dir, trial.record)

    def run_of(self, trial: Trial) -> StoredRun | None:
        """Return the run that the trial continues or extends: the longest, and of those the newest."""
        self._look_for_new_runs()
        if runs := self._fitting_with_its_data(trial):
            run = max(runs, key=lambda run: (run.settings.kimg, run.path.name))
            continuation.check_data(run, self._fingerprint_for(trial, run))
            return run
        for run in self._fitting(trial):
            if run.fingerprint is None and Path(str(run.settings.data)).name == Path(str(trial.settings.data)).name:
                raise InputError(
                    f"{run.path} has these settings, but its data was at {run.settings.data}, and it has no "
                    f"fingerprint to tell whether this is the same. If so, give train.py "
                    f"{shlex.quote(f'--resume={run.path}')} and this --data once. If not, choose another --outdir."
                )
        return None

    def fork_point(self, trial: Trial, others: Sequence[Trial]) -> int | None:
        """Return the images at which the sweep's other runs forked the trial's parent, which may have trained on."""
        if trial.trunk is None or trial.trunk.parent.is_pinned:
            return None
        for other in others:
            if other.trunk and other.trunk.parent is trial.trunk.parent:
                run = self.run_of(other)
                if run and run.settings.parent:
                    return int(run.settings.parent["images"])
        return None

    def _look_for_new_runs(self) -> None:
        for path in self.path.glob("[0-9]*"):
            if path not in self._seen:
                with contextlib.suppress(InputError):  # it is not a run of ours
                    self._by_kind.setdefault(kind_of(read_run(path).settings), []).append(path)
                    self._seen.add(path)

    def _fitting(self, trial: Trial) -> list[StoredRun]:
        # They are read anew, since another worker may have extended or marked them.
        runs = [read_run(path) for path in self._by_kind.get(trial.kind, []) if path.exists()]
        return [run for run in runs if _fits(trial, run, read_record(run.path))]

    def _fitting_with_its_data(self, trial: Trial) -> list[StoredRun]:
        """Return the fitting runs on the same data, or else those on the same path, whose data may have changed."""
        runs = self._fitting(trial)
        same_data = []
        for run in runs:
            now = self._fingerprint_for(trial, run)
            if run.fingerprint and now and not changes(run.fingerprint, now):
                same_data.append(run)
        return same_data or [run for run in runs if run.settings.data == trial.settings.data]

    def _fingerprint_for(self, trial: Trial, run: StoredRun) -> dict[str, object] | None:
        """Return that of the trial's data, with the classes numbered in the run's way."""
        numbering = run.settings.folder_numbers_are_labels
        return self.trials.data_of(trial.settings.derive(folder_numbers_are_labels=numbering)).fingerprint


def _fits(trial: Trial, run: StoredRun, record: ArmRecord | None) -> bool:
    wanted, stored = trial.settings, run.settings
    if stored.kimg > wanted.kimg or ("kimg" in trial.varied and stored.kimg != wanted.kimg):
        return False
    if run.value_of("metrics") not in ((), wanted.metrics):  # a run without scores may begin to take them
        return False
    compared = [name for name in (*CHOSEN_FOR_THE_RUN, *ARCHITECTURE) if name in trial.given]
    if stored.start_layout or not stored.resumes:  # up to 0.3.0, a run fitted the network that it started from
        compared += ARCHITECTURE
    if any(getattr(stored, name) != getattr(wanted, name) for name in compared):
        return False
    for name, value in trial.marks.items():
        if record and name in record.own:
            if record.own[name] != value:
                return False
        elif getattr(stored, name) != getattr(wanted, name):
            return False
    return _has_its_parent(trial, run, record)


def _has_its_parent(trial: Trial, run: StoredRun, record: ArmRecord | None) -> bool:
    if trial.trunk is None:
        return run.settings.fork is None
    if record and record.parent_began != trial.trunk.began:
        return False
    if record and "fork" in trial.varied and record.parent_is_pinned != trial.trunk.parent.is_pinned:
        return False
    return trial.trunk.parent.may_have_forked(run.settings)


def _has_ended(trial: Trial, run_dir: Path) -> bool:
    """Return whether the run has diverged, or has every score at the trial's length."""
    if (run_dir / DIVERGED_FILE).exists():
        return True
    if rescue.is_under_way(run_dir):
        return False
    records = own_records(read_metric_records(run_dir))
    at_the_end = {one["metric"] for one in records if images(one.get("kimg") or 0) >= trial.settings.total_images}
    return len(at_the_end) >= len(trial.settings.metrics or ())


def _defaults_of(run_dir: Path) -> Defaults:
    if record := read_record(run_dir):
        return record.defaults
    options = json.loads((run_dir / OPTIONS_FILE).read_bytes())
    was_on_cuda = options["data_loader_kwargs"]["pin_memory"]  # the only trace of what --device=auto became
    return Defaults(device="cuda" if was_on_cuda else "cpu", gpus=options["num_gpus"])
