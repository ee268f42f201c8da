"""The commands replace their own pictures and reports freely, and anything else only with --overwrite."""

import shutil
import zipfile

import numpy as np
import pytest
from compared_runs import write_run
from golden import GOLDEN
from helpers import refusal, succeed, write_pictures
from PIL import Image

NETWORK = GOLDEN / "snapshot-ada-grey.pkl"
SAMPLING = f"--network={NETWORK}", "--device=cpu"
OUTPUTS = {
    "generate": ["seed0000.png", "seed0001.png", "grid.png", "interpolation.mp4"],
    "generate from w": ["proj00.png"],
    "style_mixing": ["1-1.png", "1-2.png", "2-2.png", "grid.png"],
    "projector": ["target.png", "proj.png", "projected_w.npz", "proj.mp4"],
    "directions": ["directions.npz", "directions-seed0000.png", "directions-seed0000.mp4"],
    "nearest": ["nearest.png", "nearest.csv"],
    "compare": [
        *("comparison.csv", "comparison.html", "comparison.tex", "comparison-curves.csv"),
        *(f"comparison-{chart}.{kind}" for chart in ("score", "score-by-hours", "shift") for kind in ("pdf", "svg")),
    ],
    "lab dirac": ["dirac.png", "dirac.txt"],
    "lab ring": ["ring.png", "ring.txt"],
    "lab poles": ["poles-all.png", "poles-all.txt"],
}


@pytest.fixture
def line_for(tmp_path, pictures, pretrained):
    def line(name):
        if name == "generate from w":
            np.savez(tmp_path / "w.npz", w=np.zeros((1, 6, 14)))
            return "generate", *SAMPLING, f"--projected-w={tmp_path}/w.npz"
        if name == "projector":
            weights = f"--metric-weights=vgg16={pretrained('vgg16.tv_in1k')}"
            return "projector", *SAMPLING, f"--target={pictures}/000.png", "--num-steps=1", weights
        if name == "nearest":
            return "nearest", *SAMPLING, f"--data={write_pictures(tmp_path / 'grey', 4, mode='L')}", "--by=pixels"
        if name == "compare":
            return "compare", write_run(tmp_path, "plain", 0, [3, 2])
        return {
            "generate": ("generate", *SAMPLING, "--seeds=0-1", "--grid", "--video", "--frames=1"),
            "style_mixing": ("style_mixing", *SAMPLING, "--rows=1", "--cols=2"),
            "directions": ("directions", *SAMPLING, "--steps=2", "--video", "--frames=1"),
            "lab dirac": ("lab", "dirac", "--seeds=0", "--steps=5"),
            "lab ring": ("lab", "ring", "--seeds=0", "--steps=5"),
            "lab poles": ("lab", "poles", "--all", "--steps=5"),
        }[name]

    return line


@pytest.mark.parametrize("name", OUTPUTS)
def test_a_network_under_an_outputs_name_is_replaced_only_when_asked(name, line_for, tmp_path):
    outdir = tmp_path / "out"
    outdir.mkdir()
    line = *line_for(name), f"--outdir={outdir}"
    for output in OUTPUTS[name]:
        precious = shutil.copyfile(NETWORK, outdir / output)
        assert f"{precious} is not known as one of this command's own files" in refusal(*line)
        assert list(outdir.iterdir()) == [precious]
        assert precious.read_bytes() == NETWORK.read_bytes()
        if output != OUTPUTS[name][-1]:
            precious.unlink()
    succeed(*line, "--overwrite")
    assert sorted(path.name for path in outdir.iterdir()) == sorted(OUTPUTS[name])
    succeed(*line)  # every file is now its own


def test_someone_elses_file_of_the_same_kind_is_kept_too(line_for, tmp_path):
    outdir = tmp_path / "out"
    outdir.mkdir()
    Image.new("RGB", (8, 8)).save(outdir / "grid.png")
    (outdir / "comparison.csv").write_text("shop,price\n")
    (outdir / "dirac.txt").write_text("My notes on the Dirac-GAN.\n")
    with zipfile.ZipFile(outdir / "projected_w.npz", "w") as archive:
        archive.writestr("dataset.json", "{}")
    before = {path: path.read_bytes() for path in outdir.iterdir()}
    for name in ("generate", "compare", "lab dirac", "projector"):
        assert "--overwrite" in refusal(*line_for(name), f"--outdir={outdir}")
    assert {path: path.read_bytes() for path in outdir.iterdir()} == before


def test_the_unmarked_samples_of_earlier_tools_are_replaced_freely(tmp_path):
    Image.new("RGB", (8, 8)).save(tmp_path / "seed0000.png")
    succeed("generate", *SAMPLING, "--seeds=0", f"--outdir={tmp_path}")
    assert Image.open(tmp_path / "seed0000.png").mode == "L"


def test_a_folder_in_the_way_is_never_replaced(line_for, tmp_path):
    (tmp_path / "out/grid.png").mkdir(parents=True)
    assert "is not a file" in refusal(*line_for("generate"), f"--outdir={tmp_path}/out", "--overwrite")


@pytest.mark.parametrize("name", ["target.png", "proj.png"])
def test_the_projector_never_replaces_its_own_target(name, pictures, tmp_path):
    target = shutil.copyfile(pictures / "000.png", tmp_path / name)
    line = "projector", *SAMPLING, f"--target={target}", f"--outdir={tmp_path}", "--overwrite"
    assert "would be overwritten" in refusal(*line)


def test_a_sweep_looks_at_its_reports_place_before_it_trains(pictures, tmp_path):
    (tmp_path / "comparison.csv").write_text("shop,price\n")
    assert "--overwrite" in refusal("sweep", f"--data={pictures}", "--nf-lambda=1", f"--outdir={tmp_path}")
    assert [path.name for path in tmp_path.iterdir()] == ["comparison.csv"]
