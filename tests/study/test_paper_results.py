"""The names, digits, figures, LaTeX and curves that compare gives out."""

import csv
import json
import shutil
import subprocess
from xml.etree import ElementTree

import matplotlib
import pytest
from compared_runs import compare, write_run
from helpers import refusal
from matplotlib.figure import Figure

from stylegan2ada_bmc.config.resolve import resolve
from stylegan2ada_bmc.config.settings import Settings
from stylegan2ada_bmc.storage.own_files import is_own
from stylegan2ada_bmc.storage.records import format_score
from stylegan2ada_bmc.study import comparison, tables
from stylegan2ada_bmc.study.latex import escape
from stylegan2ada_bmc.study.runs import find_runs


def our_run(folder, flags, seed=0, scores=(3, 2)):
    settings = dict(resolve(Settings(**{"cfg": "cifar", "data": "faces.zip"} | flags), 32))
    return write_run(folder, "faces", seed, scores, options={"settings": settings})


def names_in(folder, **options):
    return [setting.name for setting in comparison.compare(find_runs([folder]), **options).settings]


BMC = {"bmc_rho1": 0.1, "bmc_rho2": 0.01}
MANY = {"batch": 32, "cmax": 8, "dlr": 0.1, "glr": 0.1}


@pytest.mark.parametrize(
    "named",
    [
        {"faces": {}},
        {"gamma=0.1": {"gamma": 0.1}, "gamma=10": {"gamma": 10}, "gamma=10.0000001": {"gamma": 10.0000001}},
        {"no controller": {}, "bmc-rho1=0.1 bmc-rho2=0.01": BMC, "nf-lambda=0.2": {"nf_lambda": 0.2}},
        {"bmc-form=gradual": BMC, "bmc-form=state": BMC | {"bmc_form": "state"}},
        {"cfg=cifar": {}, "cfg=dcgan": {"cfg": "dcgan"}, "cfg=auto cmax=8": {"cfg": "auto", "cmax": 8}},
        {"aug=ada": {}, "aug=noaug": {"aug": "noaug"}},
        {"subset=none": {}, "subset=500": {"subset": 500}},
        {
            "batch=64 cmax=512 dlr=0.0025 (+1 more)": {},
            "batch=32 cmax=8 dlr=0.1 glr=0.1": MANY,
            "batch=32 cmax=8 dlr=0.1 glr=0.2": MANY | {"glr": 0.2},
        },
        {"resume=a.pkl [00000-faces]": {"resume": "/x/a.pkl"}, "resume=a.pkl [00001-faces]": {"resume": "/y/a.pkl"}},
    ],
    ids=lambda named: next(iter(named)),
)
def test_settings_are_named_by_what_differs_whichever_is_the_baseline(tmp_path, named):
    runs = [our_run(tmp_path, flags) for flags in named.values()]
    *others, last = named
    assert names_in(tmp_path) == [*others, last]
    assert names_in(tmp_path, baseline=runs[-1]) == [last, *others]


def test_nvidias_runs_are_named_among_themselves(tmp_path):
    our_run(tmp_path, {})
    for gamma in (1, 2):
        write_run(tmp_path, "faces", 0, [3, 2], options={"loss_kwargs": {"r1_gamma": gamma}})
    assert names_in(tmp_path) == ["ours", "NVIDIA r1-gamma=1", "NVIDIA r1-gamma=2"]


def test_a_whole_number_is_one_setting_however_it_was_stored(tmp_path):
    for seed, gamma in enumerate((10, 10.0)):
        our_run(tmp_path, {"gamma": gamma}, seed)
    assert names_in(tmp_path) == ["faces"]


def test_scores_are_printed_without_powers_of_ten():
    printed = {2.9234567: "2.923", 12345.678: "12346", 0.000012345678: "0.00001235", 9.99996: "10.00", -0.5: "-0.5000"}
    assert {score: format_score(score) for score in printed} == printed
    assert [format_score(score) for score in (0, float("nan"), float("inf"))] == ["0", "nan", "inf"]


