"""The error of each phase's float16 gradient against float32, beside that of NVIDIA's code."""

import contextlib
import dataclasses
import importlib
import sys
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, cast
from unittest import mock

import click
import numpy as np
import torch
from torch import Tensor, nn

from stylegan2ada_bmc import loss
from stylegan2ada_bmc.cli.command import Command
from stylegan2ada_bmc.cli.flags import flag, given
from stylegan2ada_bmc.cli.values import UserPath
from stylegan2ada_bmc.config.settings import Settings
from stylegan2ada_bmc.data.dataset import Dataset
from stylegan2ada_bmc.engine.engine import Engine
from stylegan2ada_bmc.engine.phases import Pass, Phase
from stylegan2ada_bmc.errors import InputError
from stylegan2ada_bmc.models import family
from stylegan2ada_bmc.ops import conv, pixels
from stylegan2ada_bmc.run import networks
from stylegan2ada_bmc.run.assembly import new_engine
from stylegan2ada_bmc.run.machine import set_up
from stylegan2ada_bmc.run.origin import plan_run
from stylegan2ada_bmc.run.plan import Plan
from stylegan2ada_bmc.runtime.processes import Processes
from stylegan2ada_bmc.snapshots.upstream_arguments import CLASS_MODULES, arguments_for

from . import peer
from .checkouts import name_of, peer_flag
from .tf32 import RoundingToTf32

RESOLUTIONS = {"cifar": 32, "auto": 128, "paper256": 256, "paper512": 512, "paper1024": 1024, "stylegan2": 1024}
# Rounding alone moves activations across the kinks, which costs a few percent. Underflow costs tens.
LARGEST_ERROR = 0.1

Gradient = dict[str, Tensor]  # by parameter, on the CPU


class Inputs(NamedTuple):
    """All that a pass would draw at random, so that every contender differentiates the same function."""

    reals: Tensor
    labels: Tensor
    z: Tensor
    y: Tensor  # path length's projection
    mean_length: Tensor


def error(found: Gradient, expected: Gradient) -> float:
    """The length of the difference over that of the expected gradient."""
    squares = [
        ((found[name] - part).double().square().sum(), part.double().square().sum()) for name, part in expected.items()
    ]
    difference, length = torch.tensor(squares).sum(0).sqrt()
    return float(difference / length)


def _gradient_of(network: nn.Module) -> Gradient:
    return {
        name: torch.zeros(weight.shape) if weight.grad is None else weight.grad.to("cpu", copy=True)
        for name, weight in network.named_parameters()
    }


@contextlib.contextmanager
def summing_in_float32() -> Iterator[None]:
    """A GPU's float16 convolution sums in float32 and rounds once. Make a CPU's do the same."""
    exact = conv._Form.partial

    def widened(form: Any, by: int, x: Tensor, w: Tensor, y: Tensor) -> Tensor:
        if x.dtype == torch.float64:
            return exact(form, by, x, w, y)
        return exact(form, by, x.float(), w.float(), y if by == conv._Y else y.float()).to(x.dtype)

    with mock.patch.object(conv._Form, "partial", widened):
        yield


def engine_in(half: torch.dtype, plan: Plan) -> Engine:
    """With the same clamp in either type, and with constant noise."""
    with (
        mock.patch.object(networks, "half_precision", lambda device: half),
        mock.patch.object(family, "half_precision", lambda device: half),
    ):
        engine = new_engine(plan, Processes(plan.device))
    engine.G.synthesis.forward = partial(engine.G.synthesis.forward, noise_mode="const")
    return engine


