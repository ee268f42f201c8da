"""The pretrained networks whose features the metrics compare. Each takes uint8 RGB images."""

import io
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..errors import InputError
from ..storage.downloads import Download
from ..storage.weights import from_hub, read_weights
from .lpips import Lpips

INCEPTION_2015_SHA256 = "6726825d0af5f729cebd5821db510b11b1cfad8faad88a03f1befd49fb9129b2"
_INCEPTION_FILE = "weights-inception-2015-12-05-6726825d.pth"
_TIMM_NAMES = {"vgg16": "vgg16.tv_in1k", "dinov2": "vit_small_patch14_dinov2.lvd142m", "resnet18": "resnet18.a1_in1k"}


def download_for(weights: str) -> Download:
    if weights != "inception":
        return from_hub(_TIMM_NAMES[weights])
    url = f"https://github.com/toshas/torch-fidelity/releases/download/v0.2.0/{_INCEPTION_FILE}"
    return Download(url, f"weights/{_INCEPTION_FILE}", INCEPTION_2015_SHA256)


class _Fidelity(nn.Module):
    """One output of a torch-fidelity network, which resizes as TensorFlow did."""

    def __init__(self, extractor_class: Any, output: str, state: dict[str, Tensor]) -> None:
        super().__init__()
        # torch-fidelity unpickles its file without limits, so it gets one that we wrote from bare tensors.
        vetted = io.BytesIO()
        torch.save(dict(state), vetted)
        vetted.seek(0)
        self.extractor, self.is_classifier = extractor_class(output, [output], vetted), output.startswith("logits")

    def forward(self, pixels: Tensor) -> Tensor:
        (features,) = self.extractor(pixels)
        return features.softmax(1) if self.is_classifier else features


def _inception(state: dict[str, Tensor], output: str = "2048") -> nn.Module:
    from torch_fidelity.feature_extractor_inceptionv3 import FeatureExtractorInceptionV3

    return _Fidelity(FeatureExtractorInceptionV3, output, state)


def _vgg16(state: dict[str, Tensor]) -> nn.Module:
    from torch_fidelity.feature_extractor_vgg16 import FeatureExtractorVGG16

    # timm publishes torchvision's weights with the dense layers written as convolutions.
    for theirs, ours in (
        ("pre_logits.fc1", "classifier.0"),
        ("pre_logits.fc2", "classifier.3"),
        ("head.fc", "classifier.6"),
    ):
        if f"{theirs}.weight" in state:
            state[f"{ours}.weight"], state[f"{ours}.bias"] = (
                state.pop(f"{theirs}.weight").flatten(1),
                state.pop(f"{theirs}.bias"),
            )
    return _Fidelity(FeatureExtractorVGG16, "fc2_relu", state)


class _Timm(nn.Module):
    """The pooled features before the classifier."""

    def __init__(self, weights: str, side: int, state: dict[str, Tensor], **options: Any) -> None:
        import timm

        super().__init__()
        self.side = side
        self.model: Any = timm.create_model(_TIMM_NAMES[weights], **options)
        self.model.load_state_dict(state)

    def forward(self, pixels: Tensor) -> Tensor:
        x = F.interpolate(pixels / 255, self.side, mode="bicubic", antialias=True).clamp(0, 1)
        mean, std = (x.new_tensor(self.model.pretrained_cfg[name])[:, None, None] for name in ("mean", "std"))
        return self.model.forward_head(self.model.forward_features((x - mean) / std), pre_logits=True)


class Detector(NamedTuple):
    weights: str
    build: Callable[[dict[str, Tensor]], nn.Module]


DETECTORS = {
    "inception": Detector("inception", _inception),
    "inception-classes": Detector("inception", lambda state: _inception(state, "logits_unbiased")),
    "vgg16": Detector("vgg16", _vgg16),
    "lpips": Detector("vgg16", Lpips),
    "dinov2": Detector("dinov2", lambda state: _Timm("dinov2", 224, state, dynamic_img_size=True)),
    "resnet18": Detector("resnet18", lambda state: _Timm("resnet18", 64, state)),
}


def load_detector(name: str, path: Path) -> nn.Module:
    import torchvision  # noqa: F401  (if it does not suit this torch, that is no fault of the weights)

    state = read_weights(path)
    try:
        with torch.random.fork_rng(devices=[]):
            return DETECTORS[name].build(state).eval().requires_grad_(False)
    except (RuntimeError, KeyError) as error:
        raise InputError(f"{path} does not hold the weights of {DETECTORS[name].weights}.") from error
