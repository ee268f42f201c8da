"""How the GPU check runs and judges its steps. test_gpu_check_pretend.py runs the steps themselves."""

import shutil
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
import torch
from golden import REPO
from helpers import train

from benchmarks.check import continuation, packages, projected, running, schedule, steps
from benchmarks.check.report import LEFT_OUT, Report
from benchmarks.check.running import CUT_SHORT, FAILED, NOT_REACHED, PASSED, Outcome, Step
from stylegan2ada_bmc.cli.flags import given
from stylegan2ada_bmc.cli.train import train as train_command
from stylegan2ada_bmc.config.resolve import resolve
from stylegan2ada_bmc.config.settings import Settings
from stylegan2ada_bmc.errors import InputError
from stylegan2ada_bmc.models.backbone import find_backbone


def python(code, name="step", **options):
    return Step(name, [sys.executable, "-u", "-c", code], **options)


def soon(seconds=600):
    return time.monotonic() + seconds


@pytest.mark.parametrize(
    ("code", "seconds", "verdict"),
    [
        ("print('Done')", 60, PASSED),
        ("print('Nothing to do')", 60, FAILED),
        ("print('Done'); raise SystemExit(1)", 60, FAILED),
        ("print('Dmain runs without a CUDA graph: why. Done')", 60, FAILED),
        ("import time; time.sleep(600)", 0.5, CUT_SHORT),
        ("print('Done')", -1, NOT_REACHED),
    ],
)
def test_a_step_passes_only_if_it_did_its_work_and_nothing_stepped_aside(code, seconds, verdict):
    (outcome,) = running.perform([python(code, proof="Done")], soon(seconds))
    assert outcome.verdict == verdict


@pytest.mark.parametrize("complaint", running.COMPLAINTS)
def test_each_complaint_is_one_that_the_programs_still_make(complaint):
    sources = [*(REPO / "stylegan2ada_bmc").rglob("*.py"), REPO / "benchmarks/race.py"]
    assert any(complaint in path.read_text() for path in sources)


def test_a_step_that_is_stopped_takes_its_compilers_with_it(tmp_path):
    note = tmp_path / "pid"
    compiler = f"import os, time; os.setpgid(0, 0); open('{note}', 'w').write(f'{{os.getpid()}} '); time.sleep(600)"
    building = python(f"import subprocess, sys; subprocess.run([sys.executable, '-c', {compiler!r}])")
    waiting = python(
        f"import os, time\nwhile not (os.path.exists('{note}') and open('{note}').read()): time.sleep(0.05)"
    )
    outcomes = running.perform([building, waiting], soon(), at_once=2)
    assert next(outcomes).step == waiting
    process = psutil.Process(int(note.read_text()))
    outcomes.close()
    _, alive = psutil.wait_procs([process], timeout=5)
    assert all(process.status() == psutil.STATUS_ZOMBIE for process in alive)


def test_a_step_that_a_neighbour_crowded_out_is_tried_again_alone(tmp_path):
    tried = tmp_path / "tried"
    once = python(
        f"import os\nif not os.path.exists('{tried}'): os.mkdir('{tried}'); exit('CUDA out of memory')", "once"
    )
    always = python("exit('CUDA out of memory')", "always")
    outcomes = running.perform_side_by_side([once, always], soon(), at_once=2)
    assert sorted((each.step.name, each.verdict) for each in outcomes) == [("always", FAILED), ("once", PASSED)]


@pytest.mark.parametrize(
    ("verdicts", "has_passed", "words"),
    [
        ([PASSED, LEFT_OUT], True, "1 of 2 steps passed."),
        ([LEFT_OUT], False, "0 of 1 steps passed."),
        ([PASSED, FAILED], False, "Failed: b."),
        ([PASSED, CUT_SHORT, NOT_REACHED], False, "--steps=b,c."),
    ],
)
def test_the_conclusion(tmp_path, verdicts, has_passed, words):
    report = Report(tmp_path, "A machine")
    for name, verdict in zip("abc", verdicts, strict=False):
        report.add(Outcome(Step(name, ["true"]), verdict, "The start" + "." * 9000 + "The end"))
    assert report.has_passed == has_passed
    assert words in report.conclusion()
    assert f"| a | {verdicts[0]} |" in report.path.read_text()
    assert "The end" in report.path.read_text()
    assert "The start" in report.log.read_text()


@pytest.mark.parametrize("name", ["report.md", "output.txt"])
def test_the_report_replaces_only_an_earlier_one_unless_told_to(tmp_path, name):
    Report(tmp_path, "").add(Outcome(Step("a", ["true"]), PASSED))
    Report(tmp_path, "")
    (tmp_path / name).write_text("My thesis")
    with pytest.raises(InputError, match="--overwrite"):
        Report(tmp_path, "")
    assert (tmp_path / name).read_text() == "My thesis"
    Report(tmp_path, "", overwrite=True)
    assert "thesis" not in (tmp_path / name).read_text()


