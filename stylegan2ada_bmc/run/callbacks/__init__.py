"""What a run does besides training, a file each."""

from collections.abc import Sequence

from ..plan import Plan
from .base import Callback, Training, Verdict
from .curves import Curves
from .grids import Grids
from .health import Health
from .log import Log, ProgressBar
from .metrics import Metric
from .snapshots import Retention, Snapshots
from .tensorboard import TensorBoard
from .threads import Threads, may_change_threads
from .trackers import TRACKERS

__all__ = ["Callback", "Health", "Training", "Verdict", "callbacks_for"]


def callbacks_for(plan: Plan, own: Sequence[Callback], health: Health) -> list[Callback]:
    """Return them in the order in which they hear of things. Health is last, since it may end the run."""
    assert plan.dataset is not None
    return [
        *([Threads()] if may_change_threads(plan) else []),
        ProgressBar(),
        Log(),
        TensorBoard(),
        Snapshots(plan),
        Grids(plan.dataset),
        *(Metric(request, plan.dataset, decides_best=place == 0) for place, request in enumerate(plan.requests)),
        Curves(),
        *(TRACKERS[name]() for name in dict.fromkeys(plan.settings.track)),
        *own,
        Retention(),
        health,
    ]
