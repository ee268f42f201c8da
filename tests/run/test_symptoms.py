import json

import pytest

from stylegan2ada_bmc.config.rescues import as_flags, remedy
from stylegan2ada_bmc.config.resolve import resolve
from stylegan2ada_bmc.config.settings import Settings
from stylegan2ada_bmc.config.shape import Size
from stylegan2ada_bmc.run.symptoms import Signs, decline, frechet_curve

WELL = {"Loss/scores/real": 1, "Loss/scores/fake": -1, "Loss/D/loss": 1, "Loss/G/loss": 1, "Progress/diversity": 0.9}
WON = {"Loss/D/loss": 0.001, "Loss/G/loss": 9}
STARVED = {"Loss/D/loss": 0.001, "Loss/G/loss": -0.0005}
FLAT = {"Loss/scores/real": 0.04, "Loss/scores/fake": 0.04, "spread": 0}
UNIFORM = {"Progress/diversity": 0.1}
FROZEN = {"Progress/shifting_difference": 1e-5, "Progress/kimg": 9.999}


def tick(means):
    return {name: {"num": 1, "mean": mean, "std": means.get("spread", 1)} for name, mean in (WELL | means).items()}


def first_failure(loss, ticks, **flags):
    """Each tick has 100 iterations."""
    signs = Signs(Settings(loss=loss, **flags))
    for number, means in enumerate(ticks, 1):
        signs.observe(tick(means), 100)
        if failure := signs.failure():
            return number, failure[0]
    return None


@pytest.mark.parametrize(
    ("loss", "ticks", "expected"),
    [
        ("logistic", [{}] * 60, None),
        ("minimax", [STARVED] * 9, (5, "stall")),
        ("minimax", [*[STARVED] * 4, {}] * 20, None),
        ("logistic", [WON] * 60, (50, "stall")),
        ("hinge", [WON] * 60, None),  # ProjectedGAN's slow start
        ("wgan", [STARVED] * 60, None),
        ("wgan", [FLAT] * 9, (5, "dead discriminator")),
        ("wgan", [FLAT | {"spread": 0.05}] * 9, None),
        ("hinge", [{}, *[UNIFORM] * 9], (6, "collapse")),
        ("hinge", [UNIFORM] * 60, (50, "collapse")),
        ("wgan", [FROZEN] * 9, (5, "stall")),
        ("wgan", [FROZEN | {"Progress/shifting_difference": 1e-3}] * 9, None),
    ],
)
def test_a_sign_is_a_failure_once_it_has_lasted(loss, ticks, expected):
    assert first_failure(loss, ticks) == expected


@pytest.mark.parametrize("flags", [{"glr": 1e-5}, {"lr_decay_kimg": 10}, {"lr_drop_kimg": 3}])
def test_a_generator_that_was_told_to_slow_down_has_not_stalled(flags):
    assert first_failure("logistic", [FROZEN] * 9, **flags) is None


def test_steps_too_small_to_change_a_weight_are_no_stall():
    assert first_failure("logistic", [{"Progress/shifting_difference": 0}] * 9, glr=1e-12) is None


def test_large_logits_are_divergence_only_when_they_stay():
    signs, large, found = Signs(Settings()), tick({"Loss/scores/fake": -190}), []
    for statistics, iterations in [(large, 10_000), (tick({}), 100), *[(large, 100)] * 5]:
        signs.observe(statistics, iterations)
        found.append(signs.divergence(statistics, has_ended=False))
    assert found == [None] * 6 + ["D's logits stay near 190"]
    assert "BMC's noise" in remedy(Settings(bmc_rho2=0.01, bmc_form="limited"), Size(32, 32), "divergence").cause


@pytest.mark.parametrize(("spread", "is_calm"), [(500, True), (400_000, False)])
def test_a_critic_whose_logits_are_far_apart_is_no_place_to_go_back_to(spread, is_calm):
    signs, statistics = Signs(Settings(loss="wgan")), tick({"Loss/scores/fake": -270_000, "spread": spread})
    for _ in range(9):
        signs.observe(statistics, 100)
    assert (signs.are_calm(), signs.hint_at_divergence(), signs.failure()) == (is_calm, False, None)


@pytest.mark.parametrize(
    ("scores", "expected"),
    [
        ([], None),
        ([90, 50, 70], None),
        ([90, 50, 64, 64], None),
        ([90, 50, 70, 55, 70], None),
        ([90, 50, 70, 80], "it has scored 70.00 and 80.00, after 50.00 at 1 kimg"),
        ([90, 50, 70, 80, 90], None),  # that has been said
    ],
)
def test_a_decline_takes_two_scores_well_above_the_best(scores, expected):
    assert decline({1000 * place: score for place, score in enumerate(scores)}) == expected


@pytest.mark.parametrize(
    ("flags", "kind", "order"),
    [
        ({}, "stall", ["bmc_rho1", "nf_lambda", "glr", "glr"]),
        ({}, "divergence", ["nf_lambda", "bmc_rho1", "glr"]),
        ({"gamma": 0}, "stall", ["gamma", "bmc_rho1", "nf_lambda", "glr"]),
        ({"gamma": 0}, "decline", ["gamma", "nf_lambda", "bmc_rho1", "glr"]),
        ({"gamma": 0, "gp_lambda": 10}, "divergence", ["nf_lambda"]),
        ({"gamma": 0, "r2_gamma": 1}, "divergence", ["nf_lambda"]),
        ({"cfg": "projected"}, "collapse", ["nf_lambda"]),
        ({"pd_gain": 4}, "divergence", ["pd_gain", "pd_gain"]),
        ({"gamma": 0}, "dead discriminator", ["glr", "glr"]),
        ({"bmc_rho1": 1, "bmc_form": "paper"}, "divergence", ["bmc_form", "nf_lambda", "glr"]),
        ({"bmc_rho1": 1, "bmc_form": "state", "nf_lambda": 5}, "collapse", ["glr"]),
    ],
)
def test_the_order_of_the_remedies(flags, kind, order):
    settings = resolve(Settings(**{"cfg": "cifar", "data": "cifar10"} | flags))
    for name in order:
        changes = remedy(settings, Size(32, 32), kind).changes
        assert next(iter(changes)) == name
        if name == "glr":
            assert changes == {"glr": settings.glr / 2, "dlr": settings.dlr / 2}
        settings = settings.derive(**changes)


@pytest.mark.parametrize(("side", "flag"), [(16, "--gamma=0.2"), (1024, "--gamma=6.5536")])
def test_the_penalty_that_is_added_grows_with_the_pictures(side, flag):
    assert as_flags(remedy(Settings(gamma=0, batch=32), Size(side, side), "stall").changes) == [flag]


def test_an_old_score_with_no_kimg_is_no_point_of_the_curve(tmp_path):
    """Version 0.2.0 does not say which scores calc_metrics added."""
    added = {"results": {"fd_resnet18": 9.0}, "snapshot_pkl": "other.pkl", "kimg": None}
    own = {"results": {"fd_resnet18": 50.0}, "snapshot_pkl": "own", "kimg": 2, "scored_by": "run"}
    (tmp_path / "metric-fd_resnet18.jsonl").write_text(f"{json.dumps(added)}\n{json.dumps(own)}\n")
    assert frechet_curve(tmp_path) == {2000: 50}
