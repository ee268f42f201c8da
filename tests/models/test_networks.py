"""The networks, and the gradients of the engine's own four phases, against upstream's."""

from functools import partial

import pytest
import torch
from golden import Golden, assert_near

from stylegan2ada_bmc import loss, ops
from stylegan2ada_bmc.augment import AugmentPipe
from stylegan2ada_bmc.config.settings import Settings
from stylegan2ada_bmc.engine.phases import Objectives, Pass
from stylegan2ada_bmc.engine.streams import Streams
from stylegan2ada_bmc.models import Arithmetic, Discriminator, DiscriminatorConfig, Generator, GeneratorConfig
from stylegan2ada_bmc.models.discriminator import with_minibatch_std
from stylegan2ada_bmc.snapshots.upstream_arguments import config_for

each_net = pytest.mark.parametrize("name", ["nets-rgb", "nets-cond", "nets-grey"])
each_layout = pytest.mark.parametrize("channels_last", [False, True])


def load(name, device, arithmetic, **changes):
    data = Golden(name)
    G = Generator(
        config_for(
            "Generator",
            data.json("G_kwargs") | {"synthesis_kwargs": data.json("G_kwargs")["synthesis_kwargs"] | changes},
        ),
        arithmetic,
    )
    D = Discriminator(config_for("Discriminator", data.json("D_kwargs") | changes), arithmetic)
    G.load_state_dict(Golden(name, "G/").tensors())
    D.load_state_dict(Golden(name, "D/").tensors())
    return data, G.to(device), D.to(device), *(data[key].to(device) for key in ("z", "c", "real", "real_c"))


