"""The controllers against their formulas, with values and gradients worked out by hand in NumPy."""

import copy
import itertools

import numpy as np
import pytest
import torch
from helpers import script
from torch import nn

from stylegan2ada_bmc.controllers import (
    BMC_FORMS,
    BrownianMotion,
    Derivative,
    DiscriminatorPass,
    NegativeFeedback,
    NegativeMomentum,
)
from stylegan2ada_bmc.controllers.negative_feedback import ReplayBuffer

RHO1, RHO2, XI1, XI2 = 0.3, 0.07, -1.2, 0.8
A = np.array([[1.5, -0.4], [-2.0, 0.3], [0.2, 2.5], [0.9, -1.1]])  # two patch logits per sample
B = np.array([[-0.7, 1.9], [0.6, -1.3], [-2.2, 0.1], [1.4, 0.8]])


def leaf(array):
    return torch.tensor(array, requires_grad=True)


def logits_pass(a, b):
    return DiscriminatorPass(a, b)


def bmc(form, **options):
    controller = BrownianMotion(RHO1, RHO2, form, **options).double()
    controller.begin_iteration()
    if form != "drift":
        controller.xi.copy_(torch.tensor([XI1, XI2], dtype=torch.float64))
    return controller


def head():
    layer = nn.Linear(2, 1).double()
    nn.init.constant_(layer.weight, 2.0)
    nn.init.constant_(layer.bias, -3.0)
    return layer


def check(terms, leaves, value, gradients):
    (term,) = terms.values()
    assert term.item() == pytest.approx(value, rel=1e-12)
    for found, expected in zip(torch.autograd.grad(term, leaves), gradients, strict=True):
        np.testing.assert_allclose(found, expected / expected.size, rtol=1e-12)


@pytest.mark.parametrize(
    ("form", "sign", "k1", "k2"),
    [("paper", -1, RHO1 * XI1, RHO2 * XI2), ("folded", 1, RHO1 * 1.2, RHO2 * 0.8)],
)
def test_discriminator_term(form, sign, k1, k2):
    a, b = leaf(A), leaf(B)
    value = np.mean(0.5 * k1 * A**2 + 0.25 * k2 * A**4 + 0.5 * k2 * (A * B) ** 2)
    by_a = k1 * A + k2 * (A**2 + B**2) * A  # the noise of the stochastic equation itself
    by_b = k2 * A**2 * B
    check(bmc(form).discriminator_terms(logits_pass(a, b)), [a, b], sign * value, [sign * by_a, sign * by_b])


def test_paper_generator_term_pairs_with_the_last_steps_real_logits_across_passes():
    controller, k1, k2 = bmc("paper"), RHO1 * XI1, RHO2 * XI2

    def expect(rows, a):
        b = B[rows]
        value = np.mean(0.5 * k1 * b**2 + 0.25 * k2 * b**4 + 0.5 * k2 * (a * b) ** 2)
        fake = leaf(b)
        check(controller.generator_terms(fake, rows.start), [fake], -value, [-(k1 * b + k2 * (a**2 + b**2) * b)])

    halves = slice(0, 2), slice(2, 4)
    expect(halves[1], 0.0)
    for real in (5 * A, A):
        for rows in halves:
            controller.discriminator_terms(logits_pass(leaf(real[rows]), leaf(B[rows])))
        controller.after_discriminator_step(head())
    for rows in halves:
        expect(rows, A[rows])


@pytest.mark.parametrize(("form", "limit", "kept"), [("limited", 10, [1, 0, 0]), ("paper", None, [1, 1, 1])])
def test_pairs_of_logits_beyond_the_limit_get_no_noise(form, limit, kept):
    real, fake, k1, k2 = np.array([6.0, 6.0, 1e6]), np.array([-8.0, -8.1, 0.0]), RHO1 * XI1, RHO2 * XI2
    controller, a, b = bmc(form, limit=limit), leaf(real), leaf(fake)
    value = np.mean(kept * (0.5 * k1 * real**2 + 0.25 * k2 * real**4 + 0.5 * k2 * (real * fake) ** 2))
    gradients = [-(k1 + k2 * (real**2 + fake**2)) * real * kept, -k2 * real**2 * fake * kept]
    check(controller.discriminator_terms(logits_pass(a, b)), [a, b], -value, gradients)
    logged = controller.after_discriminator_step(head())
    assert {name: share.item() for name, share in logged.items()} == pytest.approx(
        {"BMC/beyond_limit": 2 / 3} if limit else {}
    )


