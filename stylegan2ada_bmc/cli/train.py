"""train.py's flags. Their defaults are the chosen preset's, in training/settings.py."""

from typing import Any

import click
from click import Choice, IntRange

from ..training.settings import PRESETS
from .common import MAX_SEED, Command, Real, Side, flag, given, machine_flags, metric_flags, options

AUGMENT_PIPES = ("blit", "geom", "color", "filter", "noise", "cutout", "bg", "bgc", "bgcf", "bgcfn", "bgcfnc")
BMC_FORMS = ("paper", "released", "folded", "state", "drift")
_COUNT, _WEIGHT, _SHARE = IntRange(1, 2**20), Real(0, 1e6), Real(0, 1)
_KIMG, _RATE = Real(0, 1e9, min_open=True), Real(0, 1e3, min_open=True)


controller_flags = options(
    flag("--bmc-rho1", _WEIGHT, "BMC's linear gain. The paper recommends 0.1.  [default: 0]"),
    flag("--bmc-rho2", _WEIGHT, "BMC's cubic gain. The paper recommends 0.01.  [default: 0]"),
    flag("--bmc-form", Choice(BMC_FORMS), "How BMC's noise enters training.  [default: paper]"),
    flag("--bmc-limit", _RATE, "The paper form skips logits beyond this.  [default: 10; none if --bmc-form is given]"),
    flag("--nf-lambda", _WEIGHT, "Negative feedback's gain: the paper's NF-GAN(5) is 10.  [default: 0]"),
    flag("--nf-buffer", _COUNT, "Batches in each of NF's buffers.  [default: 100, or what fits in 4 GiB]"),
)

training_flags = options(
    flag("--cfg", Choice(list(PRESETS)), "The preset that the other flags override.  [default: auto]"),
    flag(
        "--data",
        str,
        "A folder of images, a zip, or cifar10, fashion-mnist, mnist or smileys.",
        metavar="PATH",
    ),
    flag("--outdir", str, "Where run directories are made.  [default: training-runs]", metavar="DIR"),
    flag("--resolution", Side(), "Crop each picture to its centre square, and resize it to this."),
    flag("--cond", bool, "Condition on the data's labels."),
    flag("--subset", IntRange(1), "Train on this many images, chosen by the seed."),
    flag("--mirror", bool, "Add left-right flips of the images."),
    controller_flags,
    flag("--kimg", _KIMG, "Thousands of real images to train on."),
    flag("--batch", _COUNT, "Images per iteration, over all processes."),
    flag("--batch-gpu", _COUNT, "Images per pass through the networks. Lower it to save memory."),
    flag("--gamma", _WEIGHT, "The weight of the R1 penalty."),
    flag("--glr", _RATE, "G's learning rate."),
    flag("--dlr", _RATE, "D's learning rate."),
    flag("--cbase", IntRange(1, 2**24), "Channels at resolution r are cbase / r, up to cmax."),
    flag("--cmax", _COUNT, "The most channels in any layer."),
    flag("--aug", Choice(["ada", "noaug", "fixed"]), "Whether p adapts, is zero, or is --p.  [default: ada]"),
    flag("--p", _SHARE, "The probability of each augmentation, with --aug=fixed."),
    flag("--target", _SHARE, "The mean sign of D(real) that ADA steers to.  [default: 0.6]"),
    flag("--augpipe", Choice(AUGMENT_PIPES), "Which augmentations to use.  [default: bgc]"),
    flag("--resume", str, "Start from a snapshot's weights: a file, a URL, or a name such as ffhq256.", metavar="PATH"),
    flag("--freezed", IntRange(0), "Freeze this many of D's first layers.  [default: 0]"),
    flag("--tick", _KIMG, "kimg between progress reports.  [default: 4]"),
    flag("--snap", IntRange(1), "Ticks between snapshots.  [default: 50]"),
    metric_flags("fid50k_full on CUDA, else fd_resnet18"),
    flag("--seed", IntRange(0, MAX_SEED), "The seed of every random stream.  [default: 0]"),
    flag("--gpus", IntRange(1, 4096), "Processes, one per GPU.  [default: 1]"),
    machine_flags,
    flag("--nhwc", bool, "Keep activations channels-last.  [default: on a CPU]"),
    flag("--nobench", bool, "Do not let cuDNN time its algorithms."),
    flag("--allow-tf32", bool, "Let CUDA use TF32 for float32 products."),
    flag("--workers", IntRange(0, 256), "Processes that decode images.  [default: 3]"),
)


@click.command(cls=Command)
@training_flags
@click.option("-n", "--dry-run", is_flag=True, help="Check and print the settings, and stop.")
def train(dry_run: bool, **flags: Any) -> None:
    """Train a GAN.

    \b
    python train.py --cfg=demo
    python train.py --cfg=cifar --bmc-rho1=0.1 --bmc-rho2=0.01
    python train.py --data=pictures.zip --gpus=2 --mirror=1 --nf-lambda=0.2
    """
    from ..training import launch

    launch.train(given(flags), dry_run)
