"""calc_metrics.py's flags."""

from typing import Any

import click

from ..config.shape import Size
from ..errors import InputError
from .command import Command
from .flags import NETWORK_HELP, flag, given, switch
from .setting_flags import SettingValue, machine_flags, setting_flag, setting_flags
from .values import UserPath


@click.command("calc_metrics", cls=Command)
@flag("--network", UserPath(), f"{NETWORK_HELP}  [required, but for --images or --self-check]", metavar="PATH")
@flag("--images", UserPath(), "A folder or zip of pictures to score, in place of a network's.", metavar="PATH")
@flag("--resolution", SettingValue("resolution"), "With --images: crop and resize both sets to this.", metavar="SIZE")
@setting_flag("metrics", default="fid50k_full")
@setting_flags("metric_samples", "metric_weights")
@flag("--data", UserPath(), "The real images.  [default: those that the network was trained on]", metavar="PATH")
@flag("--mirror", bool, "Whether the data was mirrored.  [default: as in training]")
@switch("--skip-unreadable", "Go on however many of the images cannot be read.")
@switch("--self-check", "Check that NVIDIA's CIFAR-10 network gets its paper's FID here. It exits with 0 if so.")
@flag("--gpus", click.IntRange(1, 4096), "Processes, one per GPU.", default=1)
@flag("--verbose", bool, "Show progress bars.", default=True)
@machine_flags
def calc_metrics(
    network: str | None,
    images: str | None,
    resolution: int | str | None,
    metrics: tuple[str, ...] | None,
    metric_samples: int | None,
    metric_weights: tuple[tuple[str, str], ...] | None,
    data: str | None,
    mirror: bool | None,
    skip_unreadable: bool,
    self_check: bool,
    **flags: Any,
) -> None:
    """Measure a network or a folder of pictures. Each result is a line of JSON, and is added to a network's run.

    \b
    python calc_metrics.py --network=network-snapshot-000032.safetensors --metrics=fd_resnet18
    python calc_metrics.py --images=samples --data=photos --metrics=fid50k_full,kid50k_full
    python calc_metrics.py --self-check
    """
    from ..metrics.of_pictures import measure_pictures, plan_pictures
    from ..metrics.of_snapshot import Machine, measure, plan_measurement
    from ..metrics.self_check import check_fid

    machine, weights = Machine(**given(flags)), dict(metric_weights or ())
    names = ("fid50k_full",) if metrics is None else metrics
    if images is not None and (network is not None or self_check):
        raise InputError(f"--images cannot go with {'--self-check' if self_check else '--network'}: give one of them.")
    if resolution and images is None:
        raise InputError("--resolution goes with --images: a network has its own.")
    if images is not None:
        device = machine.first_device
        size = Size.of(resolution) if resolution else None
        pictures = plan_pictures(
            images, data, names, weights, device, metric_samples, size, bool(mirror), skip_unreadable
        )
        measure_pictures(pictures, machine)
    elif self_check:
        if fixed := given({"--metrics": metrics, "--metric-samples": metric_samples, "--mirror": mirror}):
            raise InputError(f"--self-check measures as the paper did, so {next(iter(fixed))} cannot go with it.")
        check_fid(network, data, weights, machine)
    elif network is None:
        raise InputError("Give --network, --images or --self-check.")
    else:
        device = machine.first_device
        measurement = plan_measurement(network, names, weights, device, metric_samples, data, mirror, skip_unreadable)
        measure(measurement, machine)
