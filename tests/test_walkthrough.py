"""The walkthrough's commands, as they are written but for the sizes."""

import re
import shlex
import tomllib
from pathlib import Path

import pytest
from golden import GOLDEN, REPO
from helpers import succeed, write_pictures
from PIL import Image

from stylegan2ada_bmc import Run, Settings


def test_every_command_runs(tmp_path, monkeypatch, pretrained):
    pytest.importorskip("tomli_w")
    page = (REPO / "docs/walkthrough.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    write_pictures(tmp_path / "photos", size=30, classes=0)
    small = Settings(**tomllib.loads(re.search(r"```toml\n(.*?)```", page, re.DOTALL)[1])).override(
        resolution="24x16",
        resume=GOLDEN / "snapshot-ada-rgb.pkl",
        batch=4,
        workers=0,
        device="cpu",
        metric_samples=10,
        metric_weights={"resnet18": pretrained("resnet18.a1_in1k")},
    )
    Path("photos.toml").write_text(small.to_toml())
    for line in re.findall(r"```sh\n(.*?)\n```", page, re.DOTALL):
        line = re.sub(r"--kimg=(\d+)", lambda match: f"--kimg={int(match[1]) / 100_000}", line)
        line = re.sub(r"\$\(ls -d (.*?)\)", lambda match: str(next(Path().glob(match[1]))), line)
        _, command, *flags = shlex.split(line)
        succeed(command.removesuffix(".py"), *flags)
    assert len(list(Path("trials").glob("0*"))) == 3
    assert Path("trials/comparison.html").is_file()
    assert Run(next(Path("runs").iterdir())).statistics[-1]["Progress/kimg"] == 0.02
    assert Image.open("samples/grid.png").size == (4 * 24, 4 * 16)
