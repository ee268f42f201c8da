"""The rules of the count, on work whose figures are plain."""

import pytest
import torch

from benchmarks.count import model, sides
from benchmarks.count.tally import Tally
from stylegan2ada_bmc import ops
from stylegan2ada_bmc.config.resolve import resolve
from stylegan2ada_bmc.config.settings import Settings
from stylegan2ada_bmc.config.shape import DatasetInfo


def test_an_operation_and_a_kernel_move_each_tensor_once_and_views_are_free():
    x, bias, weight = (torch.empty(shape, device="meta") for shape in ((2, 5, 8, 8), (5,), (7, 5, 3, 3)))
    with Tally(8, 2) as tally, sides.our_kernels(tally):
        x.transpose(2, 3) + bias[:, None, None]
        ops.bias_act(x, bias, act="lrelu")
        torch.conv2d(x, weight, padding=1)
    found = [(launch.name, launch.bytes, launch.flop) for launch in tally.launches[:3]]
    assert found == [
        ("add", 2 * x.nbytes + bias.nbytes, 0),
        ("bias_act", 2 * x.nbytes + bias.nbytes, 0),
        ("convolution", x.nbytes + weight.nbytes + 4 * 2 * 7 * 64, 2 * 2 * 64 * weight.numel()),
    ]


def test_joined_passes_do_the_same_arithmetic_in_fewer_launches():
    settings = resolve(Settings(cfg="cifar", data="none", cmax=8, mapping_layers=1), 8)
    apart, joined = (sides.ours(settings.derive(joined_passes=n), DatasetInfo(1, 8, 8, 3, 0)) for n in (1, 2))
    assert joined.total.flop == pytest.approx(apart.total.flop)
    assert joined.total.launches == pytest.approx(apart.total.launches / 2, rel=0.02)
    G, D = (joined.phases[name].gradient_bytes for name in ("Gmain", "Dmain"))
    assert joined.exchanged_bytes == G + D * 17 / 16
    assert model.exchange_seconds(joined, 1) == 0 < model.exchange_seconds(joined, 8)