@each_net
@each_layout
def test_outputs(name, channels_last, device):
    data, G, D, z, c, real, real_c = load(name, device, Arithmetic(channels_last=channels_last))
    G.eval()
    real.requires_grad_()
    ws, logits_real = G.mapping(z, c), D(real, real_c)
    image = G.synthesis(ws, "const")
    half = ws[: len(z) // 2]
    found = {
        "ws": ws,
        "ws_psi07": G.mapping(z, c, 0.7),
        "ws_psi07_cutoff3": G.mapping(z, c, 0.7, 3),
        "img": image,
        "img_psi07": G(z, c, truncation_psi=0.7, noise_mode="const"),
        "img_no_noise": G.synthesis(ws[:2], "none"),
        "img_mixed": G.synthesis(data["ws_mixed"].to(device), "const"),
        "logits_fake": D(image, c),
        "logits_real": logits_real,
        "loss_G": loss.OBJECTIVES["logistic"].generator(logits_real, D(image, c)),
        "loss_D": loss.OBJECTIVES["logistic"].discriminator(logits_real, D(image, c)),
        "r1_grad": loss.gradient(logits_real, real),
        "r1_penalty": loss.squared_gradient(logits_real, real),
        "pl_lengths": loss.path_length(G.synthesis(half, "const"), half, data["pl_noise"].to(device)),
    }
    G.train().mapping(z, c)
    for key, value in (found | {"w_avg_after": G.mapping.w_avg}).items():
        assert_near(value, data[key], 1e-4, key)


def phase_gradients(name, device, arithmetic, stored_as=torch.float32, **changes):
    data, G, D, z, c, real, real_c = load(name, device, arithmetic, **changes)
    for parameter in (*G.parameters(), *D.parameters()):
        parameter.data = parameter.data.to(stored_as).float()
    G.synthesis.forward = partial(G.synthesis.forward, noise_mode="const")
    penalty = loss.PathLengthPenalty().to(device)
    penalty.a.fill_(data["pl_mean_before"].item())
    settings = Settings(gamma=data.json("loss_kwargs")["r1_gamma"], style_mixing=0, batch_gpu=len(real))
    streams = Streams(0, 0, device)
    objectives = Objectives(settings, G, D, AugmentPipe([]), penalty, [], streams)
    objectives.half = arithmetic.half or torch.float32
    objectives.normal = lambda *shape: z[: shape[0]] if len(shape) == 2 else data["pl_noise"].to(device)

    for phase in objectives.phases():
        parameters = dict({"G": G, "D": D}[phase.network].named_parameters())
        scalar, logged = phase.objective(
            Pass(real, real_c, fake_labels=c[: phase.drawn_labels] if phase.drawn_labels else None)
        )
        gradients = torch.autograd.grad(scalar, list(parameters.values()), materialize_grads=True)
        found, expected = dict(zip(parameters, gradients, strict=True)), Golden(name, f"grad/{phase.name}/").tensors()
        assert found.keys() == expected.keys()
        yield phase, found, expected, logged | {"pl_mean": penalty.a}


@each_net
@each_layout
def test_gradients_of_all_four_phases(name, channels_last, device):
    data = Golden(name)
    for phase, found, expected, logged in phase_gradients(name, device, Arithmetic(channels_last=channels_last)):
        largest = max(gradient.abs().max() for gradient in expected.values())
        for key, gradient in found.items():
            assert_near(gradient, expected[key], 2e-4, f"{phase.name} {key}", floor=0.01 * largest)
        if phase.name == "Greg":
            assert_near(logged["Loss/pl_penalty"], data["pl_penalty"], 1e-4)
            assert_near(logged["pl_mean"], data["pl_mean_after"], 1e-4)


@pytest.mark.parametrize("device", ["reference", "cpu"], indirect=True)
def test_bfloat16_disturbs_gradients_about_as_much_as_rounding_the_weights(device):
    """Any rounding moves a few activations across the ramp's kink, so single entries cannot be compared."""

    def worst_error(arithmetic, stored_as):
        errors = []
        for name in ("nets-rgb", "nets-cond", "nets-grey"):
            for _, *sides, _ in phase_gradients(name, device, arithmetic, stored_as, num_fp16_res=4):
                found, expected = (torch.cat([side[key].flatten() for key in sides[0]]) for side in sides)
                errors.append((found - expected).norm() / expected.norm())
        return max(errors)

    control = worst_error(Arithmetic(), torch.bfloat16)
    assert 1e-3 < worst_error(Arithmetic(half=torch.bfloat16), torch.float32) < 1.5 * control


@each_net
def test_mixed_precision(name, device):
    data, G, D, z, c, real, real_c = load(name, device, Arithmetic(half=torch.float16), num_fp16_res=4)
    types = {}
    for label, block in [*G.synthesis.named_children(), *D.named_children()]:
        block.register_forward_pre_hook(lambda _, inputs, label=label: types.update({label: inputs[0].dtype}))
    assert_near(G(z, c, noise_mode="const"), data["img"], 2e-2)
    assert_near(D(real, real_c), data["logits_real"], 2e-2)
    assert types.pop("b4") == torch.float32
    assert set(types.values()) == {torch.float16}
    assert_near(G(z, c, noise_mode="const", force_fp32=True), data["img"], 1e-4)


def test_float16_covers_the_top_resolutions():
    config = GeneratorConfig(img_resolution=256, img_channels=3, num_fp16_res=4)
    assert [size for size in config.resolutions if config.allows_half(size)] == [32, 64, 128, 256]


@pytest.mark.parametrize("architecture", ["orig", "skip", "resnet"])
@pytest.mark.parametrize("resolution", [4, 16])
def test_every_parameter_of_every_architecture_is_used(architecture, resolution):
    shape = {
        "img_resolution": resolution,
        "img_channels": 3,
        "c_dim": 2,
        "channel_max": 8,
        "architecture": architecture,
    }
    G, D = Generator(GeneratorConfig(z_dim=4, w_dim=4, **shape)), Discriminator(DiscriminatorConfig(**shape))
    labels = torch.eye(2).repeat(2, 1)
    D(G(torch.randn(4, 4), labels), labels).sum().backward()
    assert [name for net in (G, D) for name, value in net.named_parameters() if not value.grad.any()] == []


def test_an_orig_generator_is_a_skip_generator_that_paints_only_at_the_top():
    shape = {"img_resolution": 16, "img_channels": 3, "channel_max": 8, "z_dim": 4, "w_dim": 4}
    orig, skip = (Generator(GeneratorConfig(architecture=name, **shape)) for name in ("orig", "skip"))
    missing, unexpected = skip.load_state_dict(orig.state_dict(), strict=False)
    assert not unexpected
    assert {name.split(".affine")[0].removesuffix(".weight").removesuffix(".bias") for name in missing} == {
        "synthesis.b4.torgb",
        "synthesis.b8.torgb",
    }
    for block in (skip.synthesis.b4, skip.synthesis.b8):
        torch.nn.init.zeros_(block.torgb.weight)
    z = torch.randn(2, 4)
    assert torch.equal(orig(z, noise_mode="const"), skip(z, noise_mode="const"))


def test_freezing_counts_layers_from_the_top_and_spares_the_last_block():
    def frozen(count):
        D = Discriminator(DiscriminatorConfig(img_resolution=16, img_channels=3, channel_max=4, freeze_layers=count))
        return [name.removesuffix(".weight") for name, _ in D.named_buffers() if name.endswith(".weight")]

    assert frozen(5) == ["b16.fromrgb", "b16.conv0", "b16.conv1", "b16.skip", "b8.conv0"]
    assert frozen(99) == [*frozen(5), "b8.conv1", "b8.skip"]


def test_a_minibatch_std_group_that_does_not_divide_the_batch_shrinks():
    x = torch.randn(6, 2, 4, 4)
    assert torch.equal(with_minibatch_std(x, 4, 1), with_minibatch_std(x, 3, 1))


def test_hooks_on_a_generators_layers_see_and_change_unmodulated_features(device):
    _, G, _, z, c, *_ = load("nets-rgb", device, Arithmetic())
    expected, block, seen = G(z, c, noise_mode="const"), G.synthesis.b8, {}
    block.conv0.register_forward_hook(lambda _, __, y: seen.update(given=y))
    block.conv1.register_forward_pre_hook(lambda _, inputs: seen.update(taken=inputs[0]))
    assert_near(G(z, c, noise_mode="const"), expected, 1e-5)
    assert seen["given"] is seen["taken"]
    G.synthesis.b4.torgb.forward = lambda x, w: x.new_full((len(x), 3, 4, 4), torch.nan)
    assert G(z, c).isnan().all()


def test_a_styled_layer_keeps_two_tensors_of_features_for_its_gradient():
    ops.set_backend("native")
    G, kept = Generator(GeneratorConfig(img_resolution=8, img_channels=3, channel_max=5, z_dim=4, w_dim=4)), {}
    with torch.autograd.graph.saved_tensors_hooks(lambda x: kept.setdefault((x.data_ptr(), x.shape), x), lambda x: x):
        G(torch.randn(2, 4))
    assert sum(shape == (2, 5, 8, 8) for _, shape in kept) == 4