def draw_inputs(engine: Engine, count: int) -> Inputs:
    G, device, rng = engine.G, engine.processes.device, torch.Generator().manual_seed(engine.settings.seed)
    dataset = cast(Dataset, engine.dataset)
    items = torch.randint(len(dataset), (count,), generator=rng).numpy()
    reals, labels = (torch.from_numpy(array).to(device) for array in dataset.load(items)[:2])

    def normal(*shape: int) -> Tensor:
        return torch.randn(shape, generator=rng).to(device)

    lengths = [torch.zeros(1, device=device)]
    if engine.settings.resumes:  # a trained network's running mean has settled
        rows = (G.mapping(normal(1, G.z_dim), labels[:1]).requires_grad_() for _ in range(8))
        lengths = [loss.path_length(G.synthesis(ws), ws, normal(*reals[:1].shape)).detach() for ws in rows]
    y = normal(count // 2, *reals.shape[1:])
    return Inputs(pixels.to_float(reals), labels, normal(count, G.z_dim), y, torch.cat(lengths).mean())


def our_gradient(engine: Engine, phase: Phase, inputs: Inputs) -> Gradient:
    """As in training, an overflow lowers the scale until it is gone."""
    optimizer, scale = engine.optimizers[phase.network], engine.scales.get(phase.name)
    size = engine.settings.batch_gpu
    while True:
        draws = iter(inputs.z.split(size))
        if phase.name == "Greg":
            pairs = zip(inputs.z.split(size // 2), inputs.y.split(size // 2), strict=False)
            draws = (draw for pair in pairs for draw in pair)
        engine.objectives.path_length_penalty.a.copy_(inputs.mean_length)
        with mock.patch.object(engine.objectives, "normal", lambda *_, draws=draws: next(draws)):
            engine.work[phase.name](list(map(Pass, inputs.reals.split(size), inputs.labels.split(size))))
        optimizer.network.requires_grad_(False)
        if scale is None or not scale.excuse(1 - optimizer.gradient.isfinite().all().float()):
            return _gradient_of(optimizer.network)


class Theirs:
    """A checkout's own networks and loss, with an engine's weights."""

    def __init__(self, tool: str, engine: Engine, per_pass: int) -> None:
        """A sample weighs what it would in a pass of `per_pass`."""
        settings, device, module = (
            engine.settings,
            engine.processes.device,
            importlib.import_module(CLASS_MODULES[tool]),
        )
        self.per_pass, self.networks = per_pass, {}
        for role, kind in (("G", module.Generator), ("D", module.Discriminator)):
            ours = getattr(engine, role)
            self.networks[role] = kind(**arguments_for(ours.config, tool)).requires_grad_(False).to(device)
            self.networks[role].load_state_dict(ours.state_dict())
        G = self.networks["G"]
        G.synthesis.forward = partial(G.synthesis.forward, noise_mode="const")
        self.extra: dict[str, int]
        parts, self.extra = {"G_mapping": G.mapping, "G_synthesis": G.synthesis}, {"sync": True}
        if tool == "stylegan3":
            for block in G.synthesis.children():
                block.fused_modconv_default = "inference_only"
            parts, self.extra = {"G": G}, {"cur_nimg": 0}
        weights = {"r1_gamma": settings.gamma, "pl_weight": settings.pl_weight, "style_mixing_prob": 0}
        self.loss = importlib.import_module("training.loss").StyleGAN2Loss(
            device, D=self.networks["D"], **parts, **weights
        )

    def gradient(self, phase: Phase, inputs: Inputs) -> Gradient:
        network, share = self.networks[phase.network], len(inputs.reals) / self.per_pass
        network.requires_grad_(True).zero_grad()
        self.loss.pl_mean.copy_(inputs.mean_length)
        samples = {"real_img": inputs.reals, "real_c": inputs.labels, "gen_z": inputs.z, "gen_c": inputs.labels}
        with mock.patch.object(torch, "randn_like", lambda _: inputs.y):
            self.loss.accumulate_gradients(phase=phase.name, gain=phase.interval * share, **samples, **self.extra)
        network.requires_grad_(False)
        return {name: part / share for name, part in _gradient_of(network).items()}


def measure(
    flags: dict[str, Any], images: int | None, tool: str | None, tf32: bool = False
) -> Iterator[tuple[str, dict[str, float]]]:
    """Yield each phase's name and its errors, by column. `images` is the size of the pass, by default the preset's."""
    fixed = {"metrics": (), "aug": "noaug", "style_mixing": 0, "graphs": False, "nobench": True, "allow_tf32": False}
    plan = plan_run(Settings(**flags | fixed))
    per_pass = plan.settings.batch_gpu
    count = images or per_pass
    plan = dataclasses.replace(plan, settings=plan.settings.derive(batch=count, batch_gpu=count))
    set_up(plan.device, plan.settings)
    exact, half = engine_in(torch.float32, plan), engine_in(torch.float16, plan)
    inputs, theirs = draw_inputs(exact, count), Theirs(tool, exact, per_pass) if tool else None
    # With float64 in float16's place, TF32 reaches only the layers that it reaches in training.
    wide = engine_in(torch.float64, plan) if tf32 else None
    for phase in exact.phases:
        if not phase.objective:
            continue
        expected = our_gradient(exact, phase, inputs)
        with summing_in_float32() if plan.device.type == "cpu" else contextlib.nullcontext():
            found = {"Ours": our_gradient(half, phase, inputs)}
            if tool and theirs:
                found[tool] = theirs.gradient(phase, inputs)
            if wide:
                with RoundingToTf32():
                    found["TF32 alone"] = our_gradient(wide, phase, inputs)
                    found["Ours with TF32"] = our_gradient(half, phase, inputs)
        yield phase.name, {column: error(gradient, expected) for column, gradient in found.items()}


def _percent(errors: Sequence[float]) -> str:
    """The mean, and its standard error if there is more than one."""
    if len(errors) == 1:
        return f"{errors[0]:.1%}"
    return f"{100 * np.mean(errors):.1f} ± {np.std(errors, ddof=1) / len(errors) ** 0.5:.1%}"


def _enter(checkout: Path, device: str) -> str:
    peer.enter(checkout)
    if device == "cpu":
        if name_of(checkout) == "stylegan3":
            raise InputError("stylegan3 has no float16 on a CPU: give --peer a checkout of stylegan2-ada-pytorch.")
        # Their plain ops round after every step. Their plugins round once, as our kernels do.
        importlib.import_module("patches.checkout_mends").apply()
    return name_of(checkout)


@click.command("precision", cls=Command, help=__doc__)
@flag("--cfg presets", click.Choice(list(RESOLUTIONS)), "May be repeated.", multiple=True, default=["cifar"])
@peer_flag
@flag("--device", str, "cuda, or cpu, on which float16 is emulated.", default="cuda")
@flag("--images", click.IntRange(2, 256), "Images in the pass.  [default: a pass of the preset's]")
@flag("--seeds", click.IntRange(1, 100), "The errors are means over so many draws of weights and inputs.", default=1)
@flag("--data", UserPath(), "The real pictures.", default="smileys", metavar="PATH")
@flag("--resume", UserPath(), "A snapshot with trained weights.", metavar="PATH")
@flag("--resolution", int, "By default the preset's own.")
@flag("--cbase", int, "As train.py's.")
@flag("--cmax", int, "As train.py's.")
@flag("--tf32", bool, "Also simulate TF32 in the float32 layers, alone and beside float16.", default=False)
def command(
    presets: tuple[str, ...], checkouts: tuple[Path, ...], images: int | None, seeds: int, tf32: bool, **flags: Any
) -> None:
    tool = _enter(checkouts[0], flags["device"]) if checkouts else None
    columns = ["Ours"]
    if tool:
        columns.append(tool)
    if tf32:
        columns += ["TF32 alone", "Ours with TF32"]
    click.echo(f"| `--cfg` | Phase | {' | '.join(columns)} |")
    are_small = []
    for cfg in presets:
        own = {"cfg": cfg, "resolution": RESOLUTIONS[cfg]} | given(flags)
        runs = [list(measure(own | {"seed": seed}, images, tool, tf32)) for seed in range(seeds)]
        for results in zip(*runs, strict=True):
            phases, errors = zip(*results, strict=True)
            cells = [_percent([of_seed[column] for of_seed in errors]) for column in columns]
            click.echo(f"| {cfg} | {phases[0]} | {' | '.join(cells)} |")
            are_small.append(np.mean([of_seed["Ours"] for of_seed in errors]) <= LARGEST_ERROR)
    if not all(are_small):
        sys.exit(f"An error of ours is above {LARGEST_ERROR:.0%}.")
