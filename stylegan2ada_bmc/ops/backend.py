"""Sends each call of an op to the compiled kernels or to the reference."""

import logging
from collections.abc import Sequence

import torch
from torch import Tensor

from ..errors import InputError
from . import activation, affine, resample, styled_activation
from .build import KernelError, Toolchain, build, cpu_toolchain, cuda_toolchains
from .library import DTYPE_CODES, Library
from .selfcheck import check_kernels
from .tracing import is_traced

log = logging.getLogger(__name__)

_MAX_ELEMENTS = 2**31 - 1  # the CUDA kernels index with 32 bits
_mode = "auto"
_libraries: dict[torch.device, Library | KernelError] = {}


def set_backend(mode: str) -> str:
    """`auto` prefers the kernels, `native` insists on them, and `reference` never builds them. Return the old mode."""
    global _mode
    if mode not in ("auto", "native", "reference"):
        raise ValueError(f"unknown backend {mode!r}")
    before, _mode = _mode, mode
    return before


def describe_backend(device: torch.device) -> str:
    """Get the kernels ready for `device`, and say what will run there."""
    return "reference" if _library_for(device) is None else "native"


def kernel_obstacle(device: torch.device) -> str | None:
    """Build and check the kernels for `device`, and return why they cannot run there, if so."""
    try:
        _load(device)
    except KernelError as error:
        return str(error)
    return None


def do_without_kernels(obstacle: str) -> None:
    """Say that the reference will run, or refuse if the kernels were insisted on."""
    if _mode == "native":
        raise InputError(f"--ops=native needs the kernels, but {obstacle}.")
    log.warning(f"Using the slower reference ops, not the kernels: {obstacle}.")


def _library_for(device: torch.device) -> Library | None:
    if _mode == "reference" or device.type == "meta":
        return None
    is_first_use = device not in _libraries
    if is_first_use:
        try:
            _libraries[device] = _load(device)
        except KernelError as error:
            _libraries[device] = error
    found = _libraries[device]
    if isinstance(found, Library):
        return found
    if is_first_use or _mode == "native":
        do_without_kernels(str(found))
    return None


def _load(device: torch.device) -> Library:
    if device.type == "cpu":
        return _first_that_works([cpu_toolchain()], device)
    if device.type == "cuda" and not torch.version.hip:
        major, minor = torch.cuda.get_device_capability(device)
        return _first_that_works(cuda_toolchains(10 * major + minor), device)
    raise KernelError("they exist only for CPUs and NVIDIA GPUs")


def _first_that_works(toolchains: Sequence[Toolchain], device: torch.device) -> Library:
    """An nvcc may reject the system's headers or the card, or make code that the driver cannot run."""
    failures = []
    for toolchain in toolchains:
        try:
            library = Library(build(toolchain))
            check_kernels(library, device)
        except KernelError as error:
            failures.append(f"with {toolchain.compiler[0]}, {error}")
        else:
            return library
    raise KernelError("; ".join(failures))


def _library_taking(x: Tensor, elements: int) -> Library | None:
    return _library_for(x.device) if x.dtype in DTYPE_CODES and 0 < elements <= _MAX_ELEMENTS else None


def bias_act(
    x: Tensor,
    b: Tensor | None = None,
    dim: int = 1,
    act: str = "linear",
    alpha: float | None = None,
    gain: float | None = None,
    clamp: float | None = None,
) -> Tensor:
    """clip(gain·act(x + b), ±clamp), with `b` along `dim`. `alpha` is lrelu's slope."""
    return _bias_act(x, b, activation.make_spec(x, b, dim, act, alpha, gain, clamp))


def _bias_act(x: Tensor, b: Tensor | None, spec: activation.Spec) -> Tensor:
    if spec.has_kernel and not is_traced(x, b) and (library := _library_taking(x, x.numel())):
        return activation.native(library, x, b, spec)
    return activation.reference(x, b, spec)


