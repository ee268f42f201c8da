"""The model families and the presets. A new family is its file in models/, and its entries here."""

from typing import Any, NamedTuple

Values = dict[str, Any]  # settings, by name


class Family(NamedTuple):
    module: str  # in models/, with a `configure` function and the `KINDS` of its networks
    settings: tuple[str, ...] = ()  # those that it reads, and that some other family does not


_STYLED_G = ("cbase", "z_dim", "w_dim", "w_avg_beta", "mapping_layers", "style_mixing")
_BACKBONE = ("backbone", "backbone_size")
FAMILIES = {
    "stylegan2": Family("stylegan2", (*_STYLED_G, "d_architecture", "mbstd", "freezed")),
    "projected": Family("projected", (*_STYLED_G, *_BACKBONE)),
    "projected-fastgan": Family("fastgan", _BACKBONE),
    "projected-fastgan-lite": Family("fastgan", _BACKBONE),
    "dcgan": Family("dcgan"),
    "resnet": Family("resnet"),
    "sngan": Family("sngan"),
}
# The settings that a run takes from the network that it starts from, unless they are given.
ARCHITECTURE = ("family", "cbase", "cmax", "z_dim", "w_dim", "mapping_layers", "d_architecture", *_BACKBONE)

_PAPER: Values = dict(batch=64, batch_gpu=8, mbstd=8, glr=0.0025, dlr=0.0025, ema_kimg=20)
_PLAIN: Values = dict(
    batch=64,
    batch_gpu=64,
    cmax=2048,
    glr=2e-4,
    dlr=2e-4,
    gamma=0.0,
    bmc_form="tethered",  # with no penalty on D, a pull that has to build up saved fewer runs
    pl_weight=0.0,
    style_mixing=0.0,
    g_reg_interval=1,
    d_reg_interval=1,
    d_first=True,
    aug="noaug",
    ema_kimg=0.0,
)
# D keeps the correction for lazy penalties although it has none, as in the authors' code.
_PROJECTED = dict(
    _PLAIN,
    family="projected-fastgan",
    backbone="tf_efficientnet_lite0",
    loss="hinge",
    aug="diffaugment",
    batch_gpu=8,
    mirror=True,
    d_first=False,
    d_reg_interval=16,
    ema_kimg=20.0,
    ema_rampup=0.05,
)

# Each lists where it departs from the defaults of Settings.
PRESETS: dict[str, Values] = {
    "auto": dict(mapping_layers=2, ema_rampup=0.05),  # completed by `automatic`
    "stylegan2": {},
    "paper256": dict(_PAPER, cbase=16384, gamma=1),
    "paper512": dict(_PAPER, gamma=0.5),
    "paper1024": dict(gamma=2),
    "cifar": dict(
        _PAPER,
        data="cifar10",
        kimg=100_000,
        batch_gpu=32,
        mbstd=32,
        gamma=0.01,
        ema_kimg=500,
        ema_rampup=0.05,
        mapping_layers=2,
        d_architecture="orig",
        style_mixing=0,
        pl_weight=0,
    ),
    "demo": dict(
        data="smileys",
        kimg=32,
        tick=2,
        snap=4,
        metrics=(),
        cbase=512,
        cmax=32,
        z_dim=32,
        w_dim=32,
        mapping_layers=2,
        batch=16,
        batch_gpu=16,
        d_architecture="orig",
        glr=0.01,
        dlr=0.01,
        gamma=1,
        style_mixing=0,
        pl_weight=0,
        ema_kimg=1,
        ema_rampup=0.1,
        bmc_rho1=0.1,
        bmc_rho2=0.01,
        bmc_form="drift",  # at these learning rates the paper form can diverge
    ),
    "projected": dict(
        _PROJECTED,
        family="projected",
        glr=0.002,
        dlr=0.002,
        cmax=512,
        z_dim=64,
        w_dim=128,
        mapping_layers=2,
        w_avg_beta=0.998,
    ),
    "projected-fastgan": _PROJECTED,
    "projected-fastgan-lite": dict(_PROJECTED, family="projected-fastgan-lite"),
    "dcgan": dict(_PLAIN, family="dcgan", batch=128, batch_gpu=128, betas=(0.5, 0.999), kimg=2500),
    # Its average keeps 0.999 per step of 64 images. The ramp is ours: without it early samples show nothing.
    "resnet": dict(
        _PLAIN,
        family="resnet",
        optimizer="rmsprop",
        glr=1e-4,
        dlr=1e-4,
        ema_kimg=44.34,
        ema_rampup=0.05,
        mirror=True,
        dequantise=True,
    ),
    "sngan": dict(
        _PLAIN, family="sngan", loss="hinge", betas=(0.5, 0.999), eps=1e-6, d_steps=5, mirror=True, kimg=32_000
    ),
}


def usual_gamma(resolution: int, batch: int) -> float:
    return 0.0002 * resolution**2 / batch


def automatic(resolution: int, gpus: int) -> Values:
    """Return what the `auto` preset chooses by the size of the pictures and the number of processes."""
    per_process = max(1, min(64 // gpus, 32, 4096 // resolution))
    batch = gpus * per_process
    rate = 0.002 if resolution >= 1024 else 0.0025
    return dict(
        batch=batch,
        batch_gpu=per_process,
        mbstd=min(per_process, 4),
        cbase=32768 if resolution >= 512 else 16384,
        glr=rate,
        dlr=rate,
        gamma=usual_gamma(resolution, batch),
        ema_kimg=10 * batch / 32,
    )
