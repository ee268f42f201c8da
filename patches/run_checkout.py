"""Runs the train.py of a stylegan2-ada-pytorch or stylegan3 checkout, with BMC and NF, on today's PyTorch.

    python patches/run_checkout.py ~/stylegan3 --bmc-rho1=0.1 --bmc-rho2=0.01 --outdir=runs --data=...

No file of the checkout is changed.
"""

import importlib
import os
import sys
from collections.abc import Callable, MutableMapping, Sequence
from pathlib import Path
from typing import Any

import checkout_mends
import click

from stylegan2ada_bmc.cli.command import CONTEXT, Command
from stylegan2ada_bmc.cli.flags import given
from stylegan2ada_bmc.cli.flags import options as with_options
from stylegan2ada_bmc.cli.setting_flags import FLAGGED, overriding_flag
from stylegan2ada_bmc.cli.values import UserPath
from stylegan2ada_bmc.config.controllers import Controllers
from stylegan2ada_bmc.config.names import controller_names
from stylegan2ada_bmc.config.resolve import resolve
from stylegan2ada_bmc.config.settings import Settings
from stylegan2ada_bmc.config.shape import DatasetInfo
from stylegan2ada_bmc.engine import control
from stylegan2ada_bmc.errors import InputError
from stylegan2ada_bmc.runtime.devices import choose_device


def add_controllers(options: MutableMapping[str, Any], flags: dict[str, Any]) -> str:
    """Put the controlled loss into the checkout's training options. Returns what to add to the run's name."""
    data = importlib.import_module("dnnlib").util.construct_class_by_name(**options["training_set_kwargs"])
    info = DatasetInfo(len(data), data.resolution, data.resolution, data.num_channels, data.label_dim)
    run = {
        "data": "theirs",
        "batch": options["batch_size"],
        "gpus": options["num_gpus"],
        "seed": options["random_seed"],
    }
    settings = control.with_buffer_size(resolve(Settings(**run | flags), info.resolution), info, choose_device())
    names = controller_names(settings)
    if names:
        loss = options["loss_kwargs"]
        loss["controllers"] = {
            "flags": run | flags | given({"nf_buffer": settings.nf_buffer}),
            "dataset": vars(info),
            "base_class": loss["class_name"],
        }
        loss["class_name"] = "controlled_loss.create"
    return "".join(f"-{name}" for name in names)


def _hook_into(train: Any, flags: dict[str, Any]) -> None:
    original: Callable[..., Any]
    if original := getattr(train, "launch_training", None):  # type: ignore[assignment]
        train.launch_training = lambda c, desc, **rest: original(c=c, desc=desc + add_controllers(c, flags), **rest)
    elif original := getattr(train, "setup_training_loop_kwargs", None):  # type: ignore[assignment]

        def with_controllers(*args: Any, **kwargs: Any) -> tuple[str, Any]:
            name, options = original(*args, **kwargs)
            return name + add_controllers(options, flags), options

        train.setup_training_loop_kwargs = with_controllers
    else:
        raise InputError(f"{train.__file__} is neither stylegan2-ada-pytorch's train.py nor stylegan3's.")


def with_home_expanded(their_flags: Sequence[str]) -> list[str]:
    """The checkout would make a folder named ~ of --outdir=~/runs."""
    expanded = []
    for word in their_flags:
        name, sign, value = word.partition("=")
        if sign and name in ("--outdir", "--data", "--resume"):
            word = f"{name}={os.path.expanduser(value)}"  # noqa: PTH111 (it may be a URL)
        expanded.append(word)
    return expanded


class _PassesOnFlags(Command):
    def make_context(self, *args: Any, **kwargs: Any) -> click.Context:
        self.context_settings = CONTEXT | {"ignore_unknown_options": True}
        return super().make_context(*args, **kwargs)


@click.command(cls=_PassesOnFlags)
@click.argument("checkout", type=UserPath(exists=True, file_okay=False, path_type=Path))
@with_options(*(overriding_flag(name) for name in FLAGGED if name in Controllers.model_fields))
@click.argument("their_flags", nargs=-1, type=click.UNPROCESSED)
def main(checkout: Path, their_flags: tuple[str, ...], **flags: Any) -> None:
    """Run CHECKOUT's train.py with THEIR_FLAGS, and with these controllers."""
    if not (checkout / "train.py").is_file() or not (checkout / "training" / "loss.py").is_file():
        raise InputError(f"{checkout} is not one of NVIDIA's checkouts: it has no train.py with a training/loss.py.")
    sys.dont_write_bytecode = True
    sys.path.insert(0, str(checkout.resolve()))
    checkout_mends.apply()
    train = importlib.import_module("train")
    _hook_into(train, given(flags))
    train.main(with_home_expanded(their_flags), prog_name="train.py")


if __name__ == "__main__":
    main()
elif __name__ == "__mp_main__":  # one of the checkout's own processes, which inherits the path to it
    checkout_mends.apply()
