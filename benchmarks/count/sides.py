"""One pass of each phase of our trainer and of NVIDIA's, on meta tensors, as they would run on a GPU."""

import contextlib
import importlib
import sys
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest import mock

import torch
from torch import Tensor, nn

from stylegan2ada_bmc.augment import PIPELINES, AugmentPipe
from stylegan2ada_bmc.config.settings import Settings
from stylegan2ada_bmc.config.shape import DatasetInfo
from stylegan2ada_bmc.engine.phases import Objectives, Pass
from stylegan2ada_bmc.loss import PathLengthPenalty
from stylegan2ada_bmc.models import Arithmetic, build_network, configure_family
from stylegan2ada_bmc.ops import backend, reusing_weights
from stylegan2ada_bmc.run.memory import passes_to_join
from stylegan2ada_bmc.runtime.devices import without_tf32
from stylegan2ada_bmc.snapshots.upstream_arguments import arguments_for

from .. import second_derivatives
from .tally import Count, PhaseCount, Tally

META = torch.device("meta")
_P = 0.5
_MARGIN_DRAWS = 20


class _OurKernels:
    """Stands in for the compiled library. A launch moves the tensors whose addresses were taken for it."""

    def __init__(self, tally: Tally) -> None:
        self.tally = tally
        self.addressed: dict[int, Tensor] = {}

    def address_of(self, tensor: Tensor) -> int:
        self.addressed[id(tensor)] = tensor
        return 0

    def has(self, name: str) -> bool:
        return True

    def run(self, name: str, op: object, device: torch.device) -> None:
        self.tally.kernel(name, self.addressed.values())
        self.addressed.clear()


@contextlib.contextmanager
def our_kernels(tally: Tally) -> Iterator[None]:
    kernels = _OurKernels(tally)
    with (
        mock.patch.object(backend, "_library_for", lambda device: kernels),
        mock.patch.object(Tensor, "data_ptr", lambda tensor: kernels.address_of(tensor)),
    ):
        yield


def _count_pass(tally: Tally, network: nn.Module, run: Callable[[], None], passes: int, interval: int) -> PhaseCount:
    for parameter in network.requires_grad_(True).parameters():
        parameter.grad = torch.empty_like(parameter)
    tally.launches, tally.host_waits = [], 0
    with tally:
        run()
    gradient_bytes = sum(parameter.nbytes for parameter in network.requires_grad_(False).parameters())
    return PhaseCount(tally.launches, tally.host_waits, passes, interval, gradient_bytes)


def as_on_a_card(settings: Settings, info: DatasetInfo, card_bytes: int) -> Settings:
    """Return the settings with the passes that a run would join there."""
    configs, device = configure_family(settings, info), torch.device("cuda")
    plan: Any = SimpleNamespace(settings=settings, info=info, configs=configs, device=device, backbone=None)
    return settings.derive(joined_passes=passes_to_join(plan, card_bytes))


def ours(settings: Settings, info: DatasetInfo) -> Count:
    size = settings.images_at_once
    arithmetic = Arithmetic(torch.float16, settings.nhwc)
    with META:
        G, D = (build_network(config, arithmetic).requires_grad_(False) for config in configure_family(settings, info))
        parts = AugmentPipe(PIPELINES[settings.augpipe], _P), PathLengthPenalty()
        batch = Pass(torch.empty(size, *info.image_shape), torch.empty(size, 0), inner_scale=torch.ones(()))
    batch = batch._replace(joined=settings.joined_passes)
    streams: Any = SimpleNamespace(latents=None, augmentation=None, replay=None)
    count, tally = Count(size), Tally(info.size.width, size)
    passes = settings.batch_per_process // size
    with our_kernels(tally), without_tf32():
        torch.backends.cudnn.allow_tf32 = settings.allow_tf32
        for phase in Objectives(settings, G, D, *parts, [], streams, half=torch.float16).phases():
            network = G if phase.network == "G" else D

            def run(objective: Any = phase.objective, network: nn.Module = network) -> None:
                with reusing_weights(D):  # what later passes reuse too is counted in each of them
                    objective(batch)[0].backward(inputs=list(network.parameters()))

            if phase.objective:
                count.phases[phase.name] = _count_pass(tally, network, run, passes, phase.interval)
    return count


