import pytest
import torch
import torch.nn.functional as F
from golden import assert_near
from torch.autograd import gradcheck, gradgradcheck
from torch.utils._python_dispatch import TorchDispatchMode

from stylegan2ada_bmc import ops
from stylegan2ada_bmc.ops import winograd


def leaf(*shape, seed=0):
    return torch.randn(shape, dtype=torch.float64, generator=torch.Generator().manual_seed(seed)).requires_grad_()


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(("stride", "padding", "groups"), [(1, 1, 1), (2, 0, 1), (2, 1, 2)])
def test_conv_equals_torch_and_has_true_derivatives(stride, padding, groups, transposed):
    x, weight = leaf(2, 2, 4, 5), leaf(2, 2 // groups, 3, 3)

    def function(x, weight):
        return ops.conv2d(x, weight, (stride, stride), (padding, padding), groups, transposed)

    builtin = F.conv_transpose2d if transposed else F.conv2d
    assert torch.equal(function(x, weight), builtin(x, weight, None, stride, padding, groups=groups))
    assert gradcheck(function, (x, weight))
    assert gradgradcheck(function, (x, weight))


def with_two_derivatives(convolve, x, weight):
    x, weight = x.detach().requires_grad_(), weight.detach().requires_grad_()
    y = convolve(x, weight, padding=(1, 1))
    first = torch.autograd.grad(y.square().sum(), (x, weight), create_graph=True)
    return y, *first, *torch.autograd.grad(first[0].square().sum(), (x, weight))


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_winograds_method_is_a_convolution_with_its_derivatives(kernel_device, layout, monkeypatch):
    monkeypatch.setattr(winograd, "is_faster", lambda x, weight: True)
    x, weight = leaf(3, 5, 8, 12), leaf(7, 5, 3, 3, seed=1)
    rounded = x.to(kernel_device, torch.float32, memory_format=layout), weight.to(kernel_device, torch.float32)
    found = with_two_derivatives(ops.conv2d, *rounded)
    assert found[0].is_contiguous(memory_format=layout)
    for value, expected in zip(found, with_two_derivatives(F.conv2d, x, weight), strict=True):
        assert_near(value, expected, 1e-5)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
def test_a_full_width_convolution_on_cuda_keeps_float32s_precision(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    x, weight = leaf(64, 513, 4, 4).cuda(), leaf(512, 513, 3, 3, seed=1).cuda()
    found = with_two_derivatives(ops.conv2d, x.float(), weight.float())
    for value, expected in zip(found, with_two_derivatives(F.conv2d, x, weight), strict=True):
        assert_near(value, expected, 3e-5)  # up to four convolutions in a row; TF32 is off by 3e-4 in one


def test_a_gradient_by_the_images_computes_no_weight_gradient():
    masks = []

    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            if function is torch.ops.aten.convolution_backward.default:
                masks.append(list(args[-1]))
            return function(*args, **(kwargs or {}))

    x, weight = leaf(1, 2, 5, 5), leaf(2, 2, 3, 3)
    with Recorder():
        torch.autograd.grad(ops.conv2d(x, weight).sum(), x, create_graph=True)
    assert masks == [[True, False, False]]


def test_bilinear_reading_has_true_derivatives():
    points = leaf(2, 3, 4, 2).detach()

    def function(images):
        return ops.read_bilinear(images, points).square()

    assert gradcheck(function, leaf(2, 2, 3, 5))
    assert gradgradcheck(function, leaf(2, 2, 3, 5))