def test_the_report_names_neither_the_checkout_nor_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", "/home/alice")
    report = Report(tmp_path, "")
    step = Step("a", [sys.executable, f"--peer={Path.home()}/stylegan3"])
    report.add(Outcome(step, FAILED, f'File "{REPO}/train.py", in /home/alice2'))
    for path in (report.path, report.log):
        assert '$ python --peer=~/stylegan3\nFile "./train.py", in /home/alice2' in path.read_text()


def test_a_peer_whose_plugins_do_not_build_is_in_no_comparison(tmp_path, monkeypatch):
    monkeypatch.setattr(steps, "builds", lambda path: [python(f"exit({path.name == 'broken'})", path.name)])
    monkeypatch.setattr(steps, "comparisons", lambda paths, small: [python(f"print({list(map(str, paths))})", "race")])
    report = Report(tmp_path, "")
    schedule.Schedule([tmp_path / "broken", tmp_path / "sound"], ["race"], [], False).run(report, soon())
    assert report.names(FAILED) == ["broken"]
    assert report.outcomes[-1].output.strip() == str([str(tmp_path / "sound")])


def test_a_step_whose_package_is_missing_fails_and_names_it(tmp_path):
    report = Report(tmp_path, "")
    schedule.Schedule([], ["train-projected"], ["timm"], False).run(report, soon())
    assert [(each.verdict, each.output) for each in report.outcomes] == [(FAILED, "It needs timm.")]


def test_missing_packages_are_sorted_by_what_they_stop():
    assert packages.describe(["lmdb", "psutil", "timm"]).splitlines() == [
        "Missing packages without which nothing runs: psutil.",
        "Missing packages which some steps need: timm.",
        "Missing packages which no step uses: lmdb.",
    ]


@pytest.mark.parametrize("name", steps.RUNS)
def test_each_run_is_long_enough_for_its_rarest_graph(name):
    flags = given(train_command.make_context("train", [*steps.RUNS[name].split(), "--data=smileys"]).params)
    flags.pop("dry_run", None)
    del flags["controllers"]
    settings = resolve(Settings(**flags), 32)
    rarest = max(settings.d_steps, settings.d_reg_interval if settings.gamma else 1)
    assert settings.total_images / settings.batch >= 6 * rarest


PASSING = "def test_cuda_one(): pass\ndef test_on_the_cpu(): assert False\n"
SKIPPING = "import pytest\n@pytest.mark.parametrize('device', ['cuda', 'cuda:1'])\ndef test_it(device): pytest.skip()\n"


@pytest.mark.parametrize(
    ("files", "status", "words"),
    [
        ({"test_a": PASSING, "test_pretend": "def test_cuda(): assert False"}, 0, "1 passed"),
        ({"test_a": PASSING, "test_b": "raise ImportError(\"No module named 'lmdb'\")"}, 0, "whole file needs lmdb"),
        ({"test_a": PASSING, "test_b": "import a_misspelt_module"}, 1, "1 passed, 1 error"),
        ({"test_a": PASSING, "test_b": SKIPPING}, 1, "2 tests were skipped, and only 1 ran."),
        ({"test_a": "def test_on_the_cpu(): pass"}, 5, "no tests ran"),
    ],
    ids=["pretending left out", "unused package", "broken file", "skipped", "none"],
)
def test_the_tests_step_passes_only_if_tests_ran(tmp_path, files, status, words):
    for name, text in files.items():
        (tmp_path / f"{name}.py").write_text(text)
    line = [sys.executable, "-m", "benchmarks.check.cuda_tests", "-ra", f"--rootdir={tmp_path}", tmp_path]
    result = subprocess.run(line, cwd=REPO, capture_output=True, text=True)
    assert result.returncode == status
    assert words in result.stdout + result.stderr


def test_a_continuation_that_lost_a_tick_or_a_draw_is_found(pictures, tmp_path):
    run = train(pictures, tmp_path / "one", "--kimg=0.016")
    other = train(pictures, tmp_path / "other", "--kimg=0.016", "--seed=1")
    assert "its stream of latents ends elsewhere" in continuation.differences(other, run)
    copy = shutil.copytree(run, tmp_path / "copy")
    assert continuation.differences(copy, run) == []
    (copy / "stats.jsonl").write_text((run / "stats.jsonl").read_text().splitlines(keepends=True)[0])
    assert continuation.differences(copy, run) == ["its ticks are at [0.008] kimg, not at [0.008, 0.016]"]


def test_the_random_backbones_features_depend_on_the_picture_at_every_depth(tmp_path):
    projected.write_random_backbone(tmp_path / "weights")
    backbone = find_backbone(f"{projected.ARCHITECTURE}={tmp_path / 'weights'}").load().eval()
    images = torch.nn.functional.interpolate(torch.rand(2, 3, 4, 4) * 2 - 1, size=128)
    for first, second in backbone(images):
        assert 0.01 < (first - second).std() < 100
