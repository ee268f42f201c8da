"""The kernels against the float64 reference, over shapes, layouts and storage types."""

import math

import pytest
import torch
from golden import assert_near
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

from stylegan2ada_bmc import ops
from stylegan2ada_bmc.ops.activation import ACTIVATIONS

# A few roundings of the storage type: its epsilon is 1e-7, 1e-3 or 8e-3.
TOLERANCES = {torch.float32: 1e-5, torch.float16: 4e-3, torch.bfloat16: 3e-2}
dtypes = st.sampled_from(list(TOLERANCES))
per_backend = settings(suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.differing_executors])

ARRANGEMENTS = {
    "contiguous": lambda x: x,
    "channels_last": lambda x: x.contiguous(memory_format=torch.channels_last),
    "transposed": lambda x: x.transpose(2, 3).contiguous().transpose(2, 3),
    "misaligned": lambda x: torch.cat([x.new_zeros(1), x.flatten()])[1:].view(x.shape),
    "gaps": lambda x: torch.stack([x, x], -1)[..., 0],
}
arrangements = st.sampled_from(list(ARRANGEMENTS))
shapes = st.tuples(st.integers(1, 3), st.sampled_from([1, 3, 8, 17, 32]), st.integers(1, 20), st.integers(1, 40))


def eighths(shape, seed=0):
    """Values that every storage type holds exactly."""
    return torch.randint(-20, 21, shape, generator=torch.Generator().manual_seed(seed)).double() / 8


def derivatives(function, x, *others):
    """The value, the gradient, and the gradient's own gradients by x and by the cotangent."""
    leaves = [tensor.detach().requires_grad_() for tensor in (x, *others)]
    y = function(*leaves)
    dy = eighths(y.shape, 1).to(y).requires_grad_()
    first = torch.autograd.grad(y, leaves, dy, create_graph=True)
    second = torch.autograd.grad(first[0], [leaves[0], dy], eighths(x.shape, 2).to(x), materialize_grads=True)
    return y, *first, *second


@per_backend
@given(
    shape=shapes,
    dtype=dtypes,
    arrangement=arrangements,
    act=st.sampled_from(["lrelu"] * 4 + list(ACTIVATIONS)),
    dim=st.sampled_from([1, 1, 0, 2, -1]),
    clamp=st.sampled_from([None, 3.0]),
)
def test_bias_act(kernel_device, shape, dtype, arrangement, act, dim, clamp):
    if act not in ("linear", "relu", "lrelu"):
        dtype = dtype if clamp is None else torch.float32  # a curve may land within a rounding of the clamp

    def function(x, bias):
        return ops.bias_act(x, bias, dim, act, gain=2.0, clamp=clamp)

    x, bias = eighths(shape), eighths([shape[dim]], 3) + 1 / 16  # the sum is never on a kink
    expected = derivatives(function, x, bias)
    found = derivatives(function, ARRANGEMENTS[arrangement](x.to(kernel_device, dtype)), bias.float().to(kernel_device))
    assert found[0].dtype == dtype
    # The bias gradient is a sum whose terms may cancel, so it is judged on the scale of their norm.
    floors = (0, 0, expected[1].norm().item(), 0, 0)
    for index, (got, wanted, floor) in enumerate(zip(found, expected, floors, strict=True)):
        assert_near(got, wanted, TOLERANCES[dtype], f"result {index}", floor)


@pytest.mark.parametrize("dim", [0, 1, 3])
def test_the_bias_gradient_of_many_planes(kernel_device, dim):
    gradient = eighths((8, 256, 3, 5))
    x = gradient.to(kernel_device, torch.float16, memory_format=torch.channels_last)
    bias = torch.zeros(x.shape[dim], device=kernel_device, requires_grad=True)
    (found,) = torch.autograd.grad(ops.bias_act(x, bias, dim, clamp=256), bias, x)
    assert torch.equal(found.cpu().double(), gradient.movedim(dim, 0).sum((1, 2, 3)))


factors = st.sampled_from([(1, 1), (1, 1), (2, 2), (2, 2), (3, 1), (2, 3)])


@per_backend
@given(
    shape=shapes,
    dtype=dtypes,
    arrangement=arrangements,
    taps=st.sampled_from([(4, 4), (4, 4), (12,), (1, 1), (3, 5), (2,)]),
    up=factors,
    down=factors,
    padding=st.tuples(*[st.integers(-4, 13)] * 4),
    flip=st.booleans(),
)
def test_upfirdn2d(kernel_device, shape, dtype, arrangement, taps, up, down, padding, flip):
    assume(shape[3] * up[0] + sum(padding[:2]) >= taps[-1] and shape[2] * up[1] + sum(padding[2:]) >= taps[0])
    assert_resamples_as_the_reference(
        kernel_device, shape, dtype, arrangement, eighths(taps, 4).float(), up, down, padding, flip
    )


