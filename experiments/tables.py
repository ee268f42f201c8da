"""The tables of docs/choosing.md, from the per-run numbers."""

import math
import re
import statistics
from collections.abc import Callable, Sequence
from pathlib import Path

import scipy.stats

from stylegan2ada_bmc.study.comparison import paired_difference

from .files import EXPERIMENTS, FAILING, HELD_OUT, LATE, REPEATS, SPIKING_STARTS
from .results import Row, has_failed, of_whole_seeds, select, threshold

PAGE = Path(__file__).resolve().parents[1] / "docs" / "choosing.md"
_PULLING = ("gradual", "tethered")


def _markdown(heading: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    first, *rest = (f"| {' | '.join(cells)} |" for cells in (heading, *rows))
    return "\n".join([first, "|---" * len(heading) + "|", *rest, ""])


def _share(count: int, total: int) -> str:
    if not total:
        return "–"
    low, high = scipy.stats.binomtest(count, total).proportion_ci()
    return f"{count} of {total} ({100 * low:.0f}–{high:.0%})"


def _by_seed(rows: Sequence[Row], measure: str = "score") -> dict[int, float]:
    return {row.seed: getattr(row, measure) for row in rows if not row.diverged}


def _mean(values: dict[int, float], layout: str = ".1f") -> str:
    return f"{statistics.fmean(values.values()):{layout}}" if values else "–"


def _difference(ours: dict[int, float], baseline: dict[int, float], scale: float = 1, unit: str = "") -> str:
    """In bold if the interval excludes zero."""
    found = paired_difference(ours, baseline)
    if found.pairs < 2:
        return "–"
    text = f"{scale * found.mean:+z.1f} ± {scale * (found.high - found.mean):.1f}{unit}"
    return f"**{text}**" if found.low * found.high > 0 else text


def progress(rows: Sequence[Row]) -> str:
    lines = []
    for part, experiments in (("Failures", FAILING), ("Late training", EXPERIMENTS[len(FAILING) :])):
        own = [row for row in rows if row.experiment in {experiment.name for experiment in experiments}]
        planned = sum(len(experiment.arms) * len(experiment.seeds) for experiment in experiments)
        lines.append([part, f"{len(own)} of {planned}", f"{sum(row.seconds for row in own) / 3600:.1f}"])
    return _markdown(["Part", "Runs done", "Core-hours"], lines)


def failures(rows: Sequence[Row]) -> str:
    lines = []
    for arm in FAILING[0].arms:
        cells, held_out = [arm], []
        for experiment in FAILING:
            runs = select(rows, experiment, arm)
            failed = [has_failed(row, threshold(rows, experiment)) for row in runs]
            median = statistics.median([math.inf if row.diverged else row.score for row in runs] or [math.nan])
            typical = "diverged" if math.isinf(median) else f"{median:.0f}"
            cells.append(f"{sum(failed)} of {len(runs)}; {typical}" if runs else "–")
            if experiment in HELD_OUT:
                held_out += failed
        lines.append([*cells, _share(sum(held_out), len(held_out))])
    return _markdown(["Arm", *(experiment.title for experiment in FAILING), "Failed, of the held out"], lines)


def cost(rows: Sequence[Row]) -> str:
    lines = []
    log_ratios: dict[str, list[float]] = {form: [] for form in _PULLING}
    for experiment in FAILING:
        plain = _by_seed(select(rows, experiment, "healthy"))
        network, _, data = experiment.title.split(", ")
        cells = [f"{network}, {data}", str(len(plain)), _mean(plain)]
        for form, ratios in log_ratios.items():
            controlled = _by_seed(select(rows, experiment, f"healthy with {form}"))
            ratios += [math.log(controlled[seed] / plain[seed]) for seed in plain if seed in controlled]
            cells.append(_difference(controlled, plain))
        lines.append(cells)
    pooled = [dict(enumerate(ratios)) for ratios in log_ratios.values()]
    differences = [_difference(ratios, dict.fromkeys(ratios, 0.0), 100, "%") for ratios in pooled]
    lines.append(["All", str(min(map(len, pooled))), "", *differences])
    return _markdown(["Healthy setting", "Pairs", "Without BMC", *(f"With `{form}`" for form in _PULLING)], lines)


def noticing(rows: Sequence[Row]) -> str:
    verdicts = {}  # whether each run failed, and whether that was said
    for experiment in FAILING:
        runs = [row for row in rows if row.experiment == experiment.name and row.arm != "rescue"]
        verdicts[experiment.title] = [(has_failed(row, threshold(rows, experiment)), bool(row.noticed)) for row in runs]
    verdicts["All"] = [verdict for found in verdicts.values() for verdict in found]
    lines = []
    for title, found in verdicts.items():
        missed = [not noticed for failed, noticed in found if failed]
        alarms = [noticed for failed, noticed in found if not failed]
        lines.append([title, _share(sum(missed), len(missed)), _share(sum(alarms), len(alarms))])
    return _markdown(["Setting", "Missed, of the runs that failed", "False alarms, of the others"], lines)


def late(rows: Sequence[Row]) -> str:
    baseline, lines = select(rows, LATE, LATE.arms[0]), []
    if not _by_seed(baseline):
        return ""
    usual = statistics.fmean(_by_seed(baseline).values())
    for arm in LATE.arms:
        runs = select(rows, LATE, arm)
        cells = [arm, str(len(_by_seed(runs)))]
        for measure, layout, scale, unit in (
            ("score", ".1f", 100 / usual, "%"),
            ("oscillation", ".1f", 1, ""),
            ("shifting_difference", ".3f", 1000, " / 1000"),
        ):
            own, other = _by_seed(runs, measure), _by_seed(baseline, measure)
            cells += [_mean(own, layout), "" if arm == LATE.arms[0] else _difference(own, other, scale, unit)]
        lines.append(cells)
    against = "Against none"
    return _markdown(["Arm", "Runs", "Score", against, "Oscillation", against, "Shift", against], lines)


def _by_start(rows: Sequence[Row], arm: str, starts: set[tuple[str, int]]) -> dict[int, float]:
    """Number the starts, each a sweep and a seed, so that they pair as seeds do."""
    scores = {(row.experiment, row.seed): row.score for row in rows if row.arm == arm and not row.diverged}
    return {number: scores[start] for number, start in enumerate(sorted(starts)) if start in scores}


def repeats(rows: Sequence[Row]) -> str:
    forks = (LATE, *REPEATS)
    starts = {(experiment.name, seed) for experiment in forks for seed in experiment.seeds}
    groups = {
        "All": starts,
        "Those that `gradual` was designed on": SPIKING_STARTS,
        "The others": starts - SPIKING_STARTS,
        "The last two rounds": {start for start in starts if start[0] != LATE.name},
    }
    lines = []
    for title, chosen in groups.items():
        if not (plain := _by_start(rows, "none", chosen)):
            continue
        cells = [title, _mean(plain)]
        for form in _PULLING:
            controlled = _by_start(rows, f"BMC {form}", chosen)
            worse = [controlled[start] > plain[start] for start in plain if start in controlled]
            difference = _difference(controlled, plain, 100 / statistics.fmean(plain.values()), "%")
            cells += [difference, f"{sum(worse)} of {len(worse)}"]
        lines.append(cells)
    return _markdown(["Forks", "Without BMC", "`gradual`", "Worse in", "`tethered`", "Worse in"], lines)


_OF_WHOLE_SEEDS: tuple[Callable[[Sequence[Row]], str], ...] = (failures, cost, noticing, late, repeats)


def with_tables(page: str, rows: Sequence[Row]) -> str:
    """Put each table after the comment with its name.

    A blank line ends it, since Markdown would take the next paragraph for more rows.
    """
    whole = of_whole_seeds(rows, EXPERIMENTS)
    tables = {"progress": progress(rows)} | {make.__name__: make(whole) for make in _OF_WHOLE_SEEDS}
    for name, table in tables.items():
        marker = f"<!-- {name} -->\n"
        page = re.sub(re.escape(marker) + r"\n*(\|.*\n)*\n*", f"{marker}\n{table}\n" if table else f"{marker}\n", page)
    return page
