"""Finds and loads ProjectedGAN's frozen feature network, from timm or from a file."""

import json
import logging
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ..errors import InputError
from ..runtime.console import logging_at
from ..storage.downloads import Download
from ..storage.weights import from_hub, read_weights

_STRIDES = (4, 8, 16, 32)
_USUAL = ("tf_efficientnet_lite0", "efficientnet_b0")


class Backbone(NamedTuple):
    architecture: str
    weights: Path | Download

    def pending_download(self) -> Download | None:
        return self.weights if isinstance(self.weights, Download) and not self.weights.is_cached() else None

    def outline(self) -> Any:
        with torch.device("meta"):
            return _create(self.architecture)

    def feature_channels(self) -> tuple[int, ...]:
        return tuple(self.outline().feature_info.channels())

    def load(self) -> nn.Module:
        path = self.weights.fetch() if isinstance(self.weights, Download) else self.weights
        state = read_weights(path)
        if not _fits(self.architecture, state):
            raise InputError(f"{path} does not hold the weights of {self.architecture}.")
        # timm warns that the classifier's weights are left over, which is as intended.
        with torch.random.fork_rng(devices=[]), logging_at(logging.ERROR, logging.getLogger("timm")):
            return _create(self.architecture, pretrained=True, pretrained_cfg_overlay={"state_dict": state})


def _create(architecture: str, **options: Any) -> Any:
    import timm

    try:
        with torch.device("meta"):
            outline: Any = timm.create_model(architecture, features_only=True)
        levels = [outline.feature_info.reduction().index(stride) for stride in _STRIDES]
    except (RuntimeError, ValueError) as error:
        raise InputError(f"--backbone: {architecture} has no feature maps at strides 4, 8, 16 and 32.") from error
    return timm.create_model(architecture, features_only=True, out_indices=levels, **options)


def _fits(architecture: str, state: dict[str, Tensor]) -> bool:
    import timm

    with torch.device("meta"):
        whole, body = timm.create_model(architecture), timm.create_model(architecture, num_classes=0)
    needed = all(name in state and state[name].shape == parameter.shape for name, parameter in body.named_parameters())
    return needed and state.keys() <= whole.state_dict().keys()


def _split(text: str) -> tuple[str, str, str]:
    return ("", "", text) if Path(text).expanduser().is_file() else text.partition("=")


def absolute_backbone(text: str) -> str:
    """Return the text with any file's whole path, so that a run can be continued from another folder."""
    name, sign, file = _split(text)
    return f"{name}{sign}{Path(file).expanduser().absolute()}" if file else text


def find_backbone(text: str) -> Backbone:
    """`text` is a timm name, a file, or NAME=FILE."""
    import timm

    name, _, file = _split(text)
    if name and not timm.is_model(name):
        raise InputError(f"--backbone={text} is neither a file nor the name of a timm model.")
    if name and file:
        return Backbone(name, Path(file).expanduser())
    if name:
        published = timm.get_pretrained_cfg(name) if timm.is_model_pretrained(name) else None
        if not (published and published.hf_hub_id):
            raise InputError(f"timm publishes no weights for --backbone={text}.")
        return Backbone(name, from_hub(published.hf_hub_id.removeprefix("timm/")))
    path = Path(file).expanduser()
    state, card = read_weights(path), path.with_name("config.json")  # as a download from the hub has beside it
    guesses = [json.loads(card.read_text()).get("architecture", "")] if card.is_file() else []
    for guess in (*guesses, path.name.partition(".")[0], *_USUAL):
        if timm.is_model(guess) and _fits(guess, state):
            return Backbone(guess, path)
    raise InputError(f"The architecture of {path} is not plain from the file: write --backbone=NAME={path}.")
