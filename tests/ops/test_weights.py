"""Weights as convolutions take them, and their reuse within a phase."""

import pytest
import torch
from golden import assert_near
from torch import nn
from torch.autograd import gradcheck, gradgradcheck

from stylegan2ada_bmc import ops
from stylegan2ada_bmc.ops.weights import demodulated_weight


@pytest.fixture
def layer():
    torch.manual_seed(0)
    return nn.Conv2d(2, 3, 3)


def features(dtype):
    return torch.zeros(1, 2, 4, 4, dtype=dtype).contiguous(memory_format=torch.channels_last)


@pytest.mark.parametrize("transposed", [False, True])
def test_prepared_weights_have_true_derivatives_and_need_no_further_copy(layer, transposed):
    x, weight = features(torch.float64), layer.double().weight

    def function(weight):
        return *demodulated_weight(weight, x, transposed), ops.scaled_weight(weight, x, 0.3)

    found = function(weight)
    torch.testing.assert_close(found, (weight, weight.square().sum((2, 3)), 0.3 * weight))
    assert (found[0].transpose(0, 1) if transposed else found[0]).is_contiguous(memory_format=torch.channels_last)
    assert gradcheck(function, weight, fast_mode=True)
    assert gradgradcheck(function, weight, fast_mode=True)


@pytest.mark.parametrize("size", [1e-6, 1.0, 1e6])
def test_in_float16_the_demodulated_weight_and_its_gradient_are_right_at_any_size(layer, size):
    weight, probe = (size * layer.weight).detach().requires_grad_(), torch.randn(3, 2, 3, 3)
    kernel, energy = demodulated_weight(weight, features(torch.float16), transposed=False)
    found = kernel * energy.sum(1).rsqrt()[:, None, None, None]
    expected = weight / weight.square().sum((1, 2, 3), keepdim=True).sqrt()
    assert_near(found, expected, 1e-3)
    assert_near(*(torch.autograd.grad(one, weight, probe)[0] for one in (found, expected)), 2e-3)


def test_a_float16_gradient_is_widened_before_it_is_scaled_or_added(layer):
    with ops.reusing_weights(layer):
        uses = [ops.scaled_weight(layer.weight, features(torch.float16), 2.0**-50) for _ in range(2)]
    torch.autograd.backward(uses, [torch.full_like(uses[0], 2.0**15)] * 2)
    assert (layer.weight.grad == 2.0**-34).all()


def test_a_weight_is_reused_only_within_the_block_and_while_it_is_unchanged(layer):
    def prepared(dtype=torch.float16):
        return ops.scaled_weight(layer.weight, features(dtype), 0.5)

    with ops.reusing_weights(layer):
        first = prepared()
        assert prepared().data_ptr() == first.data_ptr()
        assert prepared(torch.float32).dtype == torch.float32
        with torch.no_grad():
            layer.weight.fill_(4)
        assert (prepared() == 2).all()
    layer.weight.data.fill_(6)
    assert (prepared() == 3).all()
    with ops.reusing_weights(layer):
        assert (prepared() == 3).all()
