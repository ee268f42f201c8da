import pytest
import torch
import torch.nn.functional as F
from torch.autograd import gradcheck, gradgradcheck
from torch.utils._python_dispatch import TorchDispatchMode

from stylegan2ada_bmc import ops


def leaf(*shape):
    return torch.randn(shape, dtype=torch.float64, generator=torch.Generator().manual_seed(0)).requires_grad_()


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
