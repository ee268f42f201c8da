"""An NVIDIA card that the installed torch cannot use."""

import os
import subprocess
import sys

import pytest
import torch
from helpers import script

from stylegan2ada_bmc.errors import InputError
from stylegan2ada_bmc.runtime import cuda_support
from stylegan2ada_bmc.runtime.devices import choose_device

OLD_DRIVER = """
extern "C" {
int nvmlInit() { return 0; }
int nvmlDeviceGetCount_v2(int* count) { *count = 1; return 0; }
int cuInit(int) { return 0; }
int cuDriverGetVersion(int* version) { *version = 12020; return 0; }
}
"""
CUDA_12 = ["sm_50", "sm_60", "sm_70", "sm_75", "sm_80", "sm_86", "sm_90"]
CUDA_13 = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120"]


@pytest.fixture(scope="module")
def old_driver(tmp_path_factory):
    """An environment in which the real torch finds one card, under a driver for CUDA 12.2."""
    if sys.platform != "linux" or int((torch.version.cuda or "0").partition(".")[0]) < 13:
        pytest.skip("this torch is not built for CUDA 13")
    folder = tmp_path_factory.mktemp("driver")
    for name in ("libcuda.so.1", "libnvidia-ml.so.1"):
        line = ["c++", "-shared", "-fPIC", "-x", "c++", "-", "-o", folder / name]
        subprocess.run(line, input=OLD_DRIVER, text=True, check=True)
    return os.environ | {"LD_LIBRARY_PATH": str(folder), "CUDA_VISIBLE_DEVICES": "0"}


def test_a_driver_that_is_too_old_stops_the_run_and_says_what_to_install(old_driver, tmp_path):
    result = script("train.py", "--cfg=demo", "--kimg=0.1", env=old_driver, cwd=tmp_path)
    assert result.returncode == 1
    (line,) = result.stderr.splitlines()
    assert "driver is for CUDA 12.2, too old" in line
    assert "/whl/cu126" in line
    assert not any(tmp_path.iterdir())


def test_a_card_that_is_hidden_on_purpose_is_no_error(old_driver):
    code = "from stylegan2ada_bmc.runtime.devices import choose_device; print(choose_device())"
    environment = old_driver | {"CUDA_VISIBLE_DEVICES": ""}
    assert subprocess.check_output([sys.executable, "-c", code], env=environment, text=True) == "cpu\n"


@pytest.mark.parametrize("name", ["auto", "cuda"])
def test_a_torch_without_cuda_beside_a_card_is_named(monkeypatch, name):
    monkeypatch.setattr(torch.version, "cuda", None)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "_device_count_nvml", lambda: 1)
    with pytest.raises(InputError, match=r"built without CUDA.*/whl/cu130.*--device=cpu"):
        choose_device(name)
    assert choose_device("cpu").type == "cpu"


def test_a_driver_that_does_not_answer_is_named(monkeypatch, tmp_path):
    def init():
        raise RuntimeError("Unexpected error from cudaGetDeviceCount().\nError 804: forward compatibility")

    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "_device_count_nvml", lambda: -1)
    monkeypatch.setattr(torch.cuda, "init", init)
    monkeypatch.setattr(cuda_support, "DEVICE_FILES", tmp_path)
    assert choose_device().type != "cuda"
    (tmp_path / "nvidia0").touch()
    with pytest.raises(InputError, match=r"reboot.*Error 804"):
        choose_device()


@pytest.mark.parametrize(
    ("built", "card", "wanted"),
    [
        (CUDA_13, (7, 0), "cu126"),
        (CUDA_12, (12, 0), "cu130"),
        (CUDA_12, (7, 0), None),
        (CUDA_13, (8, 9), None),
        (["sm_80", "compute_80"], (12, 0), None),
    ],
)
def test_a_card_that_torch_has_no_code_for_is_refused(monkeypatch, built, card, wanted):
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: built)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: card if device.index else (8, 0))
    if wanted:
        with pytest.raises(InputError, match=f"no code for cuda:1.*/whl/{wanted}"):
            choose_device("auto", 2)
    else:
        assert choose_device("auto", 2) == torch.device("cuda", 0)
