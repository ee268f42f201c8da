"""Pretrained weights: where they come from, and how a file of them is read without running it."""

import os
import pickle
import warnings
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor

from ..errors import InputError
from .downloads import Download, admit


def from_hub(timm_name: str) -> Download:
    """timm's weights for a model name with its tag, such as resnet18.a1_in1k."""
    site = os.environ.get("HF_ENDPOINT", "https://huggingface.co").rstrip("/")
    url = admit(f"{site}/timm/{timm_name}/resolve/main/model.safetensors")
    return Download(url, f"weights/{timm_name}.safetensors")


def starts_as_safetensors(head: bytes) -> bool:
    """Eight bytes of length, and then JSON."""
    return head[8:9] == b"{"


def read_weights(path: Path) -> dict[str, Tensor]:
    """A safetensors file, or a state dict that torch.save wrote."""
    try:
        with path.open("rb") as file:
            is_safetensors = starts_as_safetensors(file.read(9))
        with warnings.catch_warnings(action="ignore"):
            state = safetensors.torch.load_file(path) if is_safetensors else torch.load(path, "cpu", weights_only=True)
        if not (isinstance(state, dict) and all(isinstance(value, Tensor) for value in state.values())):
            raise ValueError
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
    except (
        pickle.UnpicklingError,
        safetensors.SafetensorError,
        RuntimeError,
        ValueError,
        LookupError,
        EOFError,
    ) as error:
        raise InputError(f"{path} is not a whole file of weights with nothing but tensors in it.") from error
    return state
