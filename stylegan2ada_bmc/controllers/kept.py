"""Tensors that a controller keeps from each pass, in places that a CUDA graph can write again."""

from collections.abc import Sequence

import torch
from torch import Tensor


def keep_in_place(places: list[Tensor] | None, values: Sequence[Tensor]) -> list[Tensor]:
    """Return copies of the values: in `places` if they fit there, or else in new memory."""
    if places is None or any(_form(place) != _form(value) for place, value in zip(places, values, strict=True)):
        return [value.detach().clone(memory_format=torch.contiguous_format) for value in values]
    return [place.copy_(value.detach()) for place, value in zip(places, values, strict=True)]


def _form(tensor: Tensor) -> tuple[object, ...]:
    return tensor.shape, tensor.dtype, tensor.device
