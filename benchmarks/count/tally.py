"""The rules by which both sides are counted.

An operation is one launch, and moves each of its tensors once. Views and allocations are free.
"""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from stylegan2ada_bmc.ops.library import layout_of

aten = torch.ops.aten

CONVOLUTIONS = {"float16": "convolutions, float16", "tf32": "convolutions, TF32", "float32": "convolutions, float32"}
AUGMENTATION = "augmentation"
_ONLY_WRITE = (aten.zero_, aten.fill_, aten.normal_, aten.uniform_, aten.random_)
_MIXING_CUTOFF = 5


@dataclass
class Work:
    launches: float = 0
    bytes: float = 0
    flop: float = 0

    def add(self, other: "Work", times: float = 1) -> None:
        self.launches += times * other.launches
        self.bytes += times * other.bytes
        self.flop += times * other.flop


@dataclass
class Launch(Work):
    kind: str = ""
    name: str = ""


@dataclass
class PhaseCount:
    """One pass of a phase."""

    launches: list[Launch]
    host_waits: int
    passes: int
    interval: int
    gradient_bytes: int

    @property
    def per_iteration(self) -> float:
        return self.passes / self.interval


@dataclass
class Count:
    pass_size: int
    phases: dict[str, PhaseCount] = field(default_factory=dict)

    def by(self, *attributes: str) -> dict[tuple[str, ...], Work]:
        """Return an average iteration's work, grouped by those attributes of a launch."""
        groups: defaultdict[tuple[str, ...], Work] = defaultdict(Work)
        for phase in self.phases.values():
            for launch in phase.launches:
                groups[tuple(getattr(launch, name) for name in attributes)].add(launch, phase.per_iteration)
        return dict(groups)

    @property
    def total(self) -> Work:
        return self.by()[()]

    @property
    def exchanged_bytes(self) -> float:
        """The gradients that several processes all-reduce in an average iteration."""
        return sum(phase.gradient_bytes / phase.interval for phase in self.phases.values())

    @property
    def host_waits(self) -> float:
        return sum(phase.host_waits * phase.per_iteration for phase in self.phases.values())


def _bytes_of(tensor: Tensor) -> int:
    """A broadcast axis is read once."""
    sizes = (size for size, stride in zip(tensor.shape, tensor.stride(), strict=True) if stride)
    return math.prod(sizes) * tensor.element_size()


def _tensors(tree: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]


class Tally(TorchDispatchMode):
    """Notes every operation on meta tensors. A compiled kernel reports itself through `kernel`."""

    def __init__(self, resolution: int, pass_size: int, margin: int = 0) -> None:
        """`margin` is the answer to a host that reads how far the augmentation pads."""
        super().__init__()
        self.resolution = resolution
        self.sample_counts = (pass_size, max(1, pass_size // 2))
        self.margin = margin
        self.launches: list[Launch] = []
        self.host_waits = 0

    def kernel(self, name: str, tensors: Iterable[Tensor]) -> None:
        tensors = [tensor for tensor in tensors if tensor.numel()]
        is_augmenting = self._kind(tensors) == AUGMENTATION or "warp" in name
        self._note(f"{AUGMENTATION} kernels" if is_augmenting else f"{name} kernel", name, tensors)

    def _note(self, kind: str, name: str, tensors: list[Tensor], flop: float = 0, launches: int = 1) -> None:
        self.launches.append(Launch(launches, sum(map(_bytes_of, tensors)), flop, kind, name))

    def _kind(self, tensors: list[Tensor]) -> str:
        """Guess from the largest tensor what an operation works on. The totals do not depend on it."""
        largest = max(tensors, key=_bytes_of)
        if largest.ndim == 5 and largest.shape[3] <= 3:  # a copy for each sample
            return "weights"
        if largest.ndim != 4:
            return "small tensors"
        if len(largest) not in self.sample_counts or largest.shape[2] < 4:
            return "weights" if largest.shape[2] <= 3 else "small tensors"
        is_picture = largest.shape[1] == 3 or largest.shape[3] == 2  # or the points at which one is read
        return AUGMENTATION if is_picture and max(largest.shape[1:]) > self.resolution + 1 else "activations"

    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, op = kwargs or {}, function.overloadpacket
        if op is aten._local_scalar_dense and args[0].is_meta:
            self.host_waits += 1
            return self.margin if args[0].dtype == torch.int32 else _MIXING_CUTOFF
        if op is aten.convolution and args[0].is_meta:
            x, weight = args[:2]
            y = torch.empty_like(function(*args, **kwargs), memory_format=layout_of(x))
            self._convolution(x, weight, y, transposed=args[6])
            return y
        if op is aten.convolution_backward and args[0].is_meta:
            y, x, weight = args[:3]
            for _ in range(sum(args[-1][:2])):
                self._convolution(x, weight, y, transposed=args[7])
            wanted = zip((x, weight), args[-1], strict=False)
            return *(torch.empty_like(like, memory_format=layout_of(x)) if on else None for like, on in wanted), None
        result = function(*args, **kwargs)
        name, read, written = op.__name__, _tensors((args, kwargs)), _tensors(result)
        if name.startswith("_foreach") and not written:  # in place
            written = _tensors(args[0])
        is_free = function.is_view or op is aten._unsafe_view or "empty" in name
        if is_free or not any(tensor.is_meta and tensor.numel() for tensor in written):
            return result
        if name.endswith("_like") or name.startswith("new_") or op in _ONLY_WRITE:
            read = []
        elif op is aten.copy_:
            read = read[1:]
        elif op is aten.grid_sampler_2d:  # which reads only where its points are
            read = [read[1], result]
        self._note(self._kind(read + written), name, read + written)
        return result

    def _convolution(self, x: Tensor, weight: Tensor, y: Tensor, transposed: bool) -> None:
        coarse = x if transposed else y
        flop = 2 * len(coarse) * coarse.shape[2] * coarse.shape[3] * weight.numel()
        arithmetic = "tf32" if torch.backends.cudnn.allow_tf32 else "float32"
        if x.dtype == torch.float16:
            arithmetic = "float16"
        self._note(CONVOLUTIONS[arithmetic], "convolution", [x, weight, y], flop)
        if arithmetic != "float32" and layout_of(x) == torch.contiguous_format:  # tensor cores take channels last
            self._note("cuDNN's transposes", "transpose", [x, weight, y] * 2, launches=3)
