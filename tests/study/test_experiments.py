"""The controller study's runner, its choice of gains, and that the manual shows its numbers."""

import math
import signal

import pytest
from click.testing import CliRunner

from experiments import protocol, results, running, tables
from experiments.__main__ import main
from experiments.protocol import EXPERIMENTS, Arm, Experiment, Stage
from experiments.results import Row
from stylegan2ada_bmc.engine.engine import Engine
from stylegan2ada_bmc.errors import InputError

PENALTY = Arm("R1", ({"gamma": 0.1}, {"gamma": 1.0}))
ON_TOP = Arm("PD", ({"pd_gain": 1.0},), "R1")


def row(flags, seed, score, diverged=0, arm="R1", **others):
    return Row("test", arm, results.spelt(flags), seed, diverged, score, 0.0, 0.001, 1.0, **others)


def test_gains_are_chosen_on_the_tuning_seeds_alone_and_divergence_loses():
    experiment = Experiment("test", "", {"cfg": "demo"}, (PENALTY, ON_TOP), Stage((0,), 1), Stage((8, 9), 1))
    weak, strong = PENALTY.candidates
    rows = [row(weak, 8, 50), row(weak, 9, 50), row(strong, 8, 10), row(weak, 0, 1)]
    assert results.chosen(rows, experiment, ON_TOP) is None
    assert results.chosen([*rows, row(strong, 9, 80)], experiment, ON_TOP) == {"gamma": 1.0, "pd_gain": 1.0}
    assert results.chosen([*rows, row(strong, 9, math.nan, diverged=1)], experiment, PENALTY) == weak


def test_a_study_tunes_reports_and_repeats_nothing(pictures, resnet_flag, tmp_path):
    weights = (tuple(resnet_flag.split("=")[1:]),)
    on_images = protocol._IMAGES | {
        "cfg": "demo",
        "cmax": 4,
        "batch": 4,
        "metric_weights": weights,
        "metric_samples": 10,
    }
    study = [
        Experiment("ring", "", {"loss": "logistic"}, (PENALTY, ON_TOP), Stage((0, 1), 3), Stage((9,), 2)),
        Experiment("images", "", on_images | {"device": "cpu"}, (Arm("none"),), Stage((0,), 0.008)),
    ]
    path = tmp_path / "results.csv"
    running.run(study, str(pictures), tmp_path, path)
    rows, written = results.read(path), path.read_bytes()
    tuned = results.spelt(results.chosen(rows, study[0], PENALTY))
    assert [(one.flags, one.seed) for one in rows] == [
        *(("--gamma=0.1", 9), ("--gamma=1.0", 9), (tuned, 0), (tuned, 1)),
        *((f"{tuned} --pd-gain=1.0", 0), (f"{tuned} --pd-gain=1.0", 1), ("", 0)),
    ]
    assert 0 < rows[-1].score != rows[-1].untrained_score
    running.run(study, str(pictures), tmp_path, path)
    assert path.read_bytes() == written


def test_a_stopped_study_says_so_and_then_gives_the_same_figures(pictures, resnet_flag, tmp_path, monkeypatch):
    flags = protocol._IMAGES | {"cfg": "demo", "cmax": 4, "batch": 4, "metric_samples": 10, "device": "cpu"}
    flags["metric_weights"] = (tuple(resnet_flag.split("=")[1:]),)
    study = [Experiment("images", "", flags, (Arm("none"),), Stage((0,), 0.01))]
    running.run(study, str(pictures), tmp_path / "unbroken", tmp_path / "unbroken.csv")
    iterate = Engine.iterate

    def interrupted(*arguments):
        signal.raise_signal(signal.SIGTERM)
        iterate(*arguments)

    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="143"):
        patch.setattr(Engine, "iterate", interrupted)
        running.run(study, str(pictures), tmp_path / "stopped", tmp_path / "stopped.csv")
    assert results.read(tmp_path / "stopped.csv") == []
    running.run(study, str(pictures), tmp_path / "stopped", tmp_path / "stopped.csv")
    (unbroken,), (continued,) = results.read(tmp_path / "unbroken.csv"), results.read(tmp_path / "stopped.csv")
    assert continued.score == unbroken.score != unbroken.untrained_score
    assert math.isnan(continued.cpu_seconds)  # only its last part was timed


def test_the_results_may_have_blank_lines_but_not_be_another_file(tmp_path):
    path = tmp_path / "results.csv"
    results.append(path, [row({}, 0, 1.0), row({}, 1, 2.0)])
    path.write_text(path.read_text().replace("\n", "\n\n"))
    assert [one.score for one in results.read(path)] == [1, 2]
    path.write_text("shop,price\n")
    with pytest.raises(InputError, match="not a results file"):
        running.run(EXPERIMENTS[:1], "", tmp_path, path)
    assert path.read_text() == "shop,price\n"


def test_a_mistyped_results_file_does_not_empty_the_manuals_tables(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "PAGE", tmp_path / "page.md")
    result = CliRunner().invoke(main, ["tables", f"--results={tmp_path}/missing.csv"])
    assert (result.exit_code, "has no results" in result.output) == (1, True)


def test_a_tables_intervals_and_failures():
    experiment = Experiment("test", "", {"cfg": "demo"}, (Arm("none"), Arm("NF")), Stage((0, 1, 2), 1))
    scores = {"none": (10, 20, 30), "NF": (5, 15.2, math.nan)}
    rows = [
        row({}, seed, score, math.isnan(score), arm, untrained_score=25)
        for arm, values in scores.items()
        for seed, score in enumerate(values)
    ]
    baseline, other = tables.table(rows, experiment).splitlines()[2:]
    assert "| 20.0 ± 24.8 |" in baseline  # t = 4.303 for two degrees of freedom
    assert "| 1 of 3 (1–91%) |" in baseline
    assert "| **-4.9 ± 1.3** |" in other
    assert "1 of 3 (1–91%), 1 diverged" in other


@pytest.mark.parametrize("old", ["", "\n", "\n| Old |\n|---|\n| 1 |\n", "\n| Old |\n|---|\n| 1 |\n\n"])
def test_a_remade_table_has_one_blank_line_after_it(old):
    rows, experiment = results.read(results.DEFAULT_PATH), EXPERIMENTS[0]
    marker, table = f"<!-- {experiment.name} -->", tables.table(rows, experiment).strip()
    assert tables.with_tables(f"{marker}\n{old}Prose.\n", rows) == f"{marker}\n\n{table}\n\nProse.\n"


def test_the_manual_shows_the_whole_study():
    rows, page = results.read(results.DEFAULT_PATH), tables.PAGE.read_text(encoding="utf-8")
    for experiment in EXPERIMENTS:
        assert not set(experiment.tuning.seeds) & set(experiment.report.seeds)
        assert running.pending(rows, experiment) == []
        assert f"<!-- {experiment.name} -->\n\n{tables.table(rows, experiment)}" in page
