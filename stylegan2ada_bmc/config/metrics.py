"""The metrics by name. Nothing here needs torch."""

from dataclasses import dataclass

from ..storage.records import FULL_SAMPLES, TORCHVISION, higher_is_better

__all__ = [
    "CPU_SAMPLES",
    "FULL_SAMPLES",
    "METRICS",
    "MIN_SAMPLES",
    "TORCHVISION",
    "WEIGHT_NAMES",
    "Metric",
    "higher_is_better",
]

CPU_SAMPLES = 1024  # the default for the fd_ metrics away from CUDA
MIN_SAMPLES = 10  # the Inception Score is a mean over ten parts


@dataclass(frozen=True)
class Metric:
    formula: str
    detector: str
    max_reals: int | None = None  # None is all of them
    as_many_reals: bool = False  # the older variants: the first reals, mirrored ones included
    space: str = "w"  # the rest is for path length
    whole_path: bool = False
    crop: bool = False


METRICS = {
    "fid50k_full": Metric("frechet", "inception"),
    "kid50k_full": Metric("kernel", "inception", 1_000_000),
    "pr50k3_full": Metric("precision_recall", "vgg16", 200_000),
    "ppl2_wend": Metric("path_length", "lpips"),
    "is50k": Metric("inception_score", "inception-classes"),
    "fid50k": Metric("frechet", "inception", as_many_reals=True),
    "kid50k": Metric("kernel", "inception", as_many_reals=True),
    "pr50k3": Metric("precision_recall", "vgg16", as_many_reals=True),
    "ppl_zfull": Metric("path_length", "lpips", space="z", whole_path=True, crop=True),
    "ppl_wfull": Metric("path_length", "lpips", whole_path=True, crop=True),
    "ppl_zend": Metric("path_length", "lpips", space="z", crop=True),
    "ppl_wend": Metric("path_length", "lpips", crop=True),
    "fd_dinov2": Metric("frechet", "dinov2"),
    "fd_resnet18": Metric("frechet", "resnet18"),
}
WEIGHT_NAMES = ("inception", "vgg16", "dinov2", "resnet18")
