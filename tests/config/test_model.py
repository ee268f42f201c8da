"""Settings are said once: flags, files and a run's own options all come to the same model."""

import json
import subprocess
import sys

import pytest
from golden import REPO
from helpers import refusal, succeed
from hypothesis import given
from hypothesis import strategies as st

from stylegan2ada_bmc import InputError, Settings
from stylegan2ada_bmc.cli.train import train
from stylegan2ada_bmc.config.files import read_settings
from stylegan2ada_bmc.config.presets import PRESETS
from stylegan2ada_bmc.config.resolve import resolve
from stylegan2ada_bmc.config.settings import ABOUT, DEFAULTS, MACHINE_FIELDS
from stylegan2ada_bmc.config.stored_run import StoredRun, read_run

SOME_VALUES = st.fixed_dictionaries(
    {},
    optional={
        "cfg": st.sampled_from(list(PRESETS)),
        "kimg": st.floats(0.001, 1e6),
        "gpus": st.sampled_from([1, 2, 3]),
        "batch": st.sampled_from([6, 48]),
        "batch_gpu": st.sampled_from([1, 2]),
        "bmc_rho1": st.sampled_from([0, 0.1]),
        "bmc_form": st.sampled_from(["gradual", "tethered", "limited", "paper", "drift"]),
        "bmc_limit": st.sampled_from([None, 4, 7.5]),
        "loss": st.sampled_from(["wgan", "hinge"]),
        "metrics": st.sampled_from([None, (), ("fid50k_full", "is50k")]),
        "metric_weights": st.just({"vgg16": "/a b/c=d.pth"}),
        "betas": st.tuples(st.floats(0, 0.99), st.floats(0, 0.99)),
        "ema_rampup": st.sampled_from([None, 0.3]),
        "resolution": st.sampled_from([None, 64, "48x32"]),
        "resume": st.sampled_from(["noresume", "ffhq256"]),
        "nhwc": st.sampled_from([None, True, False]),
        "own_controllers": st.just({"Mine": {"gain": 0.5, "kind": "none"}}),
        "data": st.sampled_from(["none", "café 猫", 'a"b\\c']),
    },
)


@given(values=SOME_VALUES)
def test_settings_round_trip_through_json_and_toml(values, tmp_path_factory):
    settings, folder = Settings(**values), tmp_path_factory.getbasetemp()
    for name, text in (("run.json", settings.to_json()), ("run.toml", settings.to_toml())):
        (folder / name).write_text(text, encoding="utf-8")
        again = read_settings(folder / name)
        assert (vars(again), again.given) == (vars(settings), settings.given)


@given(values=SOME_VALUES)
def test_what_a_run_stores_is_enough_to_repeat_it(values):
    try:
        settings = resolve(Settings(**{"data": "x"} | values), 64)
    except InputError:
        return
    repeated = StoredRun(REPO, Settings(**vars(settings)), 64).settings_to_repeat()
    assert vars(resolve(repeated, 64)) == vars(settings)


@pytest.mark.parametrize("version", [1, 2, 3, 4, 5])
def test_the_options_of_earlier_releases_can_be_repeated(version):
    folder = REPO / f"tests/formats/run-{version}"
    assert vars(resolve(read_settings(folder / "training_options.json"), 8)) == vars(read_run(folder).settings)


def test_a_flag_beside_a_runs_options_acts_as_on_its_command_line():
    line = Settings(cfg="cifar", aug="fixed", p=0.5)
    repeated = StoredRun(REPO, Settings(**vars(resolve(line, 32))), 32).settings_to_repeat()
    changed = resolve(repeated.override(bmc_rho1=0.1, aug="noaug", batch=128), 32)
    assert (changed.bmc_limit, changed.p, changed.batch_gpu) == (2, 0, 128)


def test_resume_auto_keeps_the_network_that_a_file_starts_from():
    settings = Settings(resume="ffhq256").override(resume="auto")
    assert settings.given == {"resume": "auto", "start_from": "ffhq256"}


def test_every_setting_has_a_flag_unless_it_records_code_a_network_or_a_choice():
    flags = {parameter.name for parameter in train.params}
    recorded = {"own_controllers", "own_loss", "own_generator", "own_discriminator", "start_layout", "joined_passes"}
    assert ABOUT.keys() - flags == recorded


def test_the_defaults_and_presets_are_valid_settings():
    for preset in PRESETS.values():
        assert Settings(**DEFAULTS | preset).given == DEFAULTS | preset
    assert (Settings(cfg="cifar").batch, Settings(cfg="cifar").given) == (64, {"cfg": "cifar"})


def test_the_manual_lists_what_may_change_on_continuing():
    text = (REPO / "docs/clusters.md").read_text().partition("A larger `--kimg` extends")[2].partition("may change")[0]
    assert {name for name in ABOUT if f"`--{name.replace('_', '-')}`" in text} == MACHINE_FIELDS - {
        "outdir",
        "joined_passes",
    }


def test_help_imports_no_torch():
    program = "import sys; from stylegan2ada_bmc.cli import main\ntry: main(['train', '--help'])\nfinally: "
    program += "print({'torch', 'numpy'} & sys.modules.keys())"
    output = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, cwd=REPO).stdout
    assert "--mapping-layers INT" in output
    assert output.endswith("set()\n")


def test_flags_override_a_file_as_an_editor_saves_it(tmp_path):
    text = '\ufeff# mine\r\ncfg = "demo"\r\nbmc-rho1 = 0.5\r\nema_rampup = 0.2\r\ncond = 1\r\nbetas = [0.5, 0.9]\r\n'
    (tmp_path / "run.toml").write_bytes(text.encode())
    flags = f"--config={tmp_path}/run.toml", "--bmc-rho1=0.25", "--ema-rampup=none", f"--outdir={tmp_path}"
    output = succeed("train", *flags, "-n")
    found = json.JSONDecoder().raw_decode(output)[0]["settings"]
    expected = {"cfg": "demo", "bmc_rho1": 0.25, "ema_rampup": None, "cond": True, "betas": [0.5, 0.9]}
    assert {name: found[name] for name in expected} == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("bmc-roh1 = 1", "There is no setting named bmc-roh1. Did you mean bmc-rho1?"),
        ("batch = true", "--batch: True should be a number"),
        ("batch = 0", "--batch: 0 should be greater than or equal to 1"),
        ("gamma = nan", "--gamma: nan should be a finite number"),
        ("batch-gpu = 1\nbatch_gpu = 2", "given twice"),
        ('resolution = "1920x1080"', "nearest shapes that work are 2048x1152"),
        ("cfg = demo", "is not TOML"),
        ("[training]\nkimg = 1", "no setting named training"),
        ('controller = "mine.py:Mine"', "names code, which only the command line may"),
        pytest.param("#" * 2**21, "too large", id="large"),
    ],
)
def test_a_faulty_file_is_refused_by_its_cause(tmp_path, text, message):
    (tmp_path / "run.toml").write_text(text)
    line = refusal("train", f"--config={tmp_path}/run.toml", "-n")
    assert message in line
    assert "run.toml" in line
