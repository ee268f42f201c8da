"""A run's best snapshot, which is known from its scores. The link `best` only shows it."""

import filecmp
import logging
import math
import re
from collections import defaultdict
from pathlib import Path

from ..storage.files import atomic_path
from ..storage.records import Record, headline, higher_is_better, method_of, own_records, read_metric_records

log = logging.getLogger(__name__)

BEST = "best"
_SNAPSHOT_NAME = re.compile(r"network-snapshot-\d+(x\d+)?\.safetensors")
NVIDIAS_SNAPSHOT = re.compile(r"network-snapshot-(\d+)\.pkl")  # with its kimg


def run_snapshots(run_dir: Path) -> list[Path]:
    """The snapshots that the run wrote and still has, oldest first."""
    return sorted(path for path in run_dir.glob("network-snapshot-*") if _SNAPSHOT_NAME.fullmatch(path.name))


def best_snapshots(run_dir: Path, among: list[Path] | None = None) -> list[Path]:
    """The best by each way in which the run has measured its first metric. The latest way comes last.

    Another device or release can change the sample count or the definition, and such scores cannot be ranked together.
    """
    records = read_metric_records(run_dir)
    present = {path.name for path in among or run_snapshots(run_dir)}
    scores: dict[object, dict[str, float]] = defaultdict(dict)
    for record in records:
        score = headline(record["results"])[1]
        if record.get("snapshot_pkl") in present and isinstance(score, int | float) and math.isfinite(score):
            scores[record["metric"], method_of(record)].setdefault(record["snapshot_pkl"], score)
    bests: list[Path] = []
    for metric, method in _ways_of_ranking(records):
        if like := scores[metric, method]:
            choose = max if higher_is_better(metric) else min
            bests.append(run_dir / choose(like, key=like.__getitem__))
    return bests


def _ways_of_ranking(records: list[Record]) -> list[tuple[str, object]]:
    """Each metric and method by which the run may have ranked its snapshots, with the latest last."""
    own = own_records(records)
    unmarked = [record for record in own if "scored_by" not in record]
    ranking = [record for record in own if record.get("decides_best")]
    if unmarked:
        # Version 0.2.0 scored by its first metric first. Any of that metric's methods may once have been the run's.
        metric = unmarked[0]["metric"]
        doubtful = [record for record in records if record["metric"] == metric and "scored_by" not in record]
        ranking = doubtful + [record for record in unmarked if record["metric"] == metric] + ranking
    latest_first = dict.fromkeys((record["metric"], method_of(record)) for record in reversed(ranking))
    return list(reversed(latest_first))


def _stands_for_a_snapshot(best: Path) -> bool:
    """Whether nothing is lost with it: it is absent, a link, or the copy that `cp -L` makes of a link."""
    if best.is_symlink() or not best.exists():
        return True
    return any(filecmp.cmp(best, path, shallow=False) for path in run_snapshots(best.parent))


def snapshots_of_any_run(run_dir: Path) -> list[Path]:
    """As `run_snapshots`, also for a run of NVIDIA's tools."""
    pickles = sorted(path for path in run_dir.glob("network-snapshot-*") if NVIDIAS_SNAPSHOT.fullmatch(path.name))
    return run_snapshots(run_dir) or pickles


def best_of_any_run(run_dir: Path) -> Path | None:
    bests = best_snapshots(run_dir, snapshots_of_any_run(run_dir))
    return bests[-1] if bests else None


def snapshot_file(path: Path) -> Path:
    """The best snapshot for `RUN/best`, the best or else the newest for `RUN`, and otherwise the path itself."""
    if path.is_dir() and (snapshots := snapshots_of_any_run(path)):
        return best_of_any_run(path) or snapshots[-1]
    if path.name == BEST and _stands_for_a_snapshot(path) and (bests := best_snapshots(path.parent)):
        return bests[-1]
    return path


def point_at_best(snapshot: Path) -> None:
    """Make `best` a link to the snapshot beside it."""
    best = snapshot.with_name(BEST)
    if not _stands_for_a_snapshot(best):
        log.warning(f"The best snapshot is {snapshot.name}. {best} is left alone, since it is no copy of a snapshot.")
        return
    try:
        with atomic_path(best) as link:
            link.symlink_to(snapshot.name)
    except OSError as error:
        best.unlink(missing_ok=True)  # it would go on showing an earlier best
        log.info(
            f"The best snapshot is {snapshot.name}. --network finds it as {best}, with no link ({error.strerror})."
        )