def theirs(checkout: Path, settings: Settings, info: DatasetInfo) -> Count:
    """Count stylegan2-ada-pytorch. Its import names stay, so this needs a process of its own."""
    sys.dont_write_bytecode = True
    sys.path.insert(0, str(checkout))
    warnings.simplefilter("ignore")
    torch.backends.cudnn.allow_tf32 = False  # as its training loop does
    networks, augment, loss = (importlib.import_module(f"training.{name}") for name in ("networks", "augment", "loss"))
    size, s = settings.batch_gpu, settings
    pipe = augment.AugmentPipe(**dict.fromkeys(PIPELINES[s.augpipe], 1))
    pipe.p.fill_(_P)
    tally = Tally(info.size.width, size, _usual_margin(pipe, torch.empty(size, *info.image_shape)))
    _use_their_fast_ops(tally)
    of_G, of_D = (arguments_for(config, "stylegan2-ada-pytorch") for config in configure_family(settings, info))
    G, D = (net.requires_grad_(False).to(META) for net in (networks.Generator(**of_G), networks.Discriminator(**of_D)))
    game = loss.StyleGAN2Loss(
        META, G.mapping, G.synthesis, D, pipe.to(META), s.style_mixing, s.gamma, pl_weight=s.pl_weight
    )
    reals, labels, z = (torch.empty(size, *shape, device=META) for shape in (info.image_shape, (0,), (s.z_dim,)))
    intervals = {"Gmain": 1, "Greg": s.g_reg_interval if s.pl_weight else 0, "Dmain": 1, "Dreg": s.d_reg_interval}
    count = Count(size)
    for name, interval in intervals.items():

        def run(name: str = name) -> None:
            game.accumulate_gradients(name, reals, labels, z, labels, sync=True, gain=1)

        if interval:
            network = G if name.startswith("G") else D
            count.phases[name] = _count_pass(tally, network, run, s.batch_per_process // size, interval)
    return count


def _usual_margin(pipe: nn.Module, images: Tensor) -> int:
    """Return the mean of the margins by which the pipeline pads. It is stopped as soon as it has chosen them."""
    torch.manual_seed(0)
    with mock.patch("torch.nn.functional.pad", side_effect=InterruptedError) as pad:
        for _ in range(_MARGIN_DRAWS):
            with contextlib.suppress(InterruptedError):
                pipe(images)
    return int(torch.tensor([call.kwargs["pad"] for call in pad.call_args_list]).float().mean())


def _use_their_fast_ops(tally: Tally) -> None:
    """Take the paths that they take on a GPU, with plugins that only report to the tally."""
    second_derivatives.restore("stylegan2-ada-pytorch")
    modules: list[Any] = [
        importlib.import_module(f"torch_utils.ops.{name}") for name in ("bias_act", "upfirdn2d", "conv2d_gradfix")
    ]
    activation, resampling, convolution = modules

    def bias_act(x: Tensor, *arguments: Any) -> Tensor:
        y = torch.empty_like(x)
        tally.kernel("bias_act", [x, y, *arguments[:4]])
        return y

    def upfirdn2d(x: Tensor, f: Tensor, *arguments: int) -> Tensor:
        up_x, up_y, down_x, down_y, left, right, top, bottom = arguments[:8]
        height = (x.shape[2] * up_y + top + bottom - f.shape[0] + down_y) // down_y
        width = (x.shape[3] * up_x + left + right - f.shape[1] + down_x) // down_x
        y = x.new_empty(*x.shape[:2], height, width)
        tally.kernel("upfirdn2d", [x, f, y])
        return y

    convolution._should_use_custom_op = lambda x: True
    activation._plugin = SimpleNamespace(bias_act=bias_act)
    activation.bias_act = lambda x, b=None, **options: activation._bias_act_cuda(**options).apply(x, b)
    resampling._plugin = SimpleNamespace(upfirdn2d=upfirdn2d)
    resampling.upfirdn2d = lambda x, f, impl=None, **options: resampling._upfirdn2d_cuda(**options).apply(x, f)
