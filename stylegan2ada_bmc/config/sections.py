"""Every setting but the controllers', each said once. Flags, help, files, sweeps and run names derive from these."""

from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field, JsonValue

from .fields import (
    COMMAS,
    MAX_SEED,
    About,
    Count,
    Decay,
    Kimg,
    Location,
    MetricNames,
    OrNone,
    Rate,
    Real,
    Resolution,
    Section,
    Share,
    Weight,
    WeightFiles,
    Whole,
    Window,
    within,
)
from .metrics import MIN_SAMPLES, WEIGHT_NAMES
from .presets import FAMILIES, PRESETS

if TYPE_CHECKING:
    PresetName = str
    FamilyName = str
else:
    PresetName = Literal[tuple(PRESETS)]
    FamilyName = Literal[tuple(FAMILIES)]
Loss = Literal["logistic", "minimax", "wgan", "hinge", "lsgan", "relativistic"]
Pipe = Literal["blit", "geom", "color", "filter", "noise", "cutout", "bg", "bgc", "bgcf", "bgcfn", "bgcfnc"]


class Run(Section):
    """The run"""

    cfg: Annotated[PresetName, About("The preset that the other flags override.")] = "auto"
    outdir: Annotated[Location, About("Where run directories are made.", metavar="DIR", may_change=True)] = (
        "training-runs"
    )
    seed: Annotated[Whole, within(0, MAX_SEED), About("The seed of every random stream.")] = 0
    kimg: Annotated[Kimg, About("Thousands of real images to train on.", in_name=(2, "kimg{:.12g}"))] = 25000
    resume: Annotated[
        Location,
        About(
            "A run directory to continue; auto, for the newest run with these settings; or a snapshot whose weights "
            "and architecture to start from: a file, a URL, or a name such as ffhq256.",
            metavar="PATH",
            in_name=(8, "{}"),
        ),
    ] = "noresume"
    start_from: Annotated[
        Location | None, About("With --resume=auto, the snapshot from which a new run starts.", metavar="PATH")
    ] = None
    # In a planned run: the parent's folder name, @, and the images that it had seen.
    fork: Annotated[
        Location | None,
        About("Start a new run from the whole training state of this one. Its settings are the defaults.", None, "RUN"),
    ] = None
    rescue: Annotated[
        bool,
        About(
            "When training fails, go back to the last good state, add damping and carry on.",
            in_name=(14, "rescue{:d}"),
        ),
    ] = False


class Data(Section):
    """Data"""

    data: Annotated[
        Location | None,
        About("A folder of images, a zip, or cifar10, fashion-mnist, mnist or smileys.", metavar="PATH"),
    ] = None
    resolution: Annotated[
        OrNone[Resolution],
        About("Resize the pictures to a square, such as 256, or to 768x512, width first.", None, "SIZE"),
    ] = None
    fit: Annotated[Literal["crop", "pad"], About("How a picture of other proportions meets --resolution.")] = "crop"
    alpha: Annotated[bool, About("Keep the pictures' transparency, and generate RGBA.")] = False
    window: Annotated[
        OrNone[Window],
        About("The values of deep pictures that become black and white.", "chosen from the pictures", "LOW,HIGH"),
    ] = None
    cond: Annotated[bool, About("Condition on the data's labels.")] = False
    subset: Annotated[
        OrNone[Annotated[Whole, Field(ge=1)]], About("Train on this many images, chosen by the seed.")
    ] = None
    mirror: Annotated[bool, About("Add left-right flips of the images.")] = False
    dequantise: Annotated[bool, About("Add uniform noise, one grey level wide, to the real images.")] = False
    skip_unreadable: Annotated[bool, About("Go on however many of the pictures cannot be read.", may_change=True)] = (
        False
    )
    folder_numbers_are_labels: Annotated[bool, About("Class folder 7 is class 7, if all of them are numbers.")] = False


