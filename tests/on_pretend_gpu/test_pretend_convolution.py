"""Which convolutions a GPU does by Winograd's method."""

import pytest
import torch
from golden import assert_near

from stylegan2ada_bmc import ops
from stylegan2ada_bmc.ops import winograd
from stylegan2ada_bmc.runtime.devices import without_tf32


@pytest.fixture(autouse=True)
def as_in_training():
    with without_tf32():
        yield


def is_faster(shape=(4, 512, 16, 16), outputs=512, side=3, dtype=torch.float32, device="cuda"):
    x = torch.empty(shape, dtype=dtype, device=device)
    return winograd.is_faster(x, x.new_empty(outputs, shape[1], side, side))


@pytest.mark.parametrize(
    "change",
    [
        {"shape": (3, 512, 16, 16)},
        {"shape": (17, 512, 64, 64)},
        {"shape": (8, 512, 16, 14)},
        {"shape": (4, 256, 16, 16)},
        {"outputs": 256},
        {"side": 1},
        {"dtype": torch.float16},
        {"device": "cpu"},
    ],
)
def test_only_wide_float32_layers_with_whole_tiles(change):
    assert is_faster()
    assert not is_faster(**change)


@pytest.mark.parametrize("library", [torch.backends.cudnn, torch.backends.cuda.matmul], ids=["cudnn", "matmul"])
def test_never_beside_tf32(library):
    library.allow_tf32 = True
    assert not is_faster()


def test_only_on_the_cards_where_it_was_measured(monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (8, 0))
    assert not is_faster()


def test_it_serves_the_value_and_the_images_gradient(monkeypatch):
    convolve, calls = winograd.convolve, []
    monkeypatch.setattr(winograd, "convolve", lambda x, weight: calls.append(len(weight)) or convolve(x, weight))
    torch.manual_seed(0)
    tensors = torch.randn(64, 513, 4, 4), torch.randn(512, 513, 3, 3)
    results = {}
    for device in ("cpu", "cuda"):
        leaves = [tensor.detach().to(device).requires_grad_() for tensor in tensors]
        y = ops.conv2d(*leaves, padding=(1, 1))
        results[device] = y, *torch.autograd.grad(y, leaves, y)
    assert calls == [512, 513]
    for found, expected in zip(results["cuda"], results["cpu"], strict=True):
        assert_near(found, expected, 1e-5)
