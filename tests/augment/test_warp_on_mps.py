"""The augmentation's warp on Apple's GPU, here a pretend one."""

import subprocess
import sys
from pathlib import Path

import pretend_gpu
import torchgen

BACKWARD = """
import torch
from pretend_gpu import placement
from stylegan2ada_bmc.ops import read_bilinear

images = torch.rand(1, 3, 4, 4, device="mps", requires_grad=True)
warped = read_bilinear(images, torch.rand(1, 4, 4, 2, device="mps"))
(gradient,) = torch.autograd.grad(warped, images, torch.ones(warped.shape, device="mps"))
print(gradient.device.type, bool(placement.waits))
"""


def test_the_warps_gradient_leaves_the_device_only_if_torch_has_no_kernel():
    table = Path(torchgen.__file__).with_name("packaged") / "ATen/native/native_functions.yaml"
    has_kernel = "MPS: grid_sampler_2d_backward_mps" in table.read_text()
    output = subprocess.check_output([sys.executable, "-c", BACKWARD], env=pretend_gpu.environment("mps"), text=True)
    assert output.split() == ["mps", str(not has_kernel)]
