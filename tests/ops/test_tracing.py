"""torch.jit.trace, torch.export and torch.compile on the networks that load_generator returns."""

import warnings

import pytest
import torch
from exported_networks import discriminator, disturbed, generator, inputs, saved
from golden import assert_near

from stylegan2ada_bmc import load_generator
from stylegan2ada_bmc.models import dcgan, fastgan, resnet, sngan

PLAIN = {"img_resolution": 8, "img_channels": 3, "channel_max": 4, "c_dim": 2}
GENERATORS = {
    "stylegan2": lambda: generator(img_resolution=8, c_dim=2, start_grid=(3, 2), conv_clamp=256),
    "dcgan": lambda: disturbed(dcgan.DcganGeneratorConfig(**PLAIN)),
    "fastgan": lambda: disturbed(fastgan.FastganConfig(**PLAIN)),
    "resnet": lambda: disturbed(resnet.ResnetGeneratorConfig(**PLAIN)),
    "sngan": lambda: disturbed(sngan.SnganGeneratorConfig(**PLAIN)),
}


@pytest.fixture(params=GENERATORS)
def G(request, tmp_path):
    return load_generator(saved(tmp_path / "net.safetensors", GENERATORS[request.param]()))


@pytest.fixture(autouse=True)
def nothing_compiled():
    torch.compiler.reset()


def assert_same_images(recorded, G):
    """At another batch size than the recording's, and with the same random noise."""
    images = []
    for network in (recorded, G):
        torch.manual_seed(1)
        images.append(network(*inputs(G, 5)))
    assert_near(*images, 1e-5)


def test_a_saved_trace_gives_the_images(G, tmp_path):
    with warnings.catch_warnings(action="error", category=torch.jit.TracerWarning):
        torch.jit.trace(G, inputs(G, 2), check_trace=False).save(tmp_path / "traced.pt")
    assert_same_images(torch.jit.load(tmp_path / "traced.pt"), G)


def test_an_exported_program_gives_the_images(G):
    batch = {0: torch.export.Dim.DYNAMIC}
    assert_same_images(torch.export.export(G, inputs(G, 2), dynamic_shapes=(batch, batch)).module(), G)


def test_a_generator_that_is_being_tuned_can_be_exported():
    G = generator(img_resolution=4).requires_grad_()
    exported = torch.export.export(G, inputs(G, 5)).module()
    assert_same_images(exported, G)


def test_a_generator_compiles_into_one_graph(G):
    assert_same_images(torch.compile(G, backend="eager", fullgraph=True), G)


def penalty_gradients(network, call, x):
    x = x.clone().requires_grad_()
    y = call(x)
    (slope,) = torch.autograd.grad(y.square().sum(), x, create_graph=True)
    leaves = [x, *(weight for weight in network.parameters() if weight.requires_grad)]
    return torch.autograd.grad(slope.square().sum() + 0 * y.sum(), leaves, materialize_grads=True)


@pytest.mark.parametrize(
    ("build", "shape", "trained"),
    [
        (lambda: discriminator(img_resolution=8), (4, 3, 8, 8), True),
        (lambda: disturbed(resnet.ResnetDiscriminatorConfig(**PLAIN | {"c_dim": 0})), (4, 3, 8, 8), True),
        (lambda: generator(img_resolution=8, use_noise=False).synthesis, (2, 4, 6), True),
        (lambda: generator(img_resolution=8, use_noise=False), (2, 6), False),
    ],
    ids=["R1", "R1 of a ResNet", "path length", "frozen"],
)
def test_compiling_keeps_a_penalty_s_gradients(build, shape, trained):
    network, x = build().requires_grad_(trained), torch.randn(shape)
    expected = penalty_gradients(network, network, x)
    assert expected[0].any()
    found = penalty_gradients(network, torch.compile(network, backend="aot_eager"), x)
    torch.testing.assert_close(found, expected, rtol=0, atol=0)
