"""Finds out whether the installed torch suits the NVIDIA driver and cards, and says what to install if not.

Nothing here opens a CUDA context.
"""

import re
import warnings
from pathlib import Path

import torch

from ..errors import InputError

DEVICE_FILES = Path("/dev")


def cuda_is_usable() -> bool:
    """Return False if there is no NVIDIA card. One that torch cannot use is an error: a CPU would take months."""
    with warnings.catch_warnings(action="ignore"):  # torch's warnings say less than the errors below
        if torch.cuda.is_available():
            return True
        if not _card_is_present():
            return False
    raise InputError(f"There is an NVIDIA GPU, but {_obstacle()}. To do without it, give --device=cpu.")


def _card_is_present() -> bool:
    """NVML needs no CUDA, and leaves out the cards that CUDA_VISIBLE_DEVICES or a scheduler hides."""
    count = torch.cuda._device_count_nvml()
    if count < 0:  # as between a driver's update and the next boot
        return any(DEVICE_FILES.glob("nvidia[0-9]*"))
    return count > 0


def _obstacle() -> str:
    name = f"torch {torch.__version__}"
    if torch.version.cuda is None:
        return f"{name} was built without CUDA: {_reinstall('cu130')} (cu126 for a driver before 580, or a V100)"
    reason = "it finds no card"
    try:
        torch.cuda.init()
    except RuntimeError as error:
        reason = " ".join(str(error).split())
    if old := re.search(r"too old \(found version (\d+)\)", reason):
        major, minor = divmod(int(old[1]) // 10, 100)
        advice = f"update the driver, or {_reinstall('cu126')}" if major == 12 else "update the driver"
        return f"its driver is for CUDA {major}.{minor}, too old for {name} with CUDA {torch.version.cuda}: {advice}"
    return f"{name} cannot use it: mend or update the driver, and reboot (torch says: {reason})"


def check_card(device: torch.device) -> None:
    """Raise InputError unless torch has code for the card. Its builds for CUDA 13 have none for a V100."""
    if torch.version.cuda is None:  # ROCm
        return
    with warnings.catch_warnings(action="ignore"):
        major, minor = torch.cuda.get_device_capability(device)
    card = 10 * major + minor
    built = [(kind, int(number)) for kind, number in re.findall(r"(sm|compute)_(\d+)", str(torch.cuda.get_arch_list()))]
    # Machine code runs on later cards of its own generation, and PTX on any later card.
    if not built or any(number <= card and (kind == "compute" or number // 10 == major) for kind, number in built):
        return
    is_older = card < min(number for _, number in built)
    raise InputError(
        f"torch {torch.__version__} has no code for {device}, whose compute capability is {major}.{minor}: "
        f"{_reinstall('cu126' if is_older else 'cu130')}."
    )


def _reinstall(build: str) -> str:
    index = f"https://download.pytorch.org/whl/{build}"
    return f"run `pip uninstall torch torchvision && pip install torch torchvision --index-url {index}`"
