"""The parts of torch's Python interface that name a device, or that bring values to the host."""

import functools

import torch
import torch.utils._device
from torch.utils._python_dispatch import _disable_current_modes

from . import dispatch, generators, placement
from .placement import CPU, is_gpu, place_of, put, resolve

Base = torch._C.TensorBase
_FACTORIES = "zeros ones empty full rand randn randint randperm arange eye linspace empty_strided"
_FACTORIES_LIKE = "zeros_like ones_like empty_like full_like"


def _device(tensor):
    place = place_of(tensor)
    return place if is_gpu(place) else Base.device.__get__(tensor)


def _wanted(device):
    """`with torch.device(...)` sets no variable: it shows only among the modes."""
    modes = [] if device else torch.overrides._get_current_function_mode_stack()
    contexts = [mode.device for mode in modes if isinstance(mode, torch.utils._device.DeviceContext)]
    return device or (contexts[-1] if contexts else CPU)


def _factory(original):
    @functools.wraps(original)
    def make(*args, device=None, pin_memory=False, **kwargs):
        device = _wanted(device)
        dispatch.making_on = place = resolve(device)
        try:
            return put(original(*args, device=CPU if is_gpu(place) else device, **kwargs), place)
        finally:
            dispatch.making_on = placement.UNKNOWN

    return make


def _factory_like(original):
    @functools.wraps(original)
    def make(model, *args, device=None, **kwargs):
        if device is None or torch.device(device).type == "meta":
            return original(model, *args, device=device, **kwargs)
        return put(original(model, *args, **kwargs), resolve(device))

    return make


def _from_data(original):
    @functools.wraps(original)
    def make(data, *args, device=None, requires_grad=False, **kwargs):
        if isinstance(data, torch.Tensor) and device is None:
            return original(data, *args, **kwargs)
        made = original(data, *args, device=None if isinstance(data, torch.Tensor) else CPU, **kwargs)
        placed = made.to(_wanted(device))
        return placed.requires_grad_() if requires_grad else placed

    return make


def _new_tensor(model, data, dtype=None, device=None):
    return torch.tensor(data, dtype=dtype or model.dtype, device=device or model.device)


class _Move(torch.autograd.Function):
    @staticmethod
    def forward(ctx, tensor, place, dtype, layout):
        ctx.origin = tensor.device, tensor.dtype
        with _disable_current_modes():
            return put(Base.to(tensor, dtype, copy=True, memory_format=layout), place)

    @staticmethod
    def backward(ctx, grad):
        return grad.to(*ctx.origin), None, None, None


def _to(tensor, *args, copy=False, **kwargs):
    if args and isinstance(args[0], torch.Tensor):
        args = args[0].device, args[0].dtype, *args[1:]
    device, dtype, non_blocking, layout = torch._C._nn._parse_to(*args, **kwargs)
    if tensor.is_meta or (device is not None and device.type == "meta"):
        return Base.to(tensor, *args, copy=copy, **kwargs)
    dtype, layout = dtype or tensor.dtype, layout or torch.preserve_format
    if device is None or resolve(device) == tensor.device:
        return Base.to(tensor, dtype, copy=copy, memory_format=layout)
    if placement.capture is not None or not non_blocking:
        placement.wait("a move")
    return _Move.apply(tensor, resolve(device), dtype, layout)


def _numpy(tensor, force=False):
    if is_gpu(place_of(tensor)) and not force:
        raise TypeError(f"can't convert {tensor.device} device type tensor to numpy.")
    tensor = tensor.cpu()
    with _disable_current_modes():
        return Base.numpy(tensor, force=force)


def _tolist(tensor):
    tensor = tensor.cpu()
    with _disable_current_modes():
        return Base.tolist(tensor)


def _deepcopy(tensor, memo):
    return memo.setdefault(id(tensor), tensor.detach().clone().requires_grad_(tensor.requires_grad))


def install():
    for name in _FACTORIES.split():
        setattr(torch, name, _factory(getattr(torch, name)))
    for name in _FACTORIES_LIKE.split():
        setattr(torch, name, _factory_like(getattr(torch, name)))
    torch.tensor, torch.as_tensor = _from_data(torch.tensor), _from_data(torch.as_tensor)
    torch.Generator = generators.GeneratorType
    methods = {
        "device": property(_device),
        "is_cpu": property(lambda tensor: tensor.device.type == "cpu"),
        "is_cuda": property(lambda tensor: tensor.device.type == "cuda"),
        "is_mps": property(lambda tensor: tensor.device.type == "mps"),
        "to": _to,
        "cpu": lambda tensor: tensor.to(CPU),
        "cuda": lambda tensor, device="cuda": tensor.to(resolve(device)),
        "pin_memory": lambda tensor: tensor,
        "numpy": _numpy,
        "tolist": _tolist,
        "new_tensor": _new_tensor,
        "new_zeros": _factory_like(Base.new_zeros),
        "__deepcopy__": _deepcopy,
    }
    for name, method in methods.items():
        setattr(torch.Tensor, name, method)
    # Otherwise the data loader would pin memory, and the optimisers look for a capture, through the real driver.
    torch.accelerator.is_available = lambda: False
    torch.accelerator.current_accelerator = lambda **_: None
    torch.accelerator.synchronize = lambda device=None: placement.wait("synchronize")
