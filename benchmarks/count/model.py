"""Turns counts into times on an imagined H100. The rates are assumptions, and no result here is a measurement."""

from .tally import AUGMENTATION, CONVOLUTIONS, Count, Launch, PhaseCount

CARD_BYTES = 79 * 2**30
_SECONDS_PER_LAUNCH = 2e-6
_BYTES_PER_SECOND = 2.2e12
_FILTERS_BYTES_PER_SECOND = {"upfirdn2d kernel": 1.2e12, f"{AUGMENTATION} kernels": 0.8e12}
_FLOP_PER_SECOND = {CONVOLUTIONS["float16"]: 450e12, CONVOLUTIONS["tf32"]: 225e12, CONVOLUTIONS["float32"]: 35e12}
_GPUS_PER_NODE = 8
# An all-reduce's latency in seconds, and the bytes per second that each GPU sends in it.
_WITHIN_A_NODE, _BETWEEN_NODES = (50e-6, 300e9), (200e-6, 100e9)


def launch_seconds(launch: Launch) -> float:
    moving = launch.bytes / _FILTERS_BYTES_PER_SECOND.get(launch.kind, _BYTES_PER_SECOND)
    computing = launch.flop / _FLOP_PER_SECOND[launch.kind] if launch.flop else 0
    return launch.launches * _SECONDS_PER_LAUNCH + max(moving, computing)


def phase_seconds(phase: PhaseCount, kind: str | None = None) -> float:
    """Return the time of all the passes of one run of the phase, or of one kind of their operations."""
    return phase.passes * sum(launch_seconds(launch) for launch in phase.launches if kind in (None, launch.kind))


def exchange_seconds(count: Count, gpus: int) -> float:
    """Return the time of an average iteration's all-reduces, as rings, with none of it hidden behind other work."""
    if gpus == 1:
        return 0
    latency, rate = _WITHIN_A_NODE if gpus <= _GPUS_PER_NODE else _BETWEEN_NODES
    exchanges = sum(1 / phase.interval for phase in count.phases.values())
    return exchanges * latency + 2 * (gpus - 1) / gpus * count.exchanged_bytes / rate


def iteration_seconds(count: Count, kind: str | None = None) -> float:
    return sum(phase_seconds(phase, kind) / phase.interval for phase in count.phases.values())