def styled_act(
    x: Tensor,
    terms: styled_activation.Terms,
    styles: Sequence[Tensor | None] = (None,),
    act: str = "linear",
    gain: float | None = None,
    clamp: float | None = None,
) -> tuple[Tensor, ...]:
    """Return clip(gain·act(scale·x + strength·noise + bias), ±clamp) times each of one or two [N, C] styles.

    In the place of a style, None leaves that result unmodulated.
    """
    styled_activation.check_arguments(x, terms, styles)
    spec = activation.make_spec(x, terms.bias, 1, act, None, gain, clamp)
    fuses = not is_traced(x, *terms, *styles) and styled_activation.has_kernel(x, terms, styles, spec)
    if fuses and (library := _library_taking(x, x.numel())):
        return styled_activation.native(library, x, terms, styles, spec)
    return styled_activation.reference(x, terms, styles, spec, _bias_act)


def upfirdn2d(
    x: Tensor,
    f: Tensor | None,
    up: int | Sequence[int] = 1,
    down: int | Sequence[int] = 1,
    padding: int | Sequence[int] = 0,
    flip_filter: bool = False,
    gain: float = 1.0,
) -> Tensor:
    """Per channel: insert zeros, pad (or crop), convolve with `f`, and keep every `down`-th value.

    Pairs are (x, y), and four paddings are (left, right, top, bottom). A 1-D filter is applied along
    both axes. `flip_filter` correlates instead of convolving. The filter gets no gradient.
    """
    taps = torch.ones(1, 1, device=x.device) if f is None else f.detach().to(x.device)
    if x.ndim != 4 or taps.ndim not in (1, 2):
        raise ValueError("upfirdn2d takes NCHW images and a filter of one or two dimensions")
    factors = stretch(up, 2), stretch(down, 2), stretch(padding, 4)
    if is_traced(x):
        # A tracer's sizes are symbols, which must stay out of the plans' cache.
        size, filter_shape = (tuple(int(side) for side in shape) for shape in (x.shape[2:], taps.shape))
        for step in resample.plan(size, filter_shape, *factors, flip_filter, gain):
            x = resample.reference(x, taps, step)
        return x
    for step in resample.cached_plan(x.shape[2:], taps.shape, *factors, flip_filter, gain):
        x = _run_pass(x, taps, step)
    return x


def _run_pass(x: Tensor, taps: Tensor, step: resample.Pass) -> Tensor:
    if is_traced(x):
        return resample.reference(x, taps, step)
    produced = x.shape[0] * x.shape[1] * step.rows.size_out * step.columns.size_out
    library = _library_taking(x, max(x.numel(), produced))
    return resample.native(library, x, taps, step) if library else resample.reference(x, taps, step)


def read_enlarged(images: Tensor, warp: affine.Warp) -> Tensor:
    """Reflect the images, enlarge them twice, and read them through the maps. Only the images get a gradient."""
    count, channels, height, width = images.shape
    if (warp.maps.shape, warp.margins.shape, warp.taps.shape) != ((count, 2, 3), (4,), (affine.TAPS,)):
        raise ValueError(f"the warp takes a 2x3 map for each of {count} images, 4 margins and {affine.TAPS} taps")
    if images.dtype == torch.float32 and channels in affine.KERNEL_CHANNELS and not is_traced(images):
        library = _library_taking(images, count * channels * affine.points_along(height) * affine.points_along(width))
        if library and library.has("warp"):
            return affine.native(library, images, warp)
    if images.is_cpu:
        return affine.reference(images, warp, _run_pass)
    return affine.fixed_shape_reference(images, warp, _run_pass)


def stretch(value: int | Sequence[int], length: int) -> tuple[int, ...]:
    """One value, or one per axis, as `length` values."""
    if isinstance(value, int):
        return (value,) * length
    return tuple(int(item) for item in value for _ in range(length // len(value)))
