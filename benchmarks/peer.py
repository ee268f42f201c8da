"""An unmodified NVIDIA checkout as a contender: its own training loop, networks, loss, augmentation and ops."""

import importlib
import sys
import tempfile
import types
import warnings
from pathlib import Path
from typing import Any

import torch

from stylegan2ada_bmc.config.settings import Settings
from stylegan2ada_bmc.errors import InputError
from stylegan2ada_bmc.run import description
from stylegan2ada_bmc.run.origin import plan_run
from stylegan2ada_bmc.run.plan import Plan
from stylegan2ada_bmc.snapshots.upstream_arguments import CLASS_MODULES, arguments_for

from . import plugins, second_derivatives
from .checkouts import name_of
from .race import Clock

_SHARED_OPTIONS = "batch_size batch_gpu ema_kimg ema_rampup augment_p ada_target"


def enter(checkout: Path) -> None:
    """From here on, upstream's import names are the checkout's. None of our ops stands in for one of theirs.

    On a GPU it has its plugins and its own second derivatives. An op whose plugin does not load raises FellBack.
    """
    name = name_of(checkout)
    sys.dont_write_bytecode = True
    sys.path.insert(0, str(checkout))
    warnings.simplefilter("ignore")
    importlib.import_module("patches.checkout_mends").restore_old_interfaces()
    plugins.insist_on_plugins(name)
    second_derivatives.restore(name)


class _Idle:
    """Answers every call of a CUDA event, or of torch.cuda, with nothing."""

    def __getattr__(self, name: str) -> Any:
        return lambda *_, **__: _Idle() if name == "Event" else 0


class _TorchWithoutCuda(types.ModuleType):
    cuda = _Idle()

    def device(self, *_: object) -> torch.device:
        return torch.device("cpu")

    def __getattr__(self, name: str) -> Any:
        return getattr(torch, name)


def _loop_arguments(plan: Plan, tool: str) -> dict[str, Any]:
    from dnnlib import EasyDict

    ours, module = description.options(plan), CLASS_MODULES[tool]
    G, D = (arguments_for(config, tool) for config in plan.configs)
    for name in ("c_dim", "img_resolution", "img_channels"):  # the loop takes these from the data
        del G[name], D[name]
    loss = ours["loss_kwargs"]
    if tool == "stylegan3":  # the fast paths that its train.py switches on
        G, loss = G | {"fused_modconv_default": "inference_only"}, loss | {"pl_no_weight_grad": True}
        ours["batch_gpu"] = plan.settings.batch  # and its single pass
    built = {
        "training_set_kwargs": ("training.dataset.ImageFolderDataset", ours["training_set_kwargs"]),
        "G_kwargs": (f"{module}.Generator", G),
        "D_kwargs": (f"{module}.Discriminator", D),
        "G_opt_kwargs": ("torch.optim.Adam", ours["G_opt_kwargs"]),
        "D_opt_kwargs": ("torch.optim.Adam", ours["D_opt_kwargs"]),
        "loss_kwargs": ("training.loss.StyleGAN2Loss", loss),
        "augment_kwargs": ("training.augment.AugmentPipe", ours.get("augment_kwargs")),
    }
    arguments = {key: EasyDict(class_name=name, **values) for key, (name, values) in built.items() if values}
    workers = ours["data_loader_kwargs"] | {"num_workers": 3, "multiprocessing_context": "fork"}
    shared = {name: ours[name] for name in _SHARED_OPTIONS.split() if name in ours}
    return arguments | shared | {"data_loader_kwargs": workers, "G_reg_interval": plan.settings.g_reg_interval}


def train(checkout: Path, flags: dict[str, Any], warm_laps: int, per_lap: int, clock: Clock) -> None:
    """A lap is one of the loop's ticks, without the reports that follow it."""
    if clock.device not in (torch.device("cpu"), torch.device("cuda", 0)):
        raise InputError(f"its loop trains on the first CUDA device, not on {clock.device}")
    plan = plan_run(Settings(**flags | {"ops": "reference"}))
    enter(checkout)
    loop: Any = importlib.import_module("training.training_loop")
    if clock.device.type == "cpu":
        loop.torch = _TorchWithoutCuda("torch")
        torch.Tensor.pin_memory = lambda self: self  # type: ignore[method-assign,assignment,misc]
    # Neither is part of an iteration, and on a CPU the first sample grid alone takes minutes.
    loop.misc.print_module_summary = lambda module, inputs: None
    loop.setup_snapshot_image_grid = lambda training_set: (None, None, training_set.get_label(0)[None])
    loop.save_image_grid = lambda *_, **__: None
    untimed_ticks, ticks_begun = 1 + warm_laps, 0  # the first tick is one iteration long

    def before_tick(*_: object) -> None:
        nonlocal ticks_begun
        ticks_begun += 1
        if ticks_begun > untimed_ticks:
            clock.start()

    def after_tick() -> bool:
        if ticks_begun > untimed_ticks:
            clock.stop()
        return False

    with tempfile.TemporaryDirectory() as run_dir:
        loop.training_loop(
            run_dir=run_dir,
            kimg_per_tick=(per_lap - 0.5) * plan.settings.batch / 1000,
            image_snapshot_ticks=None,
            network_snapshot_ticks=None,
            progress_fn=before_tick,
            abort_fn=after_tick,
            **_loop_arguments(plan, name_of(checkout)),
        )


if __name__ == "__main__":  # CHECKOUT PLUGIN: builds it ahead of the benchmarks
    enter(Path(sys.argv[1]))
    print(f"Loaded {plugins.load(sys.argv[2]).__file__}")
