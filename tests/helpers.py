"""Small data sets, and running the commands as a user does."""

import http.server
import io
import json
import os
import subprocess
import sys
import threading
import zipfile
from contextlib import contextmanager
from functools import partial

import numpy as np
from click.testing import CliRunner
from golden import REPO
from PIL import Image

from stylegan2ada_bmc.cli import main

TINY = ["--cbase=64", "--cmax=8", "--batch=8", "--workers=0", "--metrics=none", "--device=cpu"]


def write_pictures(folder, count=24, size=16, mode="RGB", classes=3):
    """Smooth random pictures with a dataset.json."""
    folder.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(0)
    names = [f"{index:03d}.png" for index in range(count)]
    for name in names:
        coarse = Image.fromarray(rng.integers(0, 256, (3, 3, 3), np.uint8))
        coarse.resize((size, size), Image.Resampling.BICUBIC).convert(mode).save(folder / name)
    labels = [[name, index % classes] for index, name in enumerate(names)] if classes else None
    (folder / "dataset.json").write_text(json.dumps({"labels": labels}))
    return folder


def command(*arguments):
    return CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)


def succeed(*arguments):
    result = command(*arguments)
    assert result.exit_code == 0, result.output
    return result.output


def refusal(*arguments):
    """The one line with which the command fails."""
    result = command(*arguments)
    assert result.exit_code != 0, result.output
    assert "Traceback" not in result.output, result.output
    (line,) = [line for line in result.stderr.splitlines() if not line.startswith("Skipped ")]
    assert line.startswith("Error: ")
    return line


def script(name, *arguments, **options):
    """Runs one of the checkout's scripts in a process of its own."""
    line = [sys.executable, REPO / name, *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True, timeout=300, **options)


def train(data, outdir, *flags):
    """Trains a tiny network, and returns its run directory."""
    succeed("train", f"--data={data}", f"--outdir={outdir}", "--kimg=0.04", *TINY, *flags)
    return max(outdir.iterdir())


def last_snapshot(run):
    return max(run.glob("network-snapshot-*"))


def ticks(run):
    return [json.loads(line) for line in (run / "stats.jsonl").read_text().splitlines()]


@contextmanager
def serving(folder):
    """Serves a folder on loopback. Gives its URL and the list of paths asked for."""
    asked = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *_):
            asked.append(self.path)

        def log_error(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", asked
        finally:
            server.shutdown()


def read_dataset(path):
    """A converted zip's pixels and labels, read with the standard library alone."""
    with zipfile.ZipFile(path) as archive:
        names = sorted(name for name in archive.namelist() if name.endswith(".png"))
        pixels = np.stack([np.asarray(Image.open(io.BytesIO(archive.read(name)))) for name in names])
        labels = json.loads(archive.read("dataset.json"))["labels"]
    return pixels, labels and [dict(labels)[name] for name in names]


def in_checkout(path, *arguments):
    """Runs Python with a checkout as its only project, and fails the test unless that succeeds."""
    environment = os.environ | {"PYTHONPATH": str(path), "PYTHONDONTWRITEBYTECODE": "1"}
    line = [sys.executable, *map(str, arguments)]
    result = subprocess.run(line, cwd=path, env=environment, capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def records(output):
    return [json.loads(line) for line in output.splitlines() if line.startswith('{"results"')]
