"""compare: its numbers, its verdicts and its page."""

import base64
import io
import os
import re
import shutil
import subprocess

import numpy as np
import pytest
import scipy.stats
from compared_runs import compare, write_run
from helpers import refusal
from PIL import Image

from stylegan2ada_bmc.config.settings import Settings
from stylegan2ada_bmc.study import comparison
from stylegan2ada_bmc.study.runs import find_runs

FINAL = {"noisy": [9.0, 13.0, 11.0], "plain": [10.0, 12.0, 14.0], "steady": [8.1, 9.9, 12.0]}


@pytest.fixture
def three_settings(tmp_path):
    for name, finals in FINAL.items():
        for seed, final in enumerate(finals):
            options = {"loss_kwargs": {"nf_lambda": len(name) * (name != "plain")}}
            write_run(tmp_path, name, seed, [300, 20, 7 if name == "steady" else 15, final], options=options)
    return tmp_path


def test_the_numbers_and_the_verdicts(three_settings):
    (plain, noisy, steady), output = compare(three_settings)
    assert [row["setting"] for row in (plain, noisy, steady)] == ["no controller", "nf-lambda=5", "nf-lambda=6"]
    assert [row["verdict"] for row in (plain, noisy, steady)] == [
        "baseline",
        "within noise",
        "better than the baseline",
    ]
    assert "within noise" in output
    interval = scipy.stats.ttest_rel(FINAL["steady"], FINAL["plain"]).confidence_interval()
    expected = {"mean": 10, "sd": np.std(FINAL["steady"], ddof=1), "difference": -2, "oscillation": 3, "hours": 1.5}
    expected |= {
        "difference_low": interval.low,
        "difference_high": interval.high,
        "shifting_difference": (0.1 / 3 + 0.1 / 4) / 2,
    }
    expected |= {"target": 12, "kimg_to_target": 200, "reached_target": 3}
    assert {key: float(steady[key]) for key in expected} == pytest.approx(expected)
    assert float(compare(three_settings, "--best")[0][2]["mean"]) == 7
    assert (
        compare(three_settings, f"--baseline={next(three_settings.glob('*steady'))}")[0][2]["verdict"]
        == "worse than the baseline"
    )


def test_a_higher_inception_score_is_better_and_one_seed_proves_nothing(tmp_path):
    for seed in range(2):
        write_run(tmp_path, "plain", seed, [1, 5 + seed], "is50k_mean")
        write_run(tmp_path, "better", seed, [1, 8.01 + seed * 1.01], "is50k_mean", options={"gamma": 1})
    write_run(tmp_path, "once", 0, [1, 50], "is50k_mean", options={"gamma": 2})
    assert [row["verdict"].split(":")[0] for row in compare(tmp_path)[0]] == [
        "baseline",
        "better than the baseline",
        "cannot tell from noise",
    ]


def test_diverged_runs_are_counted(three_settings):
    (write_run(three_settings, "plain", 4, [999], options={"loss_kwargs": {"nf_lambda": 0}}) / "diverged.txt").touch()
    (plain, *_), output = compare(three_settings)
    assert [float(plain[key]) for key in ("kimg", "mean", "seeds", "diverged")] == [300, 12, 4, 1]
    assert "flatters" in output


@pytest.mark.parametrize(
    ("difference", "cause"),
    [
        ({"metric": "kid50k_full"}, "no metric in common"),
        ({"data": "cats.zip"}, "different data"),
        ({"data_sha256": "b"}, "different data"),
        ({"num_samples": 1000}, "different sample counts"),
        ({"options": {}}, "same settings and seed"),
    ],
)
def test_unlike_runs_are_not_ranked(tmp_path, difference, cause):
    write_run(tmp_path, "one", 0, [3, 2], data_sha256="a")
    write_run(tmp_path, "two", 0, [3, 2], **{"options": {"gamma": 1}} | difference)
    assert cause in refusal("compare", tmp_path, f"--outdir={tmp_path}/report")
    assert not (tmp_path / "report").exists()


@pytest.mark.parametrize(("metric", "resolution"), [("pr50k3", 512), ("ppl2_wend", 512), ("ppl_wend", 256)])
def test_our_scores_on_vgg16_compare_under_either_name_but_never_with_nvidias(tmp_path, metric, resolution):
    ours = {"resolution": resolution, "weights_sha256": "w"}
    write_run(tmp_path, "before", 0, [3, 2], metric, **ours)
    write_run(tmp_path, "after", 0, [3, 1], f"{metric}_torchvision", options={"gamma": 1}, **ours)
    for flags in ([], [f"--metric={metric}"], [f"--metric={metric}_torchvision"]):
        rows, _ = compare(tmp_path, *flags)
        assert [(row["metric"], row["mean"]) for row in rows] == [(f"{metric}_torchvision", m) for m in ("2.0", "1.0")]
    write_run(tmp_path, "nvidia", 0, [3, 2], metric, options={"gamma": 2}, resolution=resolution)
    assert "no metric in common" in refusal("compare", tmp_path)
    assert f"no {metric} in common" in refusal("compare", tmp_path, f"--metric={metric}")


