"""The styled_act kernel against the float64 reference."""

import math

import pytest
import torch
from golden import assert_near
from hypothesis import given
from hypothesis import strategies as st
from test_kernels import ARRANGEMENTS, TOLERANCES, arrangements, dtypes, eighths, per_backend, shapes

from stylegan2ada_bmc import ops
from stylegan2ada_bmc.ops import styled_activation

TERMS = ("scale", "bias", "strength")


def operands(shape):
    """With the bias, the sum is an odd number of 32nds, and so never on a kink or a clamp."""
    rows = {name: eighths(shape[:2], seed) for seed, name in enumerate(("scale", "first", "second"), 1)}
    rows["scale"] = (2 * rows["scale"]).round() / 2
    return {"x": eighths(shape), "bias": eighths(shape[1:2], 4) + 1 / 32, "strength": torch.tensor(0.5).double()} | rows


def derivatives(tensors, noise, branches, read, **options):
    """The values, every gradient of those that are `read`, and the gradients' own by each input and cotangent."""
    leaves = {name: tensor.detach().requires_grad_() for name, tensor in tensors.items()}
    terms = ops.Terms(*map(leaves.get, TERMS), noise if "strength" in leaves else None)
    values = ops.styled_act(leaves["x"], terms, [leaves.get(name) for name in branches], **options)
    grads = [eighths(values[0].shape, 5 + index).to(values[0]).requires_grad_() for index in read]
    inputs, outputs = list(leaves.values()), [values[index] for index in read]
    first = torch.autograd.grad(outputs, inputs, grads, create_graph=True, materialize_grads=True)
    total = sum((part * eighths(part.shape, 7 + index).to(part)).sum() for index, part in enumerate(first))
    return *values, *first, *torch.autograd.grad(total, inputs + grads, materialize_grads=True)


def assert_as_the_reference(device, dtype, arrangement, tensors, noise, *arguments, **options):
    stored = {name: tensor.to(device, torch.float32) for name, tensor in tensors.items()}
    stored["x"] = ARRANGEMENTS[arrangement](stored["x"].to(dtype))
    expected = derivatives(tensors, noise, *arguments, **options)
    found = derivatives(stored, noise.to(device, torch.float32), *arguments, **options)
    assert found[0].dtype == dtype
    for index, (got, wanted) in enumerate(zip(found, expected, strict=True)):
        # A sum is float32 throughout. Its terms may cancel, so it is judged on the scale of their norm.
        floor = 0 if got.ndim == 4 else math.sqrt(tensors["x"].numel() / got.numel())
        assert_near(got, wanted, TOLERANCES[got.dtype], f"result {index}", floor)


@per_backend
@given(
    shape=shapes,
    dtype=dtypes,
    arrangement=arrangements,
    act=st.sampled_from(["lrelu", "lrelu", "relu", "linear"]),
    clamp=st.sampled_from([None, 3.0]),
    absent=st.sets(st.sampled_from(["scale", "strength", "first", "second"]), max_size=2),
    shared_noise=st.booleans(),
    read=st.sampled_from([(1, [0]), (2, [0, 1]), (2, [0, 1]), (2, [0]), (2, [1])]),
)
def test_values_and_two_orders_of_gradient(
    kernel_device, shape, dtype, arrangement, act, clamp, absent, shared_noise, read
):
    branches = ("first", "second")[: read[0]]
    kept = {"x", *TERMS, *branches} - absent
    tensors = {name: tensor for name, tensor in operands(shape).items() if name in kept}
    noise = eighths(shape[2:] if shared_noise else (shape[0], 1, *shape[2:]), 6)
    options = {"act": act, "gain": 2.0, "clamp": clamp}
    assert_as_the_reference(kernel_device, dtype, arrangement, tensors, noise, branches, read[1], **options)


@pytest.mark.parametrize("arrangement", ["contiguous", "channels_last"])
@pytest.mark.parametrize(("shape", "chunks"), [((2, 12, 9, 31), 2), ((2, 3, 5, 7), 13), ((1, 260, 3, 3), 9)])
def test_planes_that_are_shared_among_workers(kernel_device, monkeypatch, arrangement, shape, chunks):
    monkeypatch.setattr(styled_activation, "_chunks", lambda *_: chunks)
    arguments = operands(shape), eighths((shape[0], 1, *shape[2:]), 6), ("first", "second"), [0, 1]
    assert_as_the_reference(kernel_device, torch.float16, arrangement, *arguments, act="lrelu")


@pytest.mark.parametrize("arrangement", ["contiguous", "channels_last"])
def test_the_sums_have_the_same_bits_with_any_number_of_threads(arrangement):
    ops.set_backend("native")
    rng, before = torch.Generator().manual_seed(0), torch.get_num_threads()
    tensors = {name: torch.randn(part.shape, generator=rng) for name, part in operands((2, 24, 61, 53)).items()}
    tensors["x"], noise = ARRANGEMENTS[arrangement](tensors["x"]), torch.randn(61, 53, generator=rng)
    results = []
    try:
        for threads in (1, 3):
            torch.set_num_threads(threads)
            results.append(derivatives(tensors, noise, ("first", "second"), [0, 1], act="lrelu"))
    finally:
        torch.set_num_threads(before)
    assert all(map(torch.equal, *results))


def test_what_the_kernel_lacks_is_computed_without_it(kernel_device):
    tensors, noise = operands((2, 3, 4, 5)), eighths((4, 5), 6)
    arguments = kernel_device, torch.float32, "contiguous"
    assert_as_the_reference(*arguments, tensors, noise, ("first", "second"), [0, 1], act="swish")
    one_style_for_all = tensors | {"first": tensors["first"][:1]}
    assert_as_the_reference(*arguments, one_style_for_all, noise, ("first", "second"), [0, 1], act="lrelu")
    x, plane = torch.zeros(2, 3, 4, 5, device=kernel_device), torch.zeros(4, 5, device=kernel_device).requires_grad_()
    ops.styled_act(x, ops.Terms(strength=x.new_full((), 0.5), noise=plane))[0].sum().backward()
    assert (plane.grad == 3).all()


def test_nan_is_not_hidden_by_the_clamp(device):
    x = torch.full((1, 1, 1, 1), math.nan, device=device)
    assert ops.styled_act(x, ops.Terms(), act="lrelu", clamp=1.0)[0].isnan().all()


def test_a_third_derivative_is_refused(kernel_device):
    x, styles = torch.ones(1, 2, 2, 2, device=kernel_device), torch.ones(1, 2, device=kernel_device).requires_grad_()
    value = ops.styled_act(x, ops.Terms(scale=styles), [styles])[0]
    for _ in range(2):
        (value,) = torch.autograd.grad(value.square().sum(), styles, create_graph=True)
    with pytest.raises(NotImplementedError, match="third derivative"):
        value.sum().backward()


def test_arguments_that_would_read_out_of_bounds_are_refused(device):
    x = torch.zeros(2, 3, 4, 4, device=device)
    with pytest.raises(ValueError, match="3 numbers"):
        ops.styled_act(x, ops.Terms(bias=x.new_zeros(2)))
    with pytest.raises(ValueError, match="one reader or two"):
        ops.styled_act(x, ops.Terms(), [None] * 3)
    with pytest.raises(ValueError, match="all its tensors on"):
        ops.modulate(x, torch.ones(2, 3, device="meta"))
    for terms in (ops.Terms(scale=x.new_ones(2, 2)), ops.Terms(strength=x.new_ones(()), noise=x.new_ones(3, 3))):
        with pytest.raises(RuntimeError, match="must match"):
            ops.styled_act(x, terms)
