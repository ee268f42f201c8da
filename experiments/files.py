"""The study's sweep files, as the tables see them."""

from pathlib import Path
from typing import NamedTuple

from stylegan2ada_bmc.config.arms import Arm, arms_of
from stylegan2ada_bmc.config.sweep_file import Sweep, read_sweep

FOLDER = Path(__file__).parent
TITLES = {
    "ring-logistic": "The ring, logistic loss",
    "ring-wgan": "The ring, WGAN loss",
    "ring-long": "The ring at `lab ring`'s default length",
    "stylegan2": "StyleGAN2-ADA on CIFAR-10, on top of R1",
    "wgan-resnet": "A WGAN ResNet on CIFAR-10",
}


class Stage(NamedTuple):
    arms: list[Arm]  # the baseline first, if it has one
    seeds: tuple[int, ...]

    @classmethod
    def of(cls, sweep: Sweep) -> "Stage":
        return cls(arms_of(sweep), sweep.seeds)


class Experiment(NamedTuple):
    name: str
    is_ring: bool
    report: Stage
    tuning: Stage | None = None


def read_experiment(name: str) -> Experiment:
    report, tuning = read_sweep(FOLDER / f"{name}.toml"), FOLDER / f"{name}-tuning.toml"
    return Experiment(
        name, report.ring is not None, Stage.of(report), Stage.of(read_sweep(tuning)) if tuning.exists() else None
    )


EXPERIMENTS = tuple(map(read_experiment, TITLES))