def test_the_tethered_form_is_the_papers_within_its_limit_and_pulls_back_beyond_it():
    real, fake = np.array([1.2, 1.2, 3.0, 1e6]), np.array([-1.5, -1.7, -4.0, 0.0])
    slopes = {}
    for form in ("paper", "tethered"):
        controller, a, b = bmc(form), leaf(real), leaf(fake)
        (term,) = controller.discriminator_terms(logits_pass(a, b)).values()
        by_a, by_b = torch.autograd.grad(term, [a, b])
        controller.after_discriminator_step(head())
        (of_G,) = torch.autograd.grad(controller.generator_terms(b)["Loss/G/bmc"], b)
        slopes[form] = len(real) * torch.stack([by_a, by_b, of_G]).numpy()
    np.testing.assert_allclose(slopes["tethered"][:, 0], slopes["paper"][:, 0], rtol=1e-12)
    share = 1 - np.exp(-(RHO1**2 + (RHO2 * (real**2 + fake**2)) ** 2) / 2)
    np.testing.assert_allclose(
        slopes["tethered"][:, 1:], np.stack([share * real, share * fake, 0 * real])[:, 1:], 1e-12
    )


def test_the_gradual_forms_pull_grows_with_the_share_that_stays_beyond_the_limit_in_every_process():
    real, fake = np.array([1.2, 3.0]), np.array([-1.5, -4.0])
    gradual, tethered = bmc("gradual", average=lambda mine: (mine + 1) / 2), bmc("tethered")

    def slopes(controller):
        a, b = leaf(real), leaf(fake)
        (term,) = controller.discriminator_terms(logits_pass(a, b)).values()
        controller.after_discriminator_step(head())
        return torch.stack(torch.autograd.grad(term, [a, b])).numpy()

    full = slopes(tethered)
    for step in range(60):
        lately = 0.75 * (1 - 0.95**step)
        np.testing.assert_allclose(slopes(gradual), full * [1, lately**2], rtol=1e-12)


def test_the_gradual_form_forgets_a_spike():
    controller = bmc("gradual")
    for scale in (100, *[0.1] * 40):
        controller.discriminator_terms(logits_pass(leaf(scale * A), leaf(scale * B)))
        controller.after_discriminator_step(head())
    assert controller.beyond_lately.item() == pytest.approx(0.05 * 0.95**40, rel=1e-12)


def test_only_three_forms_take_a_limit():
    with pytest.raises(ValueError, match="gradual, tethered, limited have"):
        BrownianMotion(RHO1, RHO2, "paper", limit=4)


def test_released_generator_term():
    b, weight = leaf(B), 0.5 * RHO1 * 0.012 + 0.25 * RHO2 * 1.04
    check(bmc("released").generator_terms(b), [b], -weight * np.mean(B**2), [-2 * weight * B])


@pytest.mark.parametrize(
    ("form", "acts"),
    [
        ("gradual", "DG"),
        ("tethered", "DG"),
        ("limited", "DG"),
        ("paper", "DG"),
        ("released", "G"),
        ("folded", "D"),
        ("state", "layer"),
        ("drift", "layer"),
    ],
)
def test_each_form_acts_only_where_it_should(form, acts):
    controller, layer = bmc(form), head()
    assert bool(controller.generator_terms(leaf(B))) == ("G" in acts)
    assert bool(controller.discriminator_terms(logits_pass(leaf(A), leaf(B)))) == ("D" in acts)
    controller.after_discriminator_step(layer)
    assert (layer.bias.item() != -3) == (acts == "layer")