@per_backend
@given(
    shape=shapes,
    dtype=dtypes,
    arrangement=arrangements,
    long=st.booleans(),
    up_and_down=st.sampled_from([(1, 1), (2, 1), (1, 2)]),
    padding=st.tuples(*[st.integers(-4, 13)] * 4),
    flip=st.booleans(),
)
def test_the_separable_filters_of_training(kernel_device, shape, dtype, arrangement, long, up_and_down, padding, flip):
    f = eighths([12], 4) if long else eighths((4, 1), 5) * eighths([4], 6)
    assume(min(shape[3] * up_and_down[0] + sum(padding[:2]), shape[2] * up_and_down[0] + sum(padding[2:])) >= len(f))
    assert_resamples_as_the_reference(kernel_device, shape, dtype, arrangement, f.float(), *up_and_down, padding, flip)


def assert_resamples_as_the_reference(kernel_device, shape, dtype, arrangement, f, *arguments):
    def function(x):
        return ops.upfirdn2d(x, f, *arguments, gain=0.5)

    x = eighths(shape)
    found = derivatives(function, ARRANGEMENTS[arrangement](x.to(kernel_device, dtype)))
    assert found[0].dtype == dtype
    for index, (got, wanted) in enumerate(zip(found, derivatives(function, x), strict=True)):
        assert_near(got, wanted, TOLERANCES[dtype], f"result {index}")


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize("dtype", TOLERANCES)
def test_inputs_large_enough_for_threads_keep_their_layout(kernel_device, dtype, layout):
    x, bias, f = eighths((3, 24, 37, 41)), eighths([24], 1), eighths((4, 4), 2)
    stored = x.to(kernel_device, dtype).contiguous(memory_format=layout)
    for function in (
        lambda x: ops.bias_act(x, bias.to(x), act="lrelu"),
        lambda x: ops.upfirdn2d(x, f, padding=2),
        lambda x: ops.enlarge(x, f),
        lambda x: ops.enlarge(x, f[:, :1] * f[0]),
        lambda x: ops.reduce(x, f),
    ):
        assert function(stored).is_contiguous(memory_format=layout)
        assert_near(function(stored), function(x), TOLERANCES[dtype])


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("gain", [1.0, 1.5, 0.3, 1025 / 1024])
def test_every_half_precision_value_rounds_as_in_torch(kernel_device, dtype, gain):
    x = torch.arange(-(2**15), 2**15, dtype=torch.int16).view(dtype)
    found = ops.bias_act(x.to(kernel_device), gain=gain).cpu()
    torch.testing.assert_close(found, (x.float() * gain).to(dtype), rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("dtype", TOLERANCES)
def test_no_gradient_passes_a_clamp_that_the_type_cannot_hold(device, dtype):
    x = torch.tensor([[500.0, -5000.0, 3.0]], dtype=dtype, device=device, requires_grad=True)
    ops.bias_act(x, act="lrelu", gain=1.0, clamp=256 / math.sqrt(2)).sum().backward()
    assert x.grad.tolist() == [[0, 0, 1]]


def test_nan_is_not_hidden_by_the_clamp(device):
    assert ops.bias_act(torch.full((1, 1), math.nan, device=device), act="lrelu", clamp=1.0).isnan().all()


def test_a_ramp_that_changes_sign_has_the_right_gradient(device):
    x = torch.tensor([[2.0, -2.0]], device=device, requires_grad=True)
    ops.bias_act(x, act="lrelu", alpha=-0.5, gain=1.0).sum().backward()
    assert x.grad.tolist() == [[1, -0.5]]


def test_empty_batches(device):
    x = torch.zeros(0, 3, 4, 4, device=device)
    assert ops.bias_act(x, torch.ones(3, device=device)).shape == (0, 3, 4, 4)
    assert ops.enlarge(x, torch.ones(4, 4)).shape == (0, 3, 8, 8)


def test_arguments_that_would_read_out_of_bounds_are_refused(device):
    x = torch.zeros(1, 3, 4, 4, device=device)
    with pytest.raises(ValueError, match="3 numbers"):
        ops.bias_act(x, torch.zeros(2, device=device))
    with pytest.raises(ValueError, match="leaves nothing"):
        ops.upfirdn2d(x, torch.ones(5, 5))
