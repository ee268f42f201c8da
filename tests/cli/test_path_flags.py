"""Every flag that takes a path reads ~ as the home folder."""

import importlib
import re
from pathlib import Path

import click
import pytest
from golden import GOLDEN, REPO
from helpers import succeed

from benchmarks import __main__ as benchmarks
from benchmarks import memory
from benchmarks.check import continuation
from experiments import __main__ as experiments
from stylegan2ada_bmc import cli
from stylegan2ada_bmc.cli.values import UserPath
from stylegan2ada_bmc.models.backbone import absolute_backbone
from stylegan2ada_bmc.storage.files import CACHE_VARIABLE, cache_dir

# A flag counts as a path by its type, by how --help shows it, or by its name.
METAVARS = re.compile(r"PATH|DIR|FILE|RUN")
NAMES = {"data", "dest", "fork", "network", "outdir", "resume", "source", "start_from"}


@pytest.fixture
def home(tmp_path, monkeypatch):
    (tmp_path / "home/folder").mkdir(parents=True)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    return tmp_path / "home"


@pytest.fixture
def run_checkout(monkeypatch):
    monkeypatch.syspath_prepend(REPO / "patches")
    return importlib.import_module("run_checkout")


def parameters(title, command):
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            yield from parameters(f"{title} {name}", command.get_command(context, name))
    for parameter in command.params:
        yield f"{title} {parameter.opts[0]}", click.Context(command), parameter


def takes_a_path(parameter):
    return isinstance(parameter.type, click.Path) or METAVARS.search(parameter.metavar or "") or parameter.name in NAMES


def test_every_path_flag_of_every_command(home, run_checkout):
    programs = {
        "cli": cli.main,
        "benchmarks": benchmarks.main,
        "memory": memory.main,
        "continuation": continuation.main,
        "experiments": experiments.main,
        "run_checkout": run_checkout.main,
    }
    expands = {}
    for program, command in programs.items():
        for title, context, parameter in parameters(program, command):
            if parameter.metavar == "NAME=FILE":
                ((_, value),) = parameter.process_value(context, ["vgg16=~/file"])
                expands[title] = value == str(home / "file")
            elif takes_a_path(parameter):
                name = "folder" if getattr(parameter.type, "dir_okay", True) else "file"
                expands[title] = str(parameter.type.convert(f"~/{name}", parameter, context)) == str(home / name)
    assert {"cli train --outdir", "cli lab ring --outdir", "cli compare runs", "benchmarks check --peer"} <= set(
        expands
    )
    assert not (faulty := [title for title in expands if not expands[title]]), ", ".join(faulty)


def test_generate_makes_no_folder_named_tilde(home):
    succeed("generate", f"--network={GOLDEN}/snapshot-ada-grey.pkl", "--seeds=0", "--outdir=~/out", "--device=cpu")
    assert (home / "out/seed0000.png").is_file()
    assert not Path("~").exists()


def test_paths_inside_other_values(home, run_checkout, monkeypatch):
    assert absolute_backbone("resnet18=~/weights") == f"resnet18={home}/weights"
    theirs = ["--outdir=~/runs", "--resume=https://host/a.pkl?b=~", "--desc=~"]
    assert run_checkout.with_home_expanded(theirs) == [f"--outdir={home}/runs", *theirs[1:]]
    monkeypatch.setenv(CACHE_VARIABLE, "~/cache")
    assert cache_dir() == home / "cache"


@pytest.mark.parametrize("text", ["https://host//~/a.pkl", "ffhq256", "~no-such-user.png", "a/~/b"])
def test_other_text_passes_unchanged(text):
    assert UserPath().convert(text, None, None) == text
