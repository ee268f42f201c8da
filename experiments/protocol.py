"""What is run. docs/choosing.md says it in words."""

from typing import Any, NamedTuple

Flags = dict[str, Any]


class Arm(NamedTuple):
    name: str
    candidates: tuple[Flags, ...] = ({},)  # the one that scores best on the tuning seeds is reported
    on_top_of: str | None = None  # an arm whose chosen flags this one has too


class Stage(NamedTuple):
    seeds: tuple[int, ...]
    length: int  # steps on the ring, kimg on images


class Experiment(NamedTuple):
    name: str
    title: str
    flags: Flags
    arms: tuple[Arm, ...]  # the baseline first
    report: Stage
    tuning: Stage = Stage((), 0)

    @property
    def is_ring(self) -> bool:
        return "cfg" not in self.flags


def _over(names: str, *values: float, **fixed: Any) -> tuple[Flags, ...]:
    return tuple(dict.fromkeys(names.split(), value) | fixed for value in values)


def _bmc(form: str, on_top_of: str | None = None) -> Arm:
    gains = ((0.03, 0.003), (0.1, 0.01), (0.3, 0.03))
    return Arm(f"BMC {form}", tuple({"bmc_rho1": a, "bmc_rho2": b, "bmc_form": form} for a, b in gains), on_top_of)


_RECOMMENDED = {"bmc_rho1": 0.1, "bmc_rho2": 0.01}
_ON_THE_RING = (
    Arm("none"),
    Arm("R1", _over("gamma", 0.01, 0.1, 1.0)),
    Arm("NF", _over("nf_lambda", 0.02, 0.2, 2.0)),
    *map(_bmc, ("paper", "released", "folded", "state", "drift")),
    Arm("PD", _over("pd_gain", 0.5, 2.0, 5.0)),
    Arm("negative momentum", _over("negative_momentum", 0.1, 0.3, 0.5, weight_decay=1e-4)),
)
_RELATIVISTIC = Arm("relativistic, R1 and R2", _over("gamma r2_gamma", 0.01, 0.1, 1.0, loss="relativistic"))
_UNTUNED = tuple(Arm(f"BMC {form}, untuned", (_RECOMMENDED | {"bmc_form": form},)) for form in ("state", "drift"))
_RING_STAGES = Stage(tuple(range(10, 18)), 10_000), Stage((100, 101), 5_000)

_IMAGES = {"cmax": 16, "batch": 64, "tick": 10, "snap": 4, "metrics": ("fd_resnet18",), "workers": 0}
_IMAGE_STAGES = Stage(tuple(range(10, 14)), 100), Stage((100,), 30)

EXPERIMENTS = (
    Experiment(
        "ring-logistic", "The ring, logistic loss", {"loss": "logistic"}, (*_ON_THE_RING, _RELATIVISTIC), *_RING_STAGES
    ),
    Experiment("ring-wgan", "The ring, WGAN loss", {"loss": "wgan"}, (*_ON_THE_RING, *_UNTUNED), *_RING_STAGES),
    Experiment(
        "ring-long",
        "The ring at `lab ring`'s default length",
        {"loss": "logistic"},
        (Arm("none"), Arm("BMC drift", (_RECOMMENDED | {"bmc_form": "drift"},))),
        Stage(tuple(range(20, 28)), 25_000),
    ),
    Experiment(
        "stylegan2",
        "StyleGAN2-ADA on CIFAR-10, on top of R1",
        _IMAGES | {"cfg": "demo", "bmc_rho1": 0.0, "bmc_rho2": 0.0},
        (
            Arm("R1", _over("gamma", 0.01, 0.1, 1.0)),
            Arm("NF", _over("nf_lambda", 0.02, 0.2, 2.0), "R1"),
            _bmc("paper", "R1"),
            _bmc("drift", "R1"),
            Arm("float32", ({"fp32": True},), "R1"),
        ),
        *_IMAGE_STAGES,
    ),
    Experiment(
        "wgan-resnet",
        "A WGAN ResNet on CIFAR-10",
        _IMAGES | {"cfg": "resnet", "loss": "wgan", "glr": 0.0005, "dlr": 0.004},
        (
            Arm("none"),
            Arm("R1", _over("gamma", 0.2, 2.0, 20.0)),
            Arm("NF", _over("nf_lambda", 0.2, 2.0, 20.0)),
            _bmc("paper"),
            _bmc("drift"),
        ),
        *_IMAGE_STAGES,
    ),
)
