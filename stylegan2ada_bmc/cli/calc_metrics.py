"""calc_metrics.py's flags."""

from typing import Any

import click

from .command import Command
from .flags import flag, given, machine_flags, metric_flags, network_flag


@click.command("calc_metrics", cls=Command)
@network_flag
@metric_flags("fid50k_full")
@flag("--data", str, "The real images.  [default: those that the network was trained on]", metavar="PATH")
@flag("--mirror", bool, "Whether the data was mirrored.  [default: as in training]")
@flag("--gpus", click.IntRange(1, 4096), "Processes, one per GPU.", default=1)
@flag("--verbose", bool, "Show progress bars.", default=True)
@machine_flags
def calc_metrics(metrics: tuple[str, ...] | None, metric_weights: Any, ops: str | None, **flags: Any) -> None:
    """Measure a trained network. Each result is a line of JSON, and is added to the network's run.

    \b
    python calc_metrics.py --network=network-snapshot-000032.safetensors --metrics=fd_resnet18
    """
    from ..metrics.of_snapshot import measure_snapshot

    names = ("fid50k_full",) if metrics is None else metrics
    measure_snapshot(metrics=names, metric_weights=dict(metric_weights or ()), backend=ops or "auto", **given(flags))