def test_path_lengths_on_the_former_larger_crop_compare_only_with_each_other(tmp_path):
    ours = {"resolution": 512, "weights_sha256": "w"}
    for seed in range(2):
        write_run(tmp_path, "before", seed, [3, 2], "ppl_wend", **ours)
    assert compare(tmp_path, "--metric=ppl_wend")[0][0]["metric"] == "ppl_wend_256px_torchvision"
    write_run(tmp_path, "after", 2, [3, 1], "ppl_wend_torchvision", **ours)
    assert "no metric in common" in refusal("compare", tmp_path)


def test_a_run_from_before_a_setting_existed_is_a_seed_like_the_others(tmp_path):
    today = dict(Settings())
    earlier = {name: value for name, value in today.items() if name not in ("g_batch", "lr_decay_kimg")}
    for seed, settings in enumerate((earlier, today)):
        write_run(tmp_path, "plain", seed, [3, 2], options={"settings": settings})
    assert [row["seeds"] for row in compare(tmp_path)[0]] == ["2"]


AWKWARD = '=1+2,"$x^$ <img src=x onerror=document.title=1> &amp; é'


@pytest.fixture
def awkward(tmp_path):
    write_run(tmp_path, "plain", 0, [3, 2])
    write_run(tmp_path, AWKWARD, 0, [3, 1], options={"loss": "<b>&amp;"})
    return compare(tmp_path)[0], tmp_path / "comparison.html"


def test_a_name_stays_text_in_the_csv_and_the_page_stands_alone(awkward):
    rows, page = awkward
    assert (rows[1]["setting"], rows[1]["difference"]) == ("loss=<b>&amp;", "-1.0")
    assert "<b>" not in page.read_text()
    assert page.read_text().count("<img") == page.read_text().count('src="data:image/png') == 5


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not installed")
def test_a_name_stays_text_in_a_real_browser(awkward, tmp_path):
    quiet = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    quiet += " --disable-component-update --disable-sync"
    flags = [*quiet.split(), f"--user-data-dir={tmp_path}/profile", *["--no-sandbox"] * (os.geteuid() == 0)]
    dom = subprocess.run(
        ["chromium", *flags, "--dump-dom", awkward[1].as_uri()], capture_output=True, text=True, timeout=120
    ).stdout
    assert "<title>Comparison by fid50k_full</title>" in dom
    assert '<dd>00001-=1+2,"$x^$ &lt;img src=x onerror=document.title=1&gt; &amp;amp; é</dd>' in dom
    assert "</span>loss=&lt;b&gt;&amp;amp;</td>" in dom


def test_a_plug_in_is_a_controller_and_its_options_name_its_settings(tmp_path):
    for own in ({"Spring": {}}, {"Spring": {"seed": 1}}, {"Spring": {"seed": 2}}, {}):
        write_run(tmp_path, "run", 0, [3, 2], options={"settings": dict(Settings(own_controllers=own))})
    names = [row["setting"] for row in compare(tmp_path)[0]]
    assert names == ["no controller", "controller=Spring", *(f"controller=Spring Spring.seed={n}" for n in (1, 2))]


@pytest.mark.parametrize(
    ("first", "second", "names"),
    [
        ({}, {"own_loss": "mine"}, ["loss=logistic", "loss=mine"]),
        ({}, {"own_generator": "Mine"}, ["own-generator=none", "own-generator=Mine"]),
        ({"resolution": "24x16"}, {"resolution": "24x16", "fit": "pad"}, ["fit=crop", "fit=pad"]),
        ({"resolution": 16}, {"resolution": "24x16"}, ["resolution=16", "resolution=24x16"]),
        ({}, {"alpha": True, "window": (0, 9)}, ["alpha=0", "alpha=1 window=[0.0, 9.0]"]),
    ],
)
def test_own_code_and_the_pictures_form_tell_settings_apart(tmp_path, first, second, names):
    for values in (first, second):
        write_run(tmp_path, "run", 0, [3, 2], options={"settings": dict(Settings(**values))})
    assert [one.name for one in comparison.compare(find_runs([tmp_path])).settings] == names


def test_the_page_shows_whole_rectangles_with_their_transparency(tmp_path):
    run = write_run(tmp_path, "wide", 0, [3, 2], resolution=16, options={"image_shape": [4, 16, 24]})
    Image.new("RGBA", (5 * 24, 4 * 16), (9, 8, 7, 100)).save(run / "fakes000100.png")
    compare(tmp_path)
    encoded = re.findall(r'base64,([^"]+)', (tmp_path / "comparison.html").read_text())[-1]
    shown = Image.open(io.BytesIO(base64.b64decode(encoded)))
    assert (shown.size, shown.getpixel((0, 0))) == ((4 * 24, 4 * 16), (9, 8, 7, 100))
