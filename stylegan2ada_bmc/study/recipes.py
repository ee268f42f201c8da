"""The result tables of the two papers, as sweeps. docs/metrics.md says how the budgets were derived."""

from dataclasses import dataclass
from typing import Any

Flags = dict[str, Any]


@dataclass(frozen=True)
class Recipe:
    source: str
    flags: Flags
    resolution: int
    variants: tuple[tuple[Flags, str], ...]  # each with the paper's figure, if it gives one; the baseline first
    preparation: str = ""
    use_best: bool = False


def _bmc(rho1: float, rho2: float) -> Flags:
    return {"bmc_rho1": rho1, "bmc_rho2": rho2}


def _seven_days(flags: Flags, resolution: int, figures: str, preparation: str = "") -> Recipe:
    """`figures` are the baseline's and then Table 3's, row by row, each with the range over the last day."""
    gains = [{}, *(_bmc(rho1, rho2) for rho2 in (0.01, 0.001, 0.0001) for rho1 in (1, 0.1, 0.01))]
    published = [f"{figure.replace('/', ' (range ')})" for figure in figures.split()]
    variants = tuple(zip(gains, published, strict=True))
    return Recipe("the BMC paper's Table 3", flags | {"metrics": ("fid50k_full",)}, resolution, variants, preparation)


def _by_images(table: int, flags: Flags, figures: str, preparation: str = "") -> Recipe:
    gains = [{}, _bmc(1, 0.1), _bmc(0.1, 0.01), _bmc(0.01, 0.001)]
    variants = tuple(zip(gains, figures.split(), strict=True))
    return Recipe(f"the BMC paper's Table {table}", flags | {"metrics": ("fid50k_full",)}, 32, variants, preparation)


def _best_of_run(flags: Flags, *variants: tuple[Flags, str], resolution: int = 32, preparation: str = "") -> Recipe:
    common = {"data": "cifar10", "kimg": 32_000, "metrics": ("fid50k_full",)}
    return Recipe(
        "the NF paper's Table 1" if variants[0][1] else "the NF paper",
        common | flags,
        resolution,
        variants,
        preparation,
        True,
    )


def _nf(half_lambda: float) -> Flags:
    return {"nf_lambda": 2.0 * half_lambda}


def _lsun(name: str, figures: str) -> Recipe:
    data = f"datasets/lsun-{name}.zip"
    preparation = f"--source={name}_lmdb --dest={data} --transform=center-crop --width=256 --height=256"
    return _seven_days({"cfg": "paper256", "data": data, "kimg": 21_600}, 256, figures, preparation)


_R1, _GP = {"gamma": 20.0}, {"gp_lambda": 10.0}
_CELEBA = {"cfg": "resnet", "data": "datasets/celeba64.zip", "lr_drop_kimg": 9600}
_CELEBA_PREPARATION = (
    "--source=img_align_celeba.zip --dest=datasets/celeba64.zip --transform=center-crop --width=64 --height=64"
)
_SNGAN = {"cfg": "sngan", "metrics": ("is50k",)}

RECIPES = {
    "bmc-cifar10": _seven_days(
        {"cfg": "cifar", "data": "cifar10", "kimg": 41_600},
        32,
        "3.32/0.16 3.12/0.03 2.94/0.01 3.56/0.06 3.05/0.02 2.95/0.02 3.31/0.04 2.98/0.02 2.96/0.02 3.15/0.05",
    ),
    "bmc-lsun-bedroom": _lsun(
        "bedroom",
        "18.16/1.00 5.34/0.09 5.40/0.08 7.06/0.09 7.52/0.07 8.62/0.12 8.82/0.15 7.48/0.06 9.01/0.14 9.25/0.17",
    ),
    "bmc-lsun-cat": _lsun(
        "cat", "10.57/0.31 8.42/0.06 8.07/0.04 9.09/0.16 8.03/0.04 8.01/0.03 9.23/0.18 9.56/0.23 9.30/0.21 9.48/0.19"
    ),
    "bmc-ffhq1024": _seven_days(
        {"cfg": "paper1024", "data": "datasets/ffhq1024.zip", "kimg": 3100},
        1024,
        "7.75/0.42 5.74/0.29 5.17/0.10 7.96/0.14 6.16/0.14 6.24/0.17 7.32/0.18 6.02/0.09 6.03/0.11 8.01/0.23",
        "--source=images1024x1024 --dest=datasets/ffhq1024.zip",
    ),
    "bmc-imagenet32": _by_images(
        7,
        {"cfg": "cifar", "data": "datasets/imagenet32.zip", "kimg": 6000},
        "12.45 10.93 11.79 12.31",
        "--source=Imagenet32_train.zip --dest=datasets/imagenet32.zip",
    ),
    "bmc-projected": _by_images(6, {"cfg": "projected", "data": "cifar10", "kimg": 1000}, "7.01 6.28 6.74 6.39"),
    "nf-cifar10-wgan": _best_of_run(
        {"cfg": "resnet", "loss": "wgan"},
        *(({}, "105.21"), (_R1, "30.43"), (_GP, "28.20"), (_nf(2), "21.90"), (_nf(5), "22.31"), (_nf(10), "21.19")),
    ),
    "nf-cifar10-sgan": _best_of_run(
        {"cfg": "resnet"}, ({}, "28.51"), (_R1, "28.39"), (_nf(2), "22.35"), (_nf(5), "21.61"), (_nf(10), "23.34")
    ),
    "nf-celeba-wgan": _best_of_run(
        _CELEBA | {"loss": "wgan"},
        ({}, ""),
        (_R1, ""),
        (_GP, ""),
        (_nf(15), ""),
        resolution=64,
        preparation=_CELEBA_PREPARATION,
    ),
    "nf-celeba-sgan": _best_of_run(
        _CELEBA, ({}, ""), (_R1, ""), (_nf(15), ""), resolution=64, preparation=_CELEBA_PREPARATION
    ),
    "nf-sngan-hinge": _best_of_run(_SNGAN, ({}, "8.22"), (_nf(0.1), "8.45")),
    "nf-sngan-wgan": _best_of_run(_SNGAN | {"loss": "wgan"}, ({}, "3.29"), (_nf(0.1), "8.28")),
}
