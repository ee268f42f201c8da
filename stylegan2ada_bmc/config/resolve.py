"""Completes the given settings from their preset or their parent run, and checks that they go together."""

from ..errors import InputError
from .controllers import BMC_LIMITS
from .divisors import largest_divisor
from .presets import FAMILIES, PRESETS, Values, automatic
from .settings import DEFAULTS, Settings


def resolve(asked: Settings, resolution: int | None = None, parent: Settings | None = None) -> Settings:
    """Return a run's settings. Until the resolution is known, `auto`'s sizes are provisional."""
    settings = complete(asked, resolution, parent)
    if not settings.data:
        raise InputError(f"--cfg={settings.cfg} needs --data: a folder of images, a zip, or a name such as cifar10.")
    as_given = settings.derive(**asked.given)  # the options of a controller that is off have been reset
    for name in asked.given:
        if misuse := as_given.misuse(name):
            raise InputError(misuse)
    if settings.bmc_limit and "bmc_limit" in asked.given and asked.bmc_limit is None:
        raise InputError("For BMC with no limit, give --bmc-form=paper in place of --bmc-limit=none.")
    if asked.given.get("aug") == "fixed" and "p" not in asked.given:
        raise InputError("--aug=fixed needs --p.")
    if "backbone" in FAMILIES[settings.family].settings and not (settings.backbone or settings.own_discriminator):
        raise InputError(f"--family={settings.family} needs --backbone.")
    check_length(settings)
    if resolution is not None and settings.g_batch and settings.g_batch % settings.batch:
        raise InputError(f"--g-batch={settings.g_batch} is not a multiple of the batch of {settings.batch}.")
    check_passes(settings, asked.given.get("batch_gpu") if resolution is not None else None)
    return settings


def complete(asked: Settings, resolution: int | None, parent: Settings | None) -> Settings:
    """Return what `resolve` does, without its checks."""
    given = asked.given
    base = _inherited(parent, given, resolution) if parent else _preset_for_start(asked, resolution)
    if "loss" in given:
        base["own_loss"] = None
    if given.get("own_generator"):
        base["pl_weight"] = 0.0
    if given.get("resume", "noresume") != "noresume":
        base |= {"ada_kimg": 100, "ema_rampup": None}
    settings = asked.derive(**base | given)
    if given.get("own_controllers"):
        settings = settings.derive(own_controllers=with_options(base["own_controllers"], given["own_controllers"]))
    if settings.misuse("style_mixing"):
        settings = settings.derive(style_mixing=0.0)
    if settings.misuse("backbone"):
        settings = settings.derive(backbone=None)
    if not settings.uses_bmc:
        settings = settings.derive(bmc_form=bmc_form_of(settings.cfg), bmc_limit=None)
    elif settings.misuse("bmc_limit"):
        settings = settings.derive(bmc_limit=None)
    elif settings.bmc_limit is None:
        settings = settings.derive(bmc_limit=BMC_LIMITS[settings.bmc_form])
    if settings.nf_lambda == 0:
        settings = settings.derive(nf_buffer=None)
    # As upstream's does, --batch makes each process take its share in one pass.
    return with_passes(settings, given.get("batch_gpu") or given.get("batch") or base["batch_gpu"])


def bmc_form_of(cfg: str) -> str:
    return (DEFAULTS | PRESETS[cfg])["bmc_form"]


def with_options(controllers: dict[str, Values], changes: dict[str, Values]) -> dict[str, Values]:
    """Return the plug-in controllers of both, in the order of their names. An option that is not changed stays."""
    return {name: controllers.get(name, {}) | changes.get(name, {}) for name in sorted(controllers | changes)}


def with_passes(settings: Settings, size: int) -> Settings:
    """Cut each process's share of the batch into the largest equal passes of at most `size`."""
    return settings.derive(batch_gpu=largest_divisor(max(1, settings.batch_per_process), size))


def check_passes(settings: Settings, exact_size: int | None) -> None:
    if settings.batch % settings.gpus:
        raise InputError(f"--gpus={settings.gpus} does not divide the batch of {settings.batch}.")
    share = settings.batch_per_process
    if exact_size and exact_size < share and share % exact_size:
        raise InputError(f"--batch-gpu={exact_size} does not divide each process's {share} images.")


def check_length(settings: Settings) -> None:
    if settings.lr_decay_kimg and settings.kimg > settings.lr_decay_kimg:
        raise InputError(
            f"--kimg={settings.kimg:g} goes past --lr-decay-kimg={settings.lr_decay_kimg:g}, "
            "where the learning rates have fallen to zero."
        )


def _preset(cfg: str, given: Values, resolution: int | None) -> Values:
    preset: Values = DEFAULTS | PRESETS[cfg] | {"cfg": cfg}
    if cfg == "auto":
        preset |= automatic(resolution or 4, given.get("gpus", 1))
    if preset["backbone"]:
        preset["ema_kimg"] = 10 * (preset | given)["batch"] / 32
    return preset


def _preset_for_start(asked: Settings, resolution: int | None) -> Values:
    """Return the preset under the start network's architecture. Without --cfg it is that family's preset."""
    given, cfg = asked.given, asked.cfg
    architecture = Settings(**asked.start_layout.get("settings", {})).given
    family = architecture.pop("family", None)
    if family and "cfg" not in given:
        cfg = next(name for name, preset in PRESETS.items() if (DEFAULTS | preset)["family"] == family)
    return _preset(cfg, given, resolution) | architecture


def _inherited(parent: Settings, given: Values, resolution: int | None) -> Values:
    """Return a fork's defaults: its parent's settings. Another --cfg changes those in which the two presets differ."""
    values = dict(vars(parent))
    if given.get("cfg", parent.cfg) != parent.cfg:
        old, new = _preset(parent.cfg, given, resolution), _preset(given["cfg"], given, resolution)
        values |= {name: new[name] for name in new.keys() - {"data"} if new[name] != old[name]}
    if given.get("bmc_form", values["bmc_form"]) != parent.bmc_form:
        values["bmc_limit"] = None  # each form has its own
    if "data" in given:
        values["window"] = None  # it was chosen for the parent's pictures
    if given.get("aug", values["aug"]) != "fixed":
        values["p"] = 0.0
    return values
