"""The Brownian Motion Controller (Luo et al., 2023), with a = D(x) and b = D(G(z)).

docs/controllers.md derives the forms.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from .base import Controller, DiscriminatorPass, Terms

BMC_FORMS = ("gradual", "tethered", "limited", "paper", "released", "folded", "state", "drift")
# At the recommended gains, the noise's slope meets the logistic loss's near 2, and that loss's largest slope at 4.
DEFAULT_LIMITS = {"gradual": 2.0, "tethered": 2.0, "limited": 4.0}
_WITH_EQUATION_13 = ("gradual", "tethered", "limited", "paper")
_NEWEST_STEPS_WEIGHT = 0.05  # so that a spike of a few steps is barely pulled
_MAX_EXPONENT = 5.0


class BrownianMotion(Controller):
    """Give every process the same seed, and in `average` the mean of a tensor over the processes.

    On large logits the paper's noise drowns the GAN's own gradient. So the limited form leaves out pairs with
    √(a² + b²) beyond `limit`, and the tethered form pulls them back. The gradual form pulls only as far as
    pairs have stayed out, since a full pull on a brief spike sets a healthy D back.
    """

    xi: Tensor
    beyond_lately: Tensor  # the gradual form's moving average of the share of pairs beyond the limit
    replayable_in = ("Gmain", "Dmain")

    def __init__(
        self,
        rho1: float,
        rho2: float,
        form: str = "gradual",
        seed: int = 0,
        average: Callable[[Tensor], Tensor] = lambda value: value,
        limit: float | None = None,
    ) -> None:
        if form not in BMC_FORMS:
            raise ValueError(f"the form must be one of {', '.join(BMC_FORMS)}, not {form!r}")
        if limit is not None and form not in DEFAULT_LIMITS:
            raise ValueError(f"only the forms {', '.join(DEFAULT_LIMITS)} have a limit, and not {form}")
        super().__init__(seed)
        self.rho1, self.rho2, self.form, self.average = rho1, rho2, form, average
        self.limit = DEFAULT_LIMITS.get(form) if limit is None else limit
        self.register_buffer("xi", torch.zeros(2))
        self.register_buffer("beyond_lately", torch.zeros(()), persistent=False)
        self._passes: list[Tensor] = []  # a and b of each pass of D's latest phase
        self._next_pass = 0
        self._last_real_logits: Tensor | None = None

    def begin_iteration(self) -> None:
        """ξ₁ and ξ₂ serve the whole iteration: both networks, every sample, pass and process."""
        if self.form != "drift":
            self.xi.copy_(torch.randn(2, generator=self.rng), non_blocking=self.xi.is_cuda)

    def _u(self, p: Tensor, q: Tensor, xi: Tensor) -> Tensor:
        """Eq. 13: the noise terms ϱ₁ξ₁·p + ϱ₂ξ₂·(p² + q²)·p, integrated over p."""
        if self.limit is not None:
            within = p.hypot(q) <= self.limit
            p, q = p.where(within, 0), q.where(within, 0)
        return self.rho1 * xi[0] * p**2 / 2 + self.rho2 * xi[1] * (p**4 / 4 + p**2 * q**2 / 2)

    def _tether(self, a: Tensor, b: Tensor) -> Tensor:
        """Beyond the limit, the slope is what one step of the noise takes from each logit in the long run."""
        assert self.limit is not None
        squared = a**2 + b**2
        sigma = self.rho2 * squared.detach()
        share = -torch.expm1(-(self.rho1**2 + sigma**2) / 2)
        if self.form == "gradual":
            share = share * self.beyond_lately**2
        return (share * squared / 2).where(a.hypot(b) > self.limit, 0)

    def discriminator_terms(self, seen: DiscriminatorPass) -> Terms:
        a, b = seen.real_logits, seen.fake_logits
        self._remember(torch.stack([a.detach(), b.detach()]))
        if self.form in ("gradual", "tethered"):
            return {"Loss/D/bmc": (self._tether(a, b) - self._u(a, b, self.xi)).mean()}
        if self.form in _WITH_EQUATION_13:
            return {"Loss/D/bmc": -self._u(a, b, self.xi).mean()}
        if self.form == "folded":
            return {"Loss/D/bmc": self._u(a, b, self.xi.abs()).mean()}
        return {}

    def _remember(self, logits: Tensor) -> None:
        """Keep them in the same place in every iteration, so that a CUDA graph of D's phase can do it."""
        places = self._passes[self._next_pass :]
        if places and (places[0].shape, places[0].device) == (logits.shape, logits.device):
            places[0].copy_(logits)
        else:
            self._passes[self._next_pass :] = [logits]
        self._next_pass += 1

    def forget_passes(self) -> None:
        self._next_pass = 0

    def generator_terms(self, fake_logits: Tensor, first: int = 0) -> Terms:
        b = fake_logits
        if self.form in _WITH_EQUATION_13:
            last = self._last_real_logits
            a = torch.zeros_like(b) if last is None else last[first : first + len(b)].to(b.device)
            return {"Loss/G/bmc": -self._u(b, a, self.xi).mean()}
        if self.form == "released":
            weight = self.rho1 * (0.01 * self.xi[0]).abs() / 2 + self.rho2 * (1 + 0.05 * self.xi[1]).abs() / 4
            return {"Loss/G/bmc": -(weight * b**2).mean()}
        return {}

    @torch.no_grad()
    def after_discriminator_step(self, output_layer: nn.Module) -> Terms:
        if self._next_pass:  # a graph fills the same places as before, without counting
            del self._passes[self._next_pass :]
        a, b = torch.cat(self._passes, 1)
        self.forget_passes()
        last = self._last_real_logits
        if last is not None and (last.shape, last.device) == (a.shape, a.device):
            a = last.copy_(a)  # where a CUDA graph of G's phase will look
        self._last_real_logits = a
        if self.limit is not None:
            beyond = (a.hypot(b) > self.limit).float().mean()
            if self.form == "gradual":
                self.beyond_lately.lerp_(self.average(beyond).to(self.beyond_lately), _NEWEST_STEPS_WEIGHT)
            return {"BMC/beyond_limit": beyond}
        if self.form not in ("state", "drift"):
            return {}
        # dD = ϱ₁·D dB₁ + σ·D dB₂, solved exactly over one step.
        sigma = self.rho2 * self.average((a**2 + b**2).mean())
        exponent = self.rho1 * self.xi[0] + sigma * self.xi[1] - (self.rho1**2 + sigma**2) / 2
        # Logits that overflowed say nothing about D, and must not turn its weights into NaN.
        factor = torch.where(sigma.isfinite(), exponent, 0).clamp(-_MAX_EXPONENT, _MAX_EXPONENT).exp()
        for parameter in output_layer.parameters():
            parameter.mul_(factor)
        return {"BMC/sigma": sigma, "BMC/factor": factor}

    def load_shares(self, states: Sequence[dict[str, Any]], rank: int, count: int) -> None:
        super().load_shares(states, rank, count)
        if self._last_real_logits is not None:
            whole_batch = torch.cat([state["_extra_state"]["last_real_logits"] for state in states])
            self._last_real_logits = whole_batch.chunk(count)[rank]

    def get_extra_state(self) -> dict[str, Any]:
        return super().get_extra_state() | {
            "last_real_logits": self._last_real_logits,
            "beyond_lately": self.beyond_lately.clone(),
        }

    def set_extra_state(self, state: dict[str, Any]) -> None:
        super().set_extra_state(state)
        last = state["last_real_logits"]
        self._last_real_logits = None if last is None else last.clone()
        self.beyond_lately.fill_(float(state.get("beyond_lately", 0)))  # states from before 0.6.0 have none
