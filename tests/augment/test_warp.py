"""The warp's kernel and its reference with fixed shapes, against the plain reference in float64."""

import math

import pytest
import torch
from golden import assert_near
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from stylegan2ada_bmc import ops
from stylegan2ada_bmc.augment import PIPELINES, AugmentPipe, geometry
from stylegan2ada_bmc.ops import affine
from stylegan2ada_bmc.ops.build import KernelError
from stylegan2ada_bmc.ops.selfcheck import check_kernels

TAPS = torch.tensor(geometry.SYM6)
per_backend = settings(
    max_examples=30, suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.differing_executors]
)
on_the_cuda_source = pytest.mark.parametrize("kernel_device", ["cuda-on-host", "cuda"], indirect=True)
shapes = st.tuples(st.just(3), st.sampled_from([1, 3, 4]), st.integers(2, 13), st.integers(2, 19))


def noise(shape, seed):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def wild_warp(shape, seed):
    """Maps that read every reflection and beyond, the first along the axes, and margins that cut what they read."""
    count, _, height, width = shape
    maps = noise((count, 2, 3), seed) * torch.tensor([1, 1, 4])
    maps[0, :, :2] = torch.tensor([[1, 0], [0, -1.5]]).roll(seed, 0)
    shares = (0.6 + noise(4, seed + 1) / 2).clamp(0, 1)
    return affine.Warp(maps, (shares * torch.tensor([width - 1, width - 1, height - 1, height - 1])).round(), TAPS)


def derivatives(function, images, warp):
    """The value, the gradient, and the gradient's own gradient by the cotangent, as R1 needs it."""
    x = images.detach().requires_grad_()
    y = function(x, affine.Warp(*(part.to(x) for part in warp)))
    dy = noise(y.shape, 1).to(y).requires_grad_()
    (first,) = torch.autograd.grad(y, x, dy, create_graph=True)
    return y, first, *torch.autograd.grad(first, dy, noise(x.shape, 2).to(x))


def assert_warps_as_the_reference(function, images, warp):
    expected = derivatives(affine.reference, images.cpu().double(), warp)
    for index, (got, wanted) in enumerate(zip(derivatives(function, images, warp), expected, strict=True)):
        assert_near(got, wanted, 2e-5, f"result {index}")


@on_the_cuda_source
@per_backend
@given(shape=shapes, seed=st.integers(0, 10**6), channels_last=st.booleans())
def test_the_kernel(kernel_device, shape, seed, channels_last):
    layout = torch.channels_last if channels_last else torch.contiguous_format
    images = noise(shape, seed).to(kernel_device, memory_format=layout)
    assert_warps_as_the_reference(ops.read_enlarged, images, wild_warp(shape, seed))


@on_the_cuda_source
def test_the_kernel_takes_maps_that_have_no_inverse(kernel_device):
    maps = torch.tensor([[[0, 0, 1], [0, 0, 0]], [[1, 2, 0], [0.5, 1, 0]], [[0, 1, 0], [0, 1, 2]]])
    warp = affine.Warp(maps, torch.tensor([3.0, 4, 0, 2]), TAPS)
    assert_warps_as_the_reference(ops.read_enlarged, noise((3, 3, 4, 5), 0).to(kernel_device), warp)


@on_the_cuda_source
@pytest.mark.parametrize("value", [math.nan, math.inf, -1e30])
def test_a_broken_map_harms_no_other_image(kernel_device, value):
    images, warp = noise((3, 3, 6, 6), 0).to(kernel_device), wild_warp((3, 3, 6, 6), 0)
    expected = derivatives(ops.read_enlarged, images, warp)
    warp.maps[1] = value
    for got, wanted in zip(derivatives(ops.read_enlarged, images, warp), expected, strict=True):
        assert torch.equal(got[::2], wanted[::2])


@on_the_cuda_source
def test_with_the_kernel_nothing_is_padded(kernel_device, monkeypatch):
    ops.describe_backend(kernel_device)
    monkeypatch.setattr(torch.nn.functional, "pad", lambda *_: pytest.fail("padded"))
    images = torch.ones(1, 3, 260, 8, device=kernel_device)
    assert_near(AugmentPipe(PIPELINES["bgc"]).to(kernel_device)(images), images.cpu(), 1e-5)


@per_backend
@given(shape=shapes, seed=st.integers(0, 10**6), at_once=st.sampled_from([1, 10**9]))
def test_fixed_shapes_give_the_same_warp(monkeypatch, shape, seed, at_once):
    monkeypatch.setattr(affine, "_ENLARGED_AT_ONCE", at_once)
    assert_warps_as_the_reference(affine.fixed_shape_reference, noise(shape, seed), wild_warp(shape, seed))


def test_large_images_need_no_value_on_the_host():
    images = torch.empty(2, 3, 1024, 1024, device="meta", requires_grad=True)
    moved = AugmentPipe(PIPELINES["bgc"], 0.5).to("meta")(images)
    assert moved.shape == torch.autograd.grad(moved.sum(), images)[0].shape == images.shape


def test_arguments_that_would_read_out_of_bounds_are_refused():
    with pytest.raises(ValueError, match="each of 4 images"):
        ops.read_enlarged(torch.zeros(4, 3, 6, 6), wild_warp((3, 3, 6, 6), 0))


@pytest.mark.parametrize("adjoint", [0, 1])
def test_the_start_up_check_finds_a_fault_in_either_direction(cuda_on_host, monkeypatch, adjoint):
    run = cuda_on_host.run

    def swap_the_axes(name, op, device):
        if name == "warp" and op.adjoint == adjoint:
            op.height, op.width = op.width, op.height
        run(name, op, device)

    monkeypatch.setattr(cuda_on_host, "run", swap_the_axes)
    with pytest.raises(KernelError, match="warp differs"):
        check_kernels(cuda_on_host, torch.device("cpu"))
