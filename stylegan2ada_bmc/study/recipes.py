"""The result tables of the two papers, as sweeps. docs/sweeps.md says how the budgets were derived."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..config.controllers import GAINS
from ..config.fields import flag_of
from ..config.settings import Settings
from ..config.sweep_file import Entry, Sweep, axes_of
from ..errors import InputError

Flags = dict[str, Any]


@dataclass(frozen=True)
class Pictures:
    """A paper's data set. `conversion` has dataset_tool.py's flags, if it needs any, but for --dest."""

    data: str
    count: int
    resolution: int
    conversion: str = ""

    @property
    def preparation(self) -> str:
        return f"{self.conversion} --dest={self.data}" if self.conversion else ""


@dataclass(frozen=True)
class Recipe:
    source: str
    pictures: Pictures
    flags: Flags
    variants: tuple[tuple[Flags, str], ...]  # each with the paper's figure, if it gives one; the baseline first
    use_best: bool = False
    miyato_schedule: bool = False

    @property
    def metric(self) -> str:
        return self.flags["metrics"][0]

    def overridden(self, given: Flags) -> Flags:
        """Return the recipe's flags under the user's. Those that follow from others follow the user's too."""
        flags = {"data": self.pictures.data} | self.flags | given
        if self.miyato_schedule:
            batch = flags.get("batch", Settings(cfg=flags["cfg"]).batch)
            flags = {"lr_decay_kimg": flags["kimg"], "g_batch": 2 * batch} | flags
        return flags


def _cropped(side: int) -> str:
    return f"--transform=center-crop --width={side} --height={side}"


def _lsun(name: str, folder: str) -> Pictures:
    """Return an LSUN set. The paper does not say how many it took. NVIDIA takes the first 200,000 cats."""
    conversion = f"--source={folder} {_cropped(256)} --max-images=200000"
    return Pictures(f"datasets/lsun-{name}200k.zip", 200_000, 256, conversion)


_CIFAR10 = Pictures("cifar10", 50_000, 32)
_FFHQ = Pictures("datasets/ffhq1024.zip", 70_000, 1024, "--source=images1024x1024")
_IMAGENET = Pictures("datasets/imagenet32.zip", 1_281_167, 32, "--source=Imagenet32_train.zip")
_CELEBA = Pictures("datasets/celeba64.zip", 202_599, 64, f"--source=img_align_celeba.zip {_cropped(64)}")
_FID = {"metrics": ("fid50k_full",)}
_OF_BMC: Flags = {**_FID, "bmc_form": "limited"}


def _bmc(rho1: float, rho2: float) -> Flags:
    return {"bmc_rho1": rho1, "bmc_rho2": rho2}


def _seven_days(pictures: Pictures, flags: Flags, figures: str) -> Recipe:
    """Return a column of Table 3. `figures` begin with the baseline's, and each has its range over the last day."""
    gains = [{}, *(_bmc(rho1, rho2) for rho2 in (0.01, 0.001, 0.0001) for rho1 in (1, 0.1, 0.01))]
    published = [f"{figure.replace('/', ' (range ')})" for figure in figures.split()]
    return Recipe("the BMC paper's Table 3", pictures, flags | _OF_BMC, tuple(zip(gains, published, strict=True)))


def _by_images(table: int, pictures: Pictures, flags: Flags, figures: str) -> Recipe:
    gains = [{}, _bmc(1, 0.1), _bmc(0.1, 0.01), _bmc(0.01, 0.001)]
    variants = tuple(zip(gains, figures.split(), strict=True))
    return Recipe(f"the BMC paper's Table {table}", pictures, flags | _OF_BMC, variants)


def _best_of_run(pictures: Pictures, flags: Flags, *variants: tuple[Flags, str]) -> Recipe:
    source = "the NF paper's Table 1" if variants[0][1] else "the NF paper"
    return Recipe(source, pictures, {"cfg": "resnet", "kimg": 32_000} | _FID | flags, variants, use_best=True)


def _nf(half_lambda: float) -> Flags:
    return {"nf_lambda": 2.0 * half_lambda}


def _sngan(flags: Flags, baseline: str, controlled: str) -> Recipe:
    """Return a recipe that follows Miyato's own code, as the paper does, where the preset follows StudioGAN."""
    official = {
        "cfg": "sngan",
        "kimg": 16_000,  # 50,000 steps of G, each with 5 of D on 64 pictures
        "betas": (0.0, 0.9),
        "eps": 1e-8,
        "d_first": False,
        "mirror": False,
        "dequantise": True,
        "metrics": ("is50k",),
    }
    recipe = _best_of_run(_CIFAR10, official | flags, ({}, baseline), (_nf(0.1), controlled))
    return replace(recipe, miyato_schedule=True)


