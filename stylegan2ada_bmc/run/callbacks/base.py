"""What the loop tells a callback, and what a callback may answer."""

import enum
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from torch import nn

from ...config.settings import Settings
from ...engine.statistics import Summary
from ...runtime.processes import Processes

Scores = dict[str, float]  # by the result's name


class Verdict(enum.Enum):
    STOP = "take a snapshot, save the state and end the run"
    DO_NOT_SAVE = "keep the saved states as they are until the next tick"


@dataclass
class Training:
    """The run as a callback sees it. The loop keeps it up to date, and a callback only reads it."""

    directory: Path
    settings: Settings
    processes: Processes
    G: nn.Module
    D: nn.Module
    G_ema: nn.Module
    is_new: bool  # whether nothing in the directory is being continued
    images_seen: int
    total_images: int
    tick: int  # the one under way, or the one that has just ended
    tick_began: int  # in images
    augment_p: float | None = None  # at the latest tick; None if nothing is augmented with a probability
    status: Literal["running", "finished", "stopped", "failed"] = "running"

    @property
    def kimg(self) -> float:
        return self.images_seen / 1000


class Callback:
    """Every hook does nothing until it is overridden. On continuing, what followed the saved state is heard again."""

    in_every_process = False  # otherwise it runs in the main one alone

    def on_start(self, training: Training) -> Verdict | None:
        """Prepare for a run that begins or continues. Any saved state has been loaded."""
        return None

    def on_iteration(self, training: Training) -> None:
        """Hear that a batch has been trained on."""

    def on_tick(self, training: Training, statistics: Summary) -> Verdict | None:
        """Hear each statistic's `mean`, `std` and `num` over the tick and all processes."""
        return None

    def on_snapshot(self, training: Training, path: Path) -> None:
        """Hear that a snapshot has been taken."""

    def after_snapshot(self, training: Training, path: Path) -> Scores | None:
        """Do slow work on a snapshot, now that the state is saved. Scores returned go to every `on_scores`."""
        return None

    def on_scores(self, training: Training, scores: Scores) -> Verdict | None:
        """Hear one metric's results for the latest snapshot."""
        return None

    def on_end(self, training: Training) -> None:
        """Clear up after `on_start`, however the run has ended. `training.status` says how."""

    def states_to_keep(self) -> Collection[int]:
        """Return the image counts of saved states that must stay, beside the newest two."""
        return ()

    def state_dict(self) -> dict[str, Any]:
        """Return JSON values and tensors to save with the run."""
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Take back what `state_dict` returned."""


def means_of(statistics: Summary) -> dict[str, float]:
    return {name: moments["mean"] for name, moments in statistics.items()}
