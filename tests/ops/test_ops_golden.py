"""Every op on every back end against upstream's values, gradients and second gradients."""

import pytest
import torch
from golden import Golden, assert_near, cases

from stylegan2ada_bmc import ops


def call(case, args, t):
    kind = case.partition("/")[0]
    if kind == "upfirdn2d":
        return ops.upfirdn2d(t["x"], t.get("f"), **args)
    if kind == "bias_act":
        return ops.bias_act(t["x"], t.get("b"), **args)
    if kind == "conv":
        return ops.resampling_conv(t["x"], t["weight"], t["f"], args["up"], args["down"])
    x, scale, noise = ops.modulate(t["x"], t["styles"]), None, t.get("noise")
    if args["demodulate"]:
        y, scale = ops.styled_conv(x, t["weight"], t["styles"], t.get("f"), args["up"])
    else:
        y = ops.resampling_conv(x, ops.scaled_weight(t["weight"], x), t.get("f"), args["up"])
    return ops.styled_act(y, ops.Terms(scale, None, None if noise is None else x.new_ones(()), noise))[0]


@pytest.mark.parametrize("case", cases("ops"))
def test_values_and_two_orders_of_gradient(case, device):
    data = Golden("ops", f"{case}/")
    for layout in (torch.contiguous_format, torch.channels_last)[: 1 + (data["x"].ndim == 4)]:
        tensors = {
            name: data[name].to(device) for name in ("x", "f", "b", "weight", "styles", "noise", "dy") if name in data
        }
        tensors["x"] = tensors["x"].contiguous(memory_format=layout)
        leaves = {name: tensor.requires_grad_() for name, tensor in tensors.items() if name != "f"}
        y = call(case, data.json("args"), tensors)
        assert_near(y, data["y"], 1e-5, "y")

        first = [name for name in leaves if name != "dy"]
        grads = torch.autograd.grad(y, [leaves[name] for name in first], leaves["dy"], create_graph=True)
        for name, grad in zip(first, grads, strict=True):
            assert_near(grad, data[f"grad_{name}"], 1e-5, f"grad_{name}")

        second = [name for name in leaves if name != "noise"]
        grads = torch.autograd.grad(grads[0].square().sum() / 2, [leaves[name] for name in second], allow_unused=True)
        for name, grad in zip(second, grads, strict=True):
            assert_near(grad, data[f"grad2_{name}"], 1e-5, f"grad2_{name}")