_R1, _GP, _WGAN = {"gamma": 20.0}, {"gp_lambda": 10.0}, {"loss": "wgan"}
_RATE_DROPS = {"lr_drop_kimg": 9600}  # every 150,000 steps

RECIPES = {
    "bmc-cifar10": _seven_days(
        _CIFAR10,
        {"cfg": "cifar", "kimg": 41_600},
        "3.32/0.16 3.12/0.03 2.94/0.01 3.56/0.06 3.05/0.02 2.95/0.02 3.31/0.04 2.98/0.02 2.96/0.02 3.15/0.05",
    ),
    "bmc-lsun-bedroom": _seven_days(
        _lsun("bedroom", "bedroom_train_lmdb"),
        {"cfg": "paper256", "kimg": 21_600},
        "18.16/1.00 5.34/0.09 5.40/0.08 7.06/0.09 7.52/0.07 8.62/0.12 8.82/0.15 7.48/0.06 9.01/0.14 9.25/0.17",
    ),
    "bmc-lsun-cat": _seven_days(
        _lsun("cat", "cat_lmdb"),
        {"cfg": "paper256", "kimg": 21_600},
        "10.57/0.31 8.42/0.06 8.07/0.04 9.09/0.16 8.03/0.04 8.01/0.03 9.23/0.18 9.56/0.23 9.30/0.21 9.48/0.19",
    ),
    "bmc-ffhq1024": _seven_days(
        _FFHQ,
        {"cfg": "stylegan2", "mirror": True, "kimg": 3100},
        "7.75/0.42 5.74/0.29 5.17/0.10 7.96/0.14 6.16/0.14 6.24/0.17 7.32/0.18 6.02/0.09 6.03/0.11 8.01/0.23",
    ),
    "bmc-imagenet32": _by_images(7, _IMAGENET, {"cfg": "cifar", "kimg": 6000}, "12.45 10.93 11.79 12.31"),
    "bmc-projected": _by_images(6, _CIFAR10, {"cfg": "projected", "kimg": 1000}, "7.01 6.28 6.74 6.39"),
    "nf-cifar10-wgan": _best_of_run(
        _CIFAR10,
        _WGAN,
        *(({}, "105.21"), (_R1, "30.43"), (_GP, "28.20"), (_nf(2), "21.90"), (_nf(5), "22.31"), (_nf(10), "21.19")),
    ),
    "nf-cifar10-sgan": _best_of_run(
        _CIFAR10, {}, ({}, "28.51"), (_R1, "28.39"), (_nf(2), "22.35"), (_nf(5), "21.61"), (_nf(10), "23.34")
    ),
    "nf-celeba-wgan": _best_of_run(_CELEBA, _RATE_DROPS | _WGAN, ({}, ""), (_R1, ""), (_GP, ""), (_nf(15), "")),
    "nf-celeba-sgan": _best_of_run(_CELEBA, _RATE_DROPS, ({}, ""), (_R1, ""), (_nf(15), "")),
    "nf-sngan-hinge": _sngan({}, "8.22", "8.45"),
    "nf-sngan-wgan": _sngan(_WGAN, "3.29", "8.28"),
}


def with_recipe(asked: Sweep, name: str) -> Sweep:
    """Return the recipe's sweep, under the user's settings and seeds."""
    from ..data.catalogue import named  # which is slow to import, and --help lists the recipes

    recipe = RECIPES[name]
    clashes = [flag_of(setting) for setting in (*asked.lists, *asked.common) if setting in GAINS]
    clashes += [f"a list for {flag_of(setting)}" for setting in asked.lists]
    if asked.common.get("own_controllers"):
        clashes.append("--controller")
    if asked.entries or asked.ring:
        clashes.append("a file's [[arms]] or [ring]")
    if clashes:
        raise InputError(f"--recipe={name} chooses its own gains, so {clashes[0]} cannot go with it.")
    common = recipe.overridden(asked.common)
    preparation, data = recipe.pictures.preparation, common["data"]
    if preparation and not (named(data) or Path(data).exists()):
        raise InputError(f"--recipe={name} needs {data}, or a --data like it: python dataset_tool.py {preparation}")
    entries = tuple(Entry("", axes_of(gains), published) for gains, published in recipe.variants)
    return Sweep(common, {}, asked.seeds, entries)
