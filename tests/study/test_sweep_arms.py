"""Which arms a sweep's flags and file ask for. Nothing here trains."""

import pytest
from golden import REPO
from helpers import refusal, succeed

from stylegan2ada_bmc.config.resolve import resolve
from stylegan2ada_bmc.config.sweep_file import LISTABLE
from stylegan2ada_bmc.study import sweep

SPRING = f"--controller={REPO}/examples/logit_spring.py:LogitSpring"


@pytest.fixture
def arms(monkeypatch, tmp_path):
    """Gives the named settings of each arm that a dry run would describe."""

    def of(names, *flags, file=None):
        found = []
        if file:
            (tmp_path / "sweep.toml").write_text(file)
            flags = (*flags, f"--config={tmp_path}/sweep.toml")
        with monkeypatch.context() as patch:
            patch.setattr(sweep._Worker, "describe", lambda _, trials: found.extend(trials))
            succeed("sweep", "--cfg=demo", "--seeds=0", f"--outdir={tmp_path}/out", "-n", *flags)
        assert not (tmp_path / "out").exists()
        return [tuple(getattr(resolve(one.request(), 16), name) for name in names.split()) for one in found]

    return of


def test_numbers_and_choices_take_lists_and_nothing_else_does():
    assert {"gamma", "batch", "cfg", "aug", "mirror", "subset", "resolution", "bmc_limit", "nhwc"} <= LISTABLE
    assert not LISTABLE & {"betas", "window", "metrics", "track", "data", "fork", "metric_weights", "own_controllers"}


def test_a_sweep_of_other_settings_has_no_extra_arm_and_leaves_the_controllers_alone(arms):
    names = "gamma bmc_rho1 nf_lambda betas"
    flags = "--gamma=0.1,10,10", "--nf-lambda=2", "--betas=0.5,0.9"
    assert arms(names, *flags) == [(0.1, 0.1, 2, (0.5, 0.9)), (10, 0.1, 2, (0.5, 0.9))]


def test_a_sweep_of_controllers_has_a_baseline_without_any_for_each_other_value(arms):
    assert arms("bmc_rho1 nf_lambda", "--nf-lambda=2") == [(0, 0), (0, 2)]
    assert arms("gamma bmc_rho1 pd_gain", "--gamma=1,2", "--pd-gain=0,3") == [
        (1, 0, 0),
        (1, 0, 3),
        (2, 0, 0),
        (2, 0, 3),
    ]
    forms = arms("bmc_rho1 bmc_form", "--bmc-rho1=0,1", "--bmc-rho2=0", "--bmc-form=state,drift")
    assert forms == [(0, "drift"), (1, "state"), (1, "drift")]


def test_a_setting_goes_only_to_the_arms_that_have_a_use_for_it(arms):
    assert arms("aug p", "--aug=ada,fixed", "--p=0.2,0.4") == [("ada", 0), ("fixed", 0.2), ("fixed", 0.4)]
    assert "--p goes with --aug=fixed" in refusal("sweep", "--cfg=demo", "--aug=ada,noaug", "--p=0.2", "-n")


def test_flags_override_a_files_top_and_an_arm_overrides_both(arms):
    file = "gamma = [1, 2]\nglr = 0.1\ndlr = 0.1\n[[arms]]\n[[arms]]\ngamma = 5\nglr = [0.3, 0.4]"
    assert arms("gamma glr dlr bmc_rho1", "--glr=0.2", file=file) == [
        (1, 0.2, 0.1, 0.1),
        (2, 0.2, 0.1, 0.1),
        (5, 0.3, 0.1, 0.1),
        (5, 0.4, 0.1, 0.1),
    ]
    assert arms("gamma glr", "--gamma=3", "--glr=0.2,0.3", file="gamma = [1, 2]\nglr = 0.1") == [(3, 0.2), (3, 0.3)]


def test_a_plug_in_is_tried_against_none_or_in_the_arms_that_name_it(arms):
    assert arms("own_controllers bmc_rho1", f"{SPRING}:gain=2") == [({}, 0), ({"LogitSpring": {"gain": 2}}, 0)]
    file = "[[arms]]\n[[arms]]\nown_controllers.LogitSpring.gain = 3"
    assert arms("own_controllers", f"{SPRING}:gain=2,memory=0.5", file=file) == [
        ({},),
        ({"LogitSpring": {"gain": 3, "memory": 0.5}},),
    ]
    file = "[[arms]]\nown_controllers = {}\n[[arms]]"
    assert arms("own_controllers", SPRING, file=file) == [({},), ({"LogitSpring": {}},)]


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        ("kimg = 1", "needs a controller to try"),
        ("nf-lambda = 0", "needs a controller to try"),
        ("gama = [1, 2]", "Did you mean gamma?"),
        ("gamma = [1, -2]", "Invalid value for --gamma"),
        ("gamma = []", "empty list"),
        ("resolution = [16, 32]", 'write "16x32" or "16,32"'),
        ("seeds = '0-3'", "as a list"),
        ("arms = [1]", "list of tables"),
        ("[[arms]]\nseed = 1", "all arms share `seed`"),
        ("[[arms]]\ncontroller = 'mine.py:Mine'", "names code"),
        ("[[arms]]\nown_controllers.Mine = {}", "give --controller=FILE.py:Mine"),
        ("[[arms]]\nown_controllers.LogitSpring.gian = 1", "do not fit the controller"),
        ("[[arms]]\naug = 'noaug'\ntarget = 0.5\n[[arms]]\ntarget = 0.5", "--target goes with --aug=ada"),
        ("[[arms]]\n[[arms]]\nbatch-gpu = 5", "does not divide"),
        ("[[arms]]\nmetrics = 'none'", "needs a metric"),
        ("[[arms]]\nfork = 'nowhere/*'", "neither a run directory"),
        (f"cmax = {list(range(1, 200))}\nbatch = {list(range(1, 200))}", "at most 10,000"),
        ("[ring]\nstep = 3", "ring.step"),
        ("gamma = [1, 2]\n[ring]", "--cfg has no meaning on the ring"),
    ],
    ids=lambda text: text[:30],
)
def test_a_faulty_file_is_refused_before_anything_is_written(file, cause, tmp_path):
    (tmp_path / "sweep.toml").write_text(file)
    flags = [SPRING] if "Spring" in file else []
    assert cause in refusal("sweep", "--cfg=demo", f"--config={tmp_path}/sweep.toml", f"--outdir={tmp_path}/o", *flags)
    assert not (tmp_path / "o").exists()


def test_a_dry_run_lists_the_arms_describes_the_last_and_checks_the_others(pictures):
    line = "sweep", "--cfg=demo", f"--data={pictures}", "--ops=reference", "-n"
    output = succeed(*line, "--nf-lambda=1,2", "--seeds=0-3")
    for text in ("3 settings x 4 seeds", "  the baseline\n  --nf-lambda=1.0\n", "Controllers:   NF, lambda 2"):
        assert text in output
    assert "needs" in refusal(*line, "--nf-lambda=1", "--nf-buffer=1000000,1")


def test_a_bad_value_in_a_list_is_named_and_the_help_has_the_sweeps_own_folder():
    assert "--bmc-rho1" in refusal("sweep", "--data=smileys", "--bmc-rho1=0.1,-1")
    text = succeed("sweep", "--help")
    assert "sweeps/<the recipe" in text
    assert "training-runs" not in text
