"""The controller study's sweep files, its choice of gains, and that the manual shows its numbers."""

import math

import pytest
from click.testing import CliRunner
from helpers import succeed

from experiments import files, results, tables
from experiments.__main__ import main
from experiments.files import EXPERIMENTS, Experiment, Stage
from experiments.results import Row
from stylegan2ada_bmc.config.arms import spelt
from stylegan2ada_bmc.config.sweep_file import Entry, Sweep
from stylegan2ada_bmc.run.result import Run


def row(flags, seed, score, diverged=0, arm="R1", **others):
    return Row("test", arm, spelt(flags), seed, diverged, score, 0.0, 0.001, 1.0, **others)


def stage(seeds, *entries):
    return Stage.of(Sweep(seeds=seeds, entries=entries))


def collect(*arguments):
    return CliRunner().invoke(main, ["collect", *map(str, arguments)], catch_exceptions=False)


def test_gains_are_chosen_on_the_tuning_seeds_alone_and_divergence_loses():
    tuning = stage((8, 9), Entry("R1", {"gamma": [0.1, 1.0]}))
    experiment, weak, strong = Experiment("test", False, tuning, tuning), {"gamma": 0.1}, {"gamma": 1.0}
    rows = [row(weak, 8, 50), row(weak, 9, 50), row(strong, 8, 10), row(weak, 0, 1)]
    assert results.best_gains(rows, experiment) == {}
    assert results.best_gains([*rows, row(strong, 9, 80)], experiment) == {"R1": strong}
    assert results.best_gains([*rows, row(strong, 9, math.nan, diverged=1)], experiment) == {"R1": weak}


def test_sweeps_that_have_ended_are_collected_once_under_the_stored_rows_names(pictures, resnet_flag, tmp_path):
    ring = tmp_path / "ring.toml"
    ring.write_text((files.FOLDER / "ring-long.toml").read_text().replace("25000", "3"))
    succeed("sweep", f"--config={ring}", f"--outdir={tmp_path}/ring-long", "--seeds=20")
    on_images = tmp_path / "images.toml"
    on_images.write_text("[[arms]]".join((files.FOLDER / "stylegan2-tuning.toml").read_text().split("[[arms]]")[::3]))
    small = "--kimg=0.008", "--batch=4", "--cmax=4", "--metric-samples=10", resnet_flag, "--device=cpu"
    succeed("sweep", f"--config={on_images}", f"--data={pictures}", f"--outdir={tmp_path}/stylegan2-tuning", *small)
    path = tmp_path / "results.csv"
    line = tmp_path / "ring-long", tmp_path / "stylegan2-tuning", f"--results={path}"
    assert "Added 4 runs" in collect(*line).output
    rows, written = results.read(path), path.read_bytes()
    assert {one.key for one in rows} < {one.key for one in results.read(results.DEFAULT_PATH)}
    scores = Run(max(tmp_path.glob("stylegan2-tuning/0*"))).scores["fd_resnet18"]
    assert (rows[-1].untrained_score, rows[-1].score) == pytest.approx((scores[0.004], scores[0.008]), rel=1e-4)
    assert "Added 0 runs" in collect(*line).output
    assert path.read_bytes() == written
    assert "not the folder of a sweep that has ended" in collect(pictures, f"--results={path}").output


def test_the_results_may_have_blank_lines_but_not_be_another_file(tmp_path):
    path = tmp_path / "results.csv"
    results.append(path, [row({}, 0, 1.0), row({}, 1, 2.0)])
    path.write_text(path.read_text().replace("\n", "\n\n"))
    assert [one.score for one in results.read(path)] == [1, 2]
    path.write_text("shop,price\n")
    assert "not a results file" in collect(tmp_path, f"--results={path}").output
    assert path.read_text() == "shop,price\n"


def test_a_mistyped_results_file_does_not_empty_the_manuals_tables(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "PAGE", tmp_path / "page.md")
    result = CliRunner().invoke(main, ["tables", f"--results={tmp_path}/missing.csv"])
    assert (result.exit_code, "has no results" in result.output) == (1, True)


def test_a_tables_intervals_and_failures():
    experiment = Experiment("test", False, stage((0, 1, 2), Entry("none", {}), Entry("NF", {})))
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


def test_the_files_ask_for_just_the_stored_runs_and_report_the_gains_that_tuning_chose():
    rows, asked = results.read(results.DEFAULT_PATH), []
    for experiment in EXPERIMENTS:
        for arms, seeds in filter(None, (experiment.report, experiment.tuning)):
            asked += [(experiment.name, arm.entry.name, spelt(arm.own), seed) for arm in arms for seed in seeds]
        reported = {arm.entry.name: arm.own for arm in experiment.report.arms}
        best = results.best_gains(rows, experiment)
        assert best == {name: reported[name] for name in best}
        if experiment.tuning:
            assert best.keys() == {arm.entry.name for arm in experiment.tuning.arms}
            assert not set(experiment.tuning.seeds) & set(experiment.report.seeds)
    assert sorted(asked) == sorted(one.key for one in rows)


def test_the_manual_shows_the_whole_study():
    rows, page = results.read(results.DEFAULT_PATH), tables.PAGE.read_text(encoding="utf-8")
    for experiment in EXPERIMENTS:
        assert f"<!-- {experiment.name} -->\n\n{tables.table(rows, experiment)}" in page