def test_a_tables_scores_share_their_decimals(tmp_path):
    for gamma, finals in ((1, [100.123456, 400]), (2, [20, 30.123456])):
        for seed, final in enumerate(finals):
            our_run(tmp_path, {"gamma": gamma}, seed, [500, final])
    _, rows = tables.table(comparison.compare(find_runs([tmp_path])))
    assert [row[2] for row in rows] == ["250.06 ± 212.04", "25.06 ± 7.16"]


def curves_in(folder):
    with (folder / "comparison-curves.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_the_curves_keep_every_digit_and_the_same_runs_give_the_same_files(tmp_path):
    our_run(tmp_path, {}, 3, [300, 1 / 3])
    (our_run(tmp_path, {}, 4) / "diverged.txt").touch()
    compare(tmp_path)
    assert [list(row.values()) for row in curves_in(tmp_path)] == [
        ["faces", "00000-faces", "3", "fid50k_full", "0.0", "0.0", "300.0"],
        ["faces", "00000-faces", "3", "fid50k_full", "100.0", "0.5", repr(1 / 3)],
        ["faces", "00000-faces", "3", "shifting_difference", "0.0", "0.0", "0.1"],
        ["faces", "00000-faces", "3", "shifting_difference", "100.0", "0.5", "0.05"],
    ]
    before = {path: path.read_bytes() for path in tmp_path.glob("comparison*")}
    with matplotlib.rc_context({"text.usetex": True, "pdf.fonttype": 3}):
        compare(tmp_path)
    assert {path: path.read_bytes() for path in before} == before
    assert b"/Type3" not in before[tmp_path / "comparison-score.pdf"]


def test_an_earlier_figure_does_not_outlive_its_comparison_and_a_users_is_kept(tmp_path):
    run = our_run(tmp_path, {})
    compare(tmp_path)
    lines = [{"Progress/kimg": {"mean": kimg}} for kimg in (0, 100)]
    (run / "stats.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    for kind in ("svg", "pdf"):
        Figure().savefig(tmp_path / f"comparison-shift.{kind}")
        assert not is_own(tmp_path / f"comparison-shift.{kind}")
    assert "--overwrite" in refusal("compare", tmp_path, f"--outdir={tmp_path}")
    compare(tmp_path, "--overwrite")
    assert sorted(path.name for path in tmp_path.glob("*.pdf")) == ["comparison-score.pdf", "comparison-shift.pdf"]


AWKWARD = "=$x^$ \\bye 5% <b>&_{#~ é猫\x01--"


@pytest.fixture
def awkward(tmp_path):
    write_run(tmp_path, AWKWARD, 0, [3, 2])
    compare(tmp_path)
    return tmp_path


def test_a_name_stays_text_in_the_figures_and_the_csvs(awkward):
    texts = ElementTree.parse(awkward / "comparison-score.svg").iterfind(".//{*}text")
    assert "=$x^$ \\bye 5% <b>&_{#~ é\\u732b\\x01--" in [text.text for text in texts]
    assert {row["setting"] for row in curves_in(awkward)} == {"'" + AWKWARD}
    assert escape("[*\\bye 5%\n") == r"{[}{*}\textbackslash{}bye 5\%\textbackslash{}n"
    assert escape(AWKWARD) in (awkward / "comparison.tex").read_text(encoding="ascii")


@pytest.mark.skipif(not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="needs pdflatex and pdftotext")
def test_the_table_and_a_figure_compile_into_a_paper(awkward):
    (awkward / "paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs,tabularx,graphicx}\begin{document}"
        r"\input{comparison}\noindent\includegraphics{comparison-score}\end{document}"
    )
    line = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"]
    built = subprocess.run(line, cwd=awkward, capture_output=True, text=True, timeout=120)
    assert built.returncode == 0, built.stdout
    assert "Overfull" not in built.stdout
    text = subprocess.check_output(["pdftotext", "-raw", awkward / "paper.pdf", "-"], text=True)
    assert " ".join(text.split()).count("\\bye 5% <b>&") == 3  # the two parts of the table, and the legend
    assert "2.000" in text