@pytest.mark.parametrize(("form", "xi1", "xi2"), [("state", XI1, XI2), ("drift", 0, 0)])
def test_rescaling_uses_every_pass_and_process(form, xi1, xi2):
    other_process = 7.0
    controller, layer = bmc(form, average=lambda mine: (mine + other_process) / 2), head()
    for rows in (slice(0, 2), slice(2, 4)):
        controller.discriminator_terms(logits_pass(leaf(A[rows]), leaf(B[rows])))
    logged = controller.after_discriminator_step(layer)
    sigma = RHO2 * (np.mean(A**2 + B**2) + other_process) / 2
    factor = np.exp(RHO1 * xi1 + sigma * xi2 - (RHO1**2 + sigma**2) / 2)
    np.testing.assert_allclose(layer.weight.detach(), [[2 * factor] * 2], rtol=1e-12)
    np.testing.assert_allclose([layer.bias.item(), logged["BMC/factor"]], [-3 * factor, factor], rtol=1e-12)


@pytest.mark.parametrize(("logit", "xi1", "exponent"), [(100.0, 0, -5), (0.0, 100, 5), (np.inf, 0, 0), (np.nan, 0, 0)])
def test_rescaling_is_bounded(logit, xi1, exponent):
    controller, layer = bmc("state"), head()
    controller.xi[0] = xi1
    controller.discriminator_terms(logits_pass(leaf([logit]), leaf([0.0])))
    controller.after_discriminator_step(layer)
    assert layer.bias.item() == pytest.approx(-3 * np.exp(exponent))


def test_noise_is_two_standard_normals_per_iteration_from_its_own_stream():
    before, controller, draws = torch.get_rng_state(), BrownianMotion(1, 1, seed=3), []
    for _ in range(5000):
        controller.begin_iteration()
        draws.append(controller.xi.tolist())
    np.testing.assert_allclose(np.mean(draws, 0), 0, atol=0.05)
    np.testing.assert_allclose(np.cov(draws, rowvar=False), np.eye(2), atol=0.06)
    assert torch.equal(torch.get_rng_state(), before)


def test_negative_feedback_on_a_linear_discriminator():
    """D(x, c) = w·x + v·c, so the gradient by w is λ·(mean D(x′)·x′ + mean D(x̃′)·x̃′)."""
    rng, weight = np.random.default_rng(0), 10.0
    w, v = leaf(rng.normal(size=3)), rng.normal(size=2)
    controller, history, replayed = NegativeFeedback(weight, 12, [3], label_dim=2), [[], []], []

    def score(x, c):
        replayed.append(np.hstack([x, c]).astype(float))
        return x.double() @ w + c.double() @ torch.tensor(v)

    for _ in range(6):
        batches = rng.normal(size=(2, 4, 5)).astype(np.float32)
        real, fake = torch.tensor(batches)
        seen = DiscriminatorPass(None, None, real[:, :3], fake[:, :3], real[:, 3:], fake[:, 3:], score)
        (term,) = controller.discriminator_terms(seen).values()
        value, gradient = 0, 0
        for past, batch, rows in zip(history, batches, replayed[-2:], strict=True):
            past.extend(map(tuple, batch))
            assert len(set(map(tuple, rows)) & set(past)) == 4  # distinct, of the right kind, with their labels
            logits = rows[:, :3] @ w.detach().numpy() + rows[:, 3:] @ v
            value += weight / 2 * np.mean(logits**2)
            gradient += weight * np.mean(logits[:, None] * rows[:, :3], 0)
        assert term.item() == pytest.approx(value, rel=1e-12)
        np.testing.assert_allclose(torch.autograd.grad(term, w)[0], gradient, rtol=1e-12)
    assert set(map(tuple, replayed[-1])) != set(map(tuple, batches[1]))


