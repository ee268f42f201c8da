"""The study's sweep files, as the tables see them."""

from pathlib import Path
from typing import NamedTuple

from stylegan2ada_bmc.config.sweep_file import read_sweep

FOLDER = Path(__file__).parent


class Experiment(NamedTuple):
    name: str
    title: str
    arms: tuple[str, ...]  # the baseline first
    seeds: tuple[int, ...]
    averaged: int  # how many of a run's last scores make up its score


def _read(name: str, title: str, averaged: int = 2) -> Experiment:
    sweep = read_sweep(FOLDER / f"{name}.toml")
    return Experiment(name, title, tuple(entry.name for entry in sweep.entries), sweep.seeds, averaged)


DESIGNED_ON = _read("dcgan-cifar", "DCGAN, minimax, CIFAR-10")
HELD_OUT = (
    _read("dcgan-fashion", "DCGAN, minimax, Fashion"),
    _read("stylegan2-few", "StyleGAN2, minimax, 200 pictures"),
    _read("stylegan2-wgan", "StyleGAN2, WGAN, Fashion"),
    _read("resnet-fashion", "ResNet, WGAN, Fashion"),
    _read("resnet-cifar", "ResNet, relativistic, CIFAR-10"),
)
FAILING = (DESIGNED_ON, *HELD_OUT)
LATE = _read("late", "Late training", averaged=4)
REPEATS = (
    _read("late-again", "From 1,600 kimg", averaged=4),
    _read("late-once-more", "From 1,760 kimg", averaged=4),
)
# The sweeps and seeds on which the gradual form was designed.
SPIKING_STARTS = {
    ("late", 20),
    ("late", 21),
    ("late-again", 20),
    ("late-once-more", 20),
    ("late-once-more", 21),
    ("late-once-more", 23),
}
EXPERIMENTS = (*FAILING, _read("late-trunks", "The trunks", averaged=4), LATE, *REPEATS)
