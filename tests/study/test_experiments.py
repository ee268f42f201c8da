"""The controller study's sweep files, its rules, and that the manual shows its numbers."""

import math
import tomllib
from fnmatch import fnmatch

import pytest
from click.testing import CliRunner
from helpers import succeed

from experiments import files, results, tables
from experiments.__main__ import main
from experiments.files import DESIGNED_ON, EXPERIMENTS, HELD_OUT, LATE, REPEATS
from experiments.results import Row
from stylegan2ada_bmc.run.result import Run


def row(experiment, arm, seed, score, noticed=""):
    return Row(experiment.name, arm, seed, int(math.isnan(score)), score, 1.0, 0.001, noticed, 0, 360.0)


def experiments(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def test_runs_that_have_ended_are_collected_once(pictures, resnet_flag, tmp_path):
    config, folder, path = tmp_path / "two.toml", tmp_path / DESIGNED_ON.name, tmp_path / "results.csv"
    config.write_text("[[arms]]".join((files.FOLDER / f"{DESIGNED_ON.name}.toml").read_text().split("[[arms]]")[:3]))
    small = "--kimg=0.012 --tick=0.004 --snap=1 --batch=4 --cmax=4 --metric-samples=10 --device=cpu --seeds=10"
    succeed("sweep", f"--config={config}", f"--data={pictures}", f"--outdir={folder}", resnet_flag, *small.split())
    first, second = sorted(folder.glob("0*"))
    log = second / "metric-fd_resnet18.jsonl"
    whole = log.read_text()
    log.write_text("".join(whole.splitlines(keepends=True)[:-1]))
    assert "Added 1 runs" in experiments("collect", folder, f"--results={path}").output
    log.write_text(whole)
    assert "Added 1 runs" in experiments("collect", folder, f"--results={path}").output
    rows, scores = results.read(path), Run(first).scores["fd_resnet18"]
    assert [one.key for one in rows] == [(DESIGNED_ON.name, arm, 10) for arm in ("none", "BMC gradual")]
    assert rows[0].score == pytest.approx((scores[0.008] + scores[0.012]) / 2, rel=1e-4)
    assert "not the folder of one of the study's" in experiments("collect", pictures, f"--results={path}").output


def test_the_results_may_have_blank_lines_but_not_be_another_file(tmp_path):
    path = tmp_path / "results.csv"
    results.append(path, [row(LATE, "none", 0, 1.0), row(LATE, "none", 1, 2.0)])
    path.write_text(path.read_text().replace("\n", "\n\n"))
    assert [one.score for one in results.read(path)] == [1, 2]
    path.write_text("shop,price\n")
    assert "not a results file" in experiments("collect", tmp_path, f"--results={path}").output
    assert path.read_text() == "shop,price\n"


def test_a_mistyped_results_file_does_not_empty_the_manuals_tables(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "PAGE", tmp_path / "page.md")
    result = experiments("tables", f"--results={tmp_path}/missing.csv")
    assert (result.exit_code, "has no results" in result.output) == (1, True)


def test_failures_misses_and_false_alarms_are_counted_on_whole_seeds():
    setting = HELD_OUT[0]
    odd = {("none", 10): (91, ""), ("none", 11): (math.nan, "divergence"), ("NF", 10): (89, "decline")}
    rows = [
        row(setting, arm, seed, *odd.get((arm, seed), (40, ""))) for arm in setting.arms for seed in (10, 11, 12)
    ] + [row(setting, "none", 13, math.nan)]
    page = tables.with_tables("<!-- progress -->\n<!-- failures -->\n<!-- noticing -->\n", rows)
    assert "| Failures | 34 of 528 | 3.4 |" in page
    assert "| none | – | 2 of 3; 91 | – | – | – | – | 2 of 3 (9–99%) |" in page
    assert "| NF | – | 0 of 3; 40 |" in page
    assert "| All | 1 of 2 (1–99%) | 1 of 28 (0–18%) |" in page


def test_differences_are_paired_by_seed():
    scores = {"none": (10, 20, 30), "NF": (5, 15.2, math.nan), "BMC gradual": (11, 19, 30)}
    rows = [row(LATE, arm, seed, score) for arm, values in scores.items() for seed, score in enumerate(values)]
    table = tables.late(rows)
    assert "| NF | 2 | 10.1 | **-24.5 ± 6.4%** |" in table  # t = 12.71 for one degree of freedom
    assert "| BMC gradual | 3 | 20.0 | +0.0 ± 12.4% |" in table


def test_each_forms_cost_is_against_the_same_healthy_runs():
    scores = {"healthy": (10, 20), "healthy with gradual": (9, 21), "healthy with tethered": (11, 22)}
    rows = [row(DESIGNED_ON, arm, seed, score) for arm, values in scores.items() for seed, score in enumerate(values)]
    table = tables.cost(rows)
    assert "| DCGAN, CIFAR-10 | 2 | 15.0 | +0.0 ± 12.7 | +1.5 ± 6.4 |" in table
    assert "| All | 2 |  | -2.8 ± 97.9% | **+9.5 ± 0.0%** |" in table


def test_repeated_forks_are_paired_within_their_sweep_and_pooled_over_sweeps():
    scores = {LATE: (10, 19, 11), REPEATS[0]: (20, 21, 21), REPEATS[1]: (30, 29, 31)}
    rows = [
        row(experiment, arm, 21, score)
        for experiment, of_arms in scores.items()
        for arm, score in zip(("none", "BMC gradual", "BMC tethered"), of_arms, strict=True)
    ]
    table = tables.repeats(rows)
    assert "| The last two rounds | 25.0 | +0.0 ± 50.8% | 1 of 2 |" in table
    assert "| All | 20.0 | +15.0 ± 65.7% | 2 of 3 | **+5.0 ± 0.0%** | 3 of 3 |" in table
    assert "| The others | 20.0 | – | 1 of 1 |" in table


@pytest.mark.parametrize("old", ["", "\n", "\n| Old |\n|---|\n| 1 |\n", "\n| Old |\n|---|\n| 1 |\n\n"])
def test_a_remade_table_has_one_blank_line_after_it(old):
    table = tables.progress([])
    assert tables.with_tables(f"<!-- progress -->\n{old}Prose.\n", []) == f"<!-- progress -->\n\n{table}\nProse.\n"


def test_the_second_round_picks_the_first_rounds_baselines_by_their_numbers():
    pattern = tomllib.loads((files.FOLDER / "late-again.toml").read_text())["fork"]
    picked = [
        arm
        for number, arm in enumerate(LATE.arms * len(LATE.seeds))
        if arm in ("none", "half the rates")
        and fnmatch(f"sweeps/study/late/{number:05d}-cifar32-cifar-kimg1600-fork00000", pattern)
    ]
    assert picked == ["none"] * len(LATE.seeds)


def test_the_manual_shows_every_stored_run_and_the_files_ask_for_each():
    rows, page = results.read(results.DEFAULT_PATH), tables.PAGE.read_text(encoding="utf-8")
    asked = {(one.name, arm, seed) for one in EXPERIMENTS for arm in one.arms for seed in one.seeds}
    assert len({one.key for one in rows} & asked) == len(rows) > 0
    assert all(f"<!-- {name} -->" in page for name in ("progress", "failures", "cost", "noticing", "late", "repeats"))
    assert tables.with_tables(page, rows) == page