def test_a_buffer_fills_in_order_and_then_overwrites_at_random():
    buffer, rng, ages = ReplayBuffer(42, [], 0, torch.float32), torch.Generator().manual_seed(0), []
    for step in range(500):
        buffer.push(torch.arange(4.0) + 4 * step, torch.empty(4, 0), rng)
        held = buffer.samples[: buffer.filled].tolist()
        assert set(range(4 * step, 4 * step + 4)) <= set(held)
        if step < 10:
            assert held == list(range(4 * step + 4))
        ages += (step - buffer.draw(4, rng)[0] // 4).tolist()
    assert np.mean(ages[200:]) == pytest.approx(42 / 4 - 1, rel=0.1)  # geometric; a queue would give half


def test_compact_buffers_hold_real_pixels_exactly_and_fakes_beyond_the_pixel_range():
    controller, rng = NegativeFeedback(1, 1, [256], compact=True), torch.Generator()
    pixels = torch.arange(256.0)[None] / 127.5 - 1
    controller.reals.push(pixels, torch.empty(1, 0), rng)
    controller.fakes.push(3 * pixels, torch.empty(1, 0), rng)
    assert torch.equal(controller.reals.draw(1, rng)[0], pixels)
    torch.testing.assert_close(controller.fakes.draw(1, rng)[0], 3 * pixels, rtol=2**-11, atol=0)


def test_the_stated_memory_is_the_real_memory():
    with torch.device("meta"):
        controller = NegativeFeedback(1, 448, (3, 1024, 1024), label_dim=10, compact=True)
    assert sum(buffer.nbytes for buffer in controller.buffers() if buffer.ndim) == NegativeFeedback.compact_bytes(
        448, (3, 1024, 1024), 10
    )


@pytest.mark.parametrize("kind", [*BMC_FORMS, "nf"])
def test_a_controller_continues_exactly_from_its_state_dict(kind):
    def make(seed):
        return NegativeFeedback(1, 6, [2], seed=seed) if kind == "nf" else BrownianMotion(RHO1, RHO2, kind, seed)

    def iteration(controller, scale):
        a, b, none = torch.tensor(A * scale).float(), torch.tensor(B).float(), torch.empty(4, 0)
        controller.begin_iteration()
        terms = controller.generator_terms(b)
        terms |= controller.discriminator_terms(DiscriminatorPass(a, b, a, b, none, none, lambda x, c: x))
        return {name: term.item() for name, term in (terms | controller.after_discriminator_step(head())).items()}

    first, second = make(1), make(2)
    iteration(first, 1)
    second.load_state_dict(copy.deepcopy(first.state_dict()))
    assert [iteration(second, scale) for scale in (2, 3)] == [iteration(first, scale) for scale in (2, 3)]


def test_the_plain_pytorch_example_learns():
    result = script("examples/plain_gan.py")
    assert result.returncode == 0, result.stderr
    assert [float(word) for word in result.stdout.split()[-2:]] == pytest.approx([2, -1], abs=0.4)


def test_pd_on_a_linear_critic():
    """With D(x) = w·x and the WGAN loss, the term is d·w·(this batch's gap − the previous one's)."""
    controller, w, rng, gaps = Derivative(5), leaf(np.array([1.0, -2.0])), np.random.default_rng(0), {}
    for iteration, first in itertools.product(range(3), (0, 4)):
        reals, fakes, labels = *torch.tensor(rng.normal(size=(2, 4, 2))), torch.empty(4, 0)
        seen = DiscriminatorPass(
            reals @ w, fakes @ w, reals, fakes, labels, labels, lambda x, c: x @ w, lambda a, b: b - a, first
        )
        terms, gap = controller.discriminator_terms(seen), (fakes - reals).mean(0)
        assert bool(terms) == (iteration > 0)
        if terms:
            np.testing.assert_allclose(torch.autograd.grad(terms["Loss/D/pd"], w)[0], 5 * (gap - gaps[first]))
        gaps[first] = gap


def test_negative_momentum_follows_its_recurrence():
    weight, history = nn.Parameter(torch.tensor([2.0, -1.0], dtype=torch.float64)), [np.array([2.0, -1.0])] * 2
    controller = NegativeMomentum(0.3, 0.05, [weight])
    for step in (0.5, -0.2, 0.1):
        controller.begin_iteration()
        weight.data += step
        controller.after_discriminator_step(head())
        history.append(history[-1] + step - 0.3 * (history[-1] - history[-2]) - 0.05 * history[-1])
        np.testing.assert_allclose(weight.detach(), history[-1])