class Networks(Section):
    """Networks"""

    family: Annotated[FamilyName, About("The kind of networks.")] = "stylegan2"
    cbase: Annotated[Whole, within(1, 2**24), About("Channels at resolution r are cbase / r, up to cmax.")] = 32768
    cmax: Annotated[Count, About("The most channels in any layer.")] = 512
    z_dim: Annotated[Whole, within(1, 2**16), About("The length of a latent.")] = 512
    w_dim: Annotated[Whole, within(1, 2**16), About("The length of a row of w.")] = 512
    w_avg_beta: Annotated[Share, About("The share of the mean w that each update keeps.")] = 0.995
    mapping_layers: Annotated[Whole, within(0, 256), About("The depth of G's mapping.")] = 8
    d_architecture: Annotated[Literal["orig", "skip", "resnet"], About("How D's blocks are joined.")] = "resnet"
    mbstd: Annotated[Count, About("The largest group of D's minibatch standard deviation.")] = 4
    freezed: Annotated[Whole, Field(ge=0), About("Freeze this many of D's first layers.", in_name=(9, "freezed{}"))] = 0
    backbone: Annotated[
        Location | None, About("ProjectedGAN's features: a timm name, a file, or NAME=FILE.", metavar="NAME")
    ] = None
    backbone_size: Annotated[
        Whole, within(128, 1024), About("Smaller images are enlarged to this for the backbone.")
    ] = 224
    ema_kimg: Annotated[Real, within(0, 1e9), About("The half-life of G's moving average.")] = 10
    ema_rampup: Annotated[OrNone[Rate], About("Limit that half-life to this share of the images so far.")] = None
    start_layout: Annotated[
        dict[str, dict[str, JsonValue]],
        About("The architecture of the network that the run starts from.", is_found=True),
    ] = Field(default={})
    own_generator: Annotated[str | None, About("The name of the caller's class.", names_code=True)] = None
    own_discriminator: Annotated[str | None, About("The name of the caller's class.", names_code=True)] = None


class Objective(Section):
    """Objective"""

    loss: Annotated[Loss, About("The objective.", in_name=(10, "{}"))] = "logistic"
    own_loss: Annotated[str | None, About("The name of the caller's objective.", names_code=True)] = None
    gamma: Annotated[
        Weight, About("The weight of R1, the gradient penalty on real images.", in_name=(1, "gamma{:g}"))
    ] = 10
    r2_gamma: Annotated[Weight, About("The weight of R2, the same on generated ones.", in_name=(11, "r2gamma{:g}"))] = (
        0.0
    )
    gp_lambda: Annotated[Weight, About("The weight of WGAN-GP's penalty, usually 10.", in_name=(12, "gp{:g}"))] = 0.0
    pl_weight: Annotated[Weight, About("The weight of the path length penalty.")] = 2
    style_mixing: Annotated[Share, About("The probability that a pass mixes two latents.")] = 0.9
    g_reg_interval: Annotated[Count, About("G's steps for each step of its penalty.")] = 4
    d_reg_interval: Annotated[Count, About("D's steps for each of its penalties'. At 1 they join its main loss.")] = 16


class Optimiser(Section):
    """Optimiser"""

    batch: Annotated[Count, About("Images per iteration, over all processes.", in_name=(3, "batch{}"))] = 32
    batch_gpu: Annotated[
        Count,
        About(
            "Images per pass through the networks. Lower it to save memory.",
            "the preset's; on CUDA, as many of those at once as fit",
            may_change=True,
        ),
    ] = 4
    joined_passes: Annotated[
        Count, About("How many passes go through the networks as one.", may_change=True, is_found=True)
    ] = 1
    g_batch: Annotated[OrNone[Count], About("Samples in G's step, a multiple of the batch.", "the batch")] = None
    d_steps: Annotated[
        Whole, within(1, 1000), About("D's steps, each on a new batch, for each of G's.", in_name=(13, "dsteps{}"))
    ] = 1
    d_first: Annotated[bool, About("Step D before G in each iteration.")] = False
    optimizer: Annotated[Literal["adam", "rmsprop"], About("The rule for both networks.")] = "adam"
    glr: Annotated[Rate, About("G's learning rate.")] = 0.002
    dlr: Annotated[Rate, About("D's learning rate.")] = 0.002
    betas: Annotated[
        tuple[Decay, Decay], COMMAS, About("Adam's two decays. RMSprop takes the second.", metavar="B1,B2")
    ] = (0.0, 0.99)
    eps: Annotated[Rate, About("The optimiser's epsilon.")] = 1e-8
    lr_drop_kimg: Annotated[OrNone[Kimg], About("Divide both rates by 10 each time so many kimg have passed.")] = None
    lr_decay_kimg: Annotated[
        OrNone[Kimg], About("Lower both rates linearly from the start, to zero at so many kimg.")
    ] = None


