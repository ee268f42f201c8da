"""A run directory, as `train` returns it."""

from dataclasses import dataclass
from pathlib import Path

from ..config.settings import Settings
from ..config.stored_run import read_run
from ..snapshots.best import best_snapshots, run_snapshots
from ..storage.records import DIVERGED_FILE, own_records, read_metric_records, read_tick_means


@dataclass(frozen=True)
class Run:
    """Everything is read from the directory when it is asked for, so `Run(path)` opens any of our runs."""

    directory: Path
    signal: int | None = None  # the one that stopped it

    def __post_init__(self) -> None:
        object.__setattr__(self, "directory", Path(self.directory).expanduser().absolute())

    @property
    def settings(self) -> Settings:
        """Its settings. `train` takes them to repeat it."""
        return read_run(self.directory).settings_to_repeat()

    @property
    def statistics(self) -> list[dict[str, float]]:
        """For each tick, the mean of each statistic."""
        return read_tick_means(self.directory)

    @property
    def finished(self) -> bool:
        ticks = self.statistics
        if not ticks or (self.directory / DIVERGED_FILE).exists():
            return False
        return round(1000 * ticks[-1]["Progress/kimg"]) >= read_run(self.directory).settings.total_images

    @property
    def snapshots(self) -> list[Path]:
        """Its snapshots, oldest first."""
        return run_snapshots(self.directory)

    @property
    def best(self) -> Path | None:
        """The snapshot with the best score by the first metric."""
        bests = best_snapshots(self.directory)
        return bests[-1] if bests else None

    @property
    def scores(self) -> dict[str, dict[float, float]]:
        """For each result that the run measured, its score by kimg."""
        scores: dict[str, dict[float, float]] = {}
        for record in own_records(read_metric_records(self.directory)):
            for name, score in record["results"].items():
                scores.setdefault(name, {})[record["kimg"]] = score
        return scores
