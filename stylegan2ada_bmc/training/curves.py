"""progress.png: the run's curves so far."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from ..files import atomic_path

_PANELS = {
    "Losses": ("Loss/G/loss", "Loss/D/loss"),
    "D's logits": ("Loss/scores/real", "Loss/scores/fake"),
    "Augmentation": ("Progress/augment", "Loss/signs/real"),
    "Penalties": ("Loss/G/reg", "Loss/D/reg"),
    "Controllers": ("Loss/G/bmc", "Loss/D/bmc", "Loss/D/nf", "BMC/sigma", "BMC/factor"),
    "Seconds per kimg": ("Timing/sec_per_kimg",),
}


def draw_curves(ticks: Sequence[Mapping[str, float]], path: Path) -> None:
    """Each tick maps a statistic's name to its mean."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(13, 7))
    figure.subplots_adjust(0.05, 0.07, 0.985, 0.95, 0.2, 0.32)
    for axes, (title, names) in zip(figure.subplots(2, 3).flat, _PANELS.items(), strict=True):
        # The first tick is one iteration, start-up included, and would set the scale of everything.
        shown = ticks[1:] or ticks
        for name in names:
            if points := [(tick["Progress/kimg"], tick[name]) for tick in shown if name in tick]:
                axes.plot(*zip(*points, strict=True), label=name, linewidth=1.2, marker="." * (len(points) < 30))
        if axes.lines:
            axes.set(title=title, xlabel="kimg")
            axes.grid(alpha=0.3)
            axes.legend(fontsize=8, loc="upper right", framealpha=0.6)
        else:
            axes.set_axis_off()
    with atomic_path(path) as partial:
        figure.savefig(partial, format="png", dpi=100)
