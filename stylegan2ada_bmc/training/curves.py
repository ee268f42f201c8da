"""progress.png: the run's curves so far."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from ..files import atomic_path

_PANELS = {
    "Losses": ("Loss/G/loss", "Loss/D/loss"),
    "D's logits": ("Loss/scores/real", "Loss/scores/fake"),
    "Augmentation": ("Progress/augment", "Loss/signs/real"),
    "Penalties": ("Loss/G/reg", "Loss/D/reg"),
    "Controllers": (
        "Loss/G/bmc",
        "Loss/D/bmc",
        "Loss/D/nf",
        "Loss/D/pd",
        "Momentum/",
        "BMC/beyond_limit",
        "BMC/sigma",
        "BMC/factor",
    ),
    "G on fixed latents": ("Progress/shifting_difference", "Progress/diversity"),
    "Metrics": ("Metrics/",),
    "Seconds per kimg": ("Timing/sec_per_kimg",),
}


def draw_curves(ticks: Sequence[Mapping[str, float]], path: Path) -> None:
    """Each tick maps a statistic's name to its mean."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(16, 7))
    figure.subplots_adjust(0.04, 0.07, 0.99, 0.95, 0.22, 0.32)
    logged = sorted({name for tick in ticks for name in tick})
    for axes, (title, starts) in zip(figure.subplots(2, 4).flat, _PANELS.items(), strict=True):
        # The first tick is one iteration, start-up included, and would set the scale of everything.
        shown = ticks if title == "Metrics" else ticks[1:] or ticks
        for name in (name for name in logged if name.startswith(starts)):
            points = [(tick["Progress/kimg"], tick[name]) for tick in shown if name in tick]
            axes.plot(*zip(*points, strict=True), label=name, linewidth=1.2, marker="." * (len(points) < 30))
        if axes.lines:
            axes.set(title=title, xlabel="kimg")
            axes.grid(alpha=0.3)
            axes.legend(fontsize=8, loc="upper right", framealpha=0.6)
        else:
            axes.set_axis_off()
    with atomic_path(path) as partial:
        figure.savefig(partial, format="png", dpi=100)