class Augmentation(Section):
    """Augmentation"""

    aug: Annotated[
        Literal["ada", "noaug", "fixed", "diffaugment"],
        About("ADA's p adapts, is zero or is --p; or DiffAugment.", in_name=(4, "{}")),
    ] = "ada"
    p: Annotated[
        Share,
        About("The probability of each augmentation, with --aug=fixed.", needs=("aug", "fixed"), in_name=(5, "p{:g}")),
    ] = 0.0
    target: Annotated[
        Share, About("The mean sign of D(real) that ADA steers to.", needs=("aug", "ada"), in_name=(6, "target{:g}"))
    ] = 0.6
    augpipe: Annotated[Pipe, About("Which augmentations to use.", needs=("aug", "ada", "fixed"), in_name=(7, "{}"))] = (
        "bgc"
    )
    ada_kimg: Annotated[
        Kimg, About("The kimg in which p can go from 0 to 1.", "500; 100 from a snapshot", needs=("aug", "ada"))
    ] = 500


class Output(Section):
    """Output"""

    tick: Annotated[Kimg, About("kimg between progress reports.", "4")] = 4
    snap: Annotated[Whole, Field(ge=1), About("Ticks between snapshots.", "50")] = 50
    keep: Annotated[
        OrNone[Count], About("Keep only this many of the newest snapshots, and the best.", "all", may_change=True)
    ] = None
    state_minutes: Annotated[
        Real, within(0, 30), About("The longest time between saved training states.", may_change=True)
    ] = 20.0
    # None leaves the choice to the device.
    metrics: Annotated[MetricNames, About("Names, or none.", "fid50k_full on CUDA, else fd_resnet18", "LIST")] = None
    metric_samples: Annotated[
        OrNone[Annotated[Whole, within(MIN_SAMPLES, 10**7)]], About("Samples per metric.", "50000; fd_ on a CPU: 1024")
    ] = None
    metric_weights: Annotated[
        WeightFiles,
        About(
            f"A local file for {', '.join(WEIGHT_NAMES)}, instead of a download. May be repeated.",
            metavar="NAME=FILE",
            may_change=True,
            repeated=True,
        ),
    ] = ()
    track: Annotated[
        tuple[Literal["wandb", "mlflow"], ...],
        COMMAS,
        About("Also report to wandb, mlflow or both.", "none", "LIST", may_change=True),
    ] = ()


class Machine(Section):
    """Machine"""

    gpus: Annotated[Whole, within(1, 4096), About("Processes, one per GPU.", may_change=True)] = 1
    device: Annotated[
        str, About("cuda, cuda:N, mps or cpu.", "the first of these that exists", "NAME", may_change=True)
    ] = "auto"
    ops: Annotated[
        Literal["auto", "native", "reference"], About("Compiled kernels or plain PyTorch.", may_change=True)
    ] = "auto"
    fp32: Annotated[bool, About("Use float32 everywhere.")] = False
    nhwc: Annotated[
        OrNone[bool], About("Keep activations channels-last.", "on a CPU, and in half precision", may_change=True)
    ] = None
    graphs: Annotated[
        bool, About("Replay each phase as a CUDA graph, once that has been checked.", may_change=True)
    ] = True
    nobench: Annotated[bool, About("Do not let cuDNN time its algorithms.", may_change=True)] = False
    allow_tf32: Annotated[bool, About("Let CUDA use TF32 for float32 products.")] = False
    workers: Annotated[Whole, within(0, 256), About("Processes that decode images.", may_change=True)] = 3
