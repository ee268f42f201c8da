"""Short names for the StyleGAN2 networks that NVIDIA published."""

import re

from ..storage.downloads import Download

_CDN = "https://nvlabs-fi-cdn.nvidia.com"
_ADA = f"{_CDN}/stylegan2-ada-pytorch/pretrained"
_NGC = "https://api.ngc.nvidia.com/v2/models/nvidia/research/stylegan2/versions/1/files"

_OF_ADA = ("ffhq", "metfaces", "afhqcat", "afhqdog", "afhqwild", "cifar10", "brecahad")
_FOR_TRANSFER = {
    "ffhq256": "ffhq-res256-mirror-paper256-noaug",
    "ffhq512": "ffhq-res512-mirror-stylegan2-noaug",
    "ffhq1024": "ffhq-res1024-mirror-stylegan2-noaug",
    "celebahq256": "celebahq-res256-mirror-paper256-kimg100000-ada-target0.5",
    "lsundog256": "lsundog-res256-paper256-kimg100000-noaug",
}
_SIDES_WITH_STYLEGAN3 = {
    "ffhq": (256, 512, 1024),
    "ffhqu": (256, 1024),
    "metfaces": (1024,),
    "metfacesu": (1024,),
    "afhqv2": (512,),
    "afhqcat": (512,),
    "afhqdog": (512,),
    "afhqwild": (512,),
    "brecahad": (512,),
    "cifar10": (32,),
    "celebahq": (256,),
    "lsundog": (256,),
}
# Configuration a is the first StyleGAN.
_CONFIGURATIONS_OF_PAPER = {"ffhq": "bcdef", "car": "bcdef", "cat": "f", "church": "f", "horse": "f"}
_ARCHITECTURES = ("orig", "skip", "resnet")
_ALIASES = {
    "ffhqu256": "ffhqu-256x256",
    "ffhqu1024": "ffhqu-1024x1024",
    "metfacesu": "metfacesu-1024x1024",
    "afhqv2": "afhqv2-512x512",
    **{f"lsun{subject}": f"{subject}-config-f" for subject in ("car", "cat", "church", "horse")},
}
# The ADA paper's figures have a folder each, whose files NVIDIA's READMEs do not list.
_FIGURE_FOLDERS = {
    "fig7c": f"{_ADA}/paper-fig7c-training-set-sweeps",
    "fig8a": f"{_CDN}/stylegan2-ada/pretrained/paper-fig8a-comparison-methods",
    "fig8b": f"{_CDN}/stylegan2-ada/pretrained/paper-fig8b-discriminator-capacity",
    "fig11a": f"{_ADA}/paper-fig11a-small-datasets",
    "fig11b": f"{_ADA}/paper-fig11b-cifar10",
}
_OF_FIGURE = re.compile(rf"({'|'.join(_FIGURE_FOLDERS)})/(\w[\w.-]*?)(?:\.pkl)?")


def _download(folder: str, file: str) -> Download:
    return Download(f"{folder}/{file}.pkl", f"networks/{file}.pkl")


def _named_networks() -> dict[str, Download]:
    named = {name: _download(_ADA, name) for name in _OF_ADA}
    named |= {name: _download(f"{_ADA}/transfer-learning-source-nets", file) for name, file in _FOR_TRANSFER.items()}
    folders = {f"{data}-{side}x{side}": _NGC for data, sides in _SIDES_WITH_STYLEGAN3.items() for side in sides}
    for data, letters in _CONFIGURATIONS_OF_PAPER.items():
        folders |= {f"{data}-config-{letter}": f"{_CDN}/stylegan2/networks" for letter in letters}
    for data in ("ffhq", "car"):
        names = [f"{data}-config-e-G{G}-D{D}" for G in _ARCHITECTURES for D in _ARCHITECTURES]
        folders |= dict.fromkeys(names, f"{_CDN}/stylegan2/networks/table2")
    others = {name: _download(folder, f"stylegan2-{name}") for name, folder in folders.items()}
    return named | {alias: others[name] for alias, name in _ALIASES.items()} | others


NAMED_NETWORKS = _named_networks()


def published_network(name: str) -> Download | None:
    if match := _OF_FIGURE.fullmatch(name):
        figure, file = match.groups()
        return Download(f"{_FIGURE_FOLDERS[figure]}/{file}.pkl", f"networks/{figure}/{file}.pkl")
    return NAMED_NETWORKS.get(name)
