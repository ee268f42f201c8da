"""progress.png's panels."""

import itertools
import math

import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg

from stylegan2ada_bmc.run.progress_picture import progress_figure

PLAIN = {"Loss/G/loss": 1, "Loss/D/loss": 2, "Loss/signs/real": 0.5, "Progress/augment": 0, "Timing/sec_per_kimg": 9}
PLAIN |= {"Loss/G/reg": 0, "Loss/D/reg": math.nan}
CONTROLLED = dict.fromkeys(("Loss/G/bmc", "Loss/D/bmc", "Loss/D/nf", "Loss/D/pd", "Momentum/correction"), 1e-7)
SCORED = {"Metrics/fid50k_full": 12.345678, "Metrics/is50k_mean": 3, "Metrics/is50k_std": 0.1}


@pytest.mark.parametrize("length", [1, 40])
@pytest.mark.parametrize(("logged", "panels"), [(PLAIN, 3), (PLAIN | CONTROLLED, 5), (PLAIN | CONTROLLED | SCORED, 7)])
def test_every_panel_has_points_and_nothing_covers_them(logged, panels, length):
    figure = progress_figure([logged | {"Progress/kimg": 4.0 * tick} for tick in range(length)])
    FigureCanvasAgg(figure).draw()
    assert len(figure.axes) == panels
    for axes in figure.axes:
        assert axes.lines
        assert not any("/" in text for text in (axes.get_title("left"), *axes.get_legend_handles_labels()[1]))
        if legend := axes.get_legend():
            assert legend.get_window_extent().y0 >= axes.bbox.y1 - 1e-6
    for one, other in itertools.combinations([axes.get_tightbbox() for axes in figure.axes], 2):
        assert not one.overlaps(other)


def test_scores_come_first_and_keep_the_first_tick():
    ticks = [PLAIN | {"Progress/kimg": 0, "Metrics/fid50k_full": 400}, PLAIN | SCORED | {"Progress/kimg": 4}]
    fid, _, losses, *_ = progress_figure(ticks).axes
    assert (fid.get_title("left"), fid.get_yscale()) == ("FID\nlatest: 12.35", "log")
    assert [list(axes.lines[0].get_xdata()) for axes in (fid, losses)] == [[0, 4], [4]]
