"""The Dirac-GAN: D(x) = φx, G = θ, and all the data at 0. Many seeds run side by side.

BMC here is the stochastic equation itself, dX = f(X) dt + ϱ₁·X dB₁ + ϱ₂·|X|^β·X dB₂, on X = (φ, θ).
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit

CONVERGED, BLOWN_UP = 0.01, 1e12
_CHUNK, _TRACED = 500, 3000

Slope = Callable[[np.ndarray], np.ndarray | float]


class Game(NamedTuple):
    """The slopes of D's and G's losses by the fake logit b = φθ, and the Lipschitz constant of each."""

    discriminator: Slope
    generator: Slope
    lipschitz: float | None


# The real logit is always 0, so the relativistic game is the logistic one.
GAMES = {
    "logistic": Game(expit, lambda b: -expit(-b), 0.25),
    "minimax": Game(expit, lambda b: -expit(b), 0.25),
    "wgan": Game(lambda b: 1.0, lambda b: -1.0, 0.0),
    "hinge": Game(lambda b: 1.0 * (b > -1), lambda b: -1.0, None),
    "lsgan": Game(lambda b: b + 1, lambda b: b - 1, 1.0),
    "relativistic": Game(expit, lambda b: -expit(-b), 0.25),
}


@dataclass(frozen=True)
class Dirac:
    loss: str = "wgan"
    steps: int = 100_000
    step_size: float = 0.1
    start: tuple[float, float] = (1.0, 1.0)
    bmc_rho1: float = 0.0
    bmc_rho2: float = 0.0
    beta: float = 2.0
    noise_step: str = "exponential"
    gamma: float = 0.0
    nf_lambda: float = 0.0
    pd_gain: float = 0.0
    negative_momentum: float = 0.0
    weight_decay: float = 0.0
    d_speed: float = 1.0
    momentum_tau: float | None = None  # D's gradient drives a velocity that decays at this rate


class Outcome(NamedTuple):
    steps: np.ndarray  # per seed, until |X| < 0.01; infinite if that never came
    blown_up: np.ndarray
    paths: np.ndarray  # [time, 2, seed] for the first steps; NaN once a seed has ended

    def summary(self) -> dict[str, float | None]:
        median = float(np.median(self.steps))
        return {
            "converged_fraction": float(np.isfinite(self.steps).mean()),
            "median_steps": median if np.isfinite(median) else None,
            "blown_up_fraction": float(self.blown_up.mean()),
        }


def _advance(setting: Dirac, state: np.ndarray, xi: np.ndarray) -> None:
    """Take one alternating step. The rows of `state` are φ, θ, the last φ, D's last gradient and its velocity."""
    phi, theta, last_phi, last_gradient, velocity = state
    game, h = GAMES[setting.loss], setting.step_size
    theta -= h * game.generator(phi * theta) * phi
    gradient = game.discriminator(phi * theta) * theta
    # R1 is γ/2·φ². NF, as its paper applies it to this game, pulls φ to zero in the same way.
    force = setting.d_speed * gradient + (setting.gamma + setting.nf_lambda) * phi
    if setting.pd_gain:
        force += setting.pd_gain * np.nan_to_num(gradient - last_gradient) / h
        last_gradient[:] = gradient
    if setting.momentum_tau is not None:
        velocity += h * (force - setting.momentum_tau * velocity)
        force = velocity
    change = -h * force
    if setting.negative_momentum or setting.weight_decay:
        change -= setting.negative_momentum * (phi - last_phi) + setting.weight_decay * phi
        last_phi[:] = phi
    phi += change
    if setting.bmc_rho1 or setting.bmc_rho2:
        sigma = setting.bmc_rho2 * np.hypot(phi, theta) ** setting.beta
        noise = setting.bmc_rho1 * xi[0] + sigma * xi[1]
        state[:2] *= (
            1 + noise if setting.noise_step == "euler" else np.exp(noise - (setting.bmc_rho1**2 + sigma**2) / 2)
        )


@np.errstate(over="ignore", invalid="ignore")
def simulate(setting: Dirac, seeds: Sequence[int], traced_steps: int = _TRACED) -> Outcome:
    """Run every seed until it converges or the steps end. Its result does not depend on which others run beside it."""
    if not (setting.bmc_rho1 or setting.bmc_rho2) and len(seeds) > 1:  # nothing is random
        one = simulate(setting, seeds[:1], traced_steps)
        return Outcome(one.steps.repeat(len(seeds)), one.blown_up.repeat(len(seeds)), one.paths)
    streams, running = [np.random.default_rng(seed) for seed in seeds], np.arange(len(seeds))
    state = np.array([*setting.start, setting.start[0], np.nan, 0.0])[:, None].repeat(len(seeds), 1)
    ended, blown_up = np.full(len(seeds), np.inf), np.zeros(len(seeds), bool)
    paths = np.full((min(traced_steps, setting.steps), 2, min(len(seeds), 3)), np.nan)
    for first in range(0, setting.steps, _CHUNK):
        noise = np.stack([streams[seed].standard_normal((_CHUNK, 2)) for seed in running], 2)
        points = np.empty((min(_CHUNK, setting.steps - first), 2, len(running)))
        for step in range(len(points)):
            _advance(setting, state, noise[step])
            points[step] = state[:2]
        sizes = np.hypot(points[:, 0], points[:, 1])
        over = np.logical_or.accumulate((sizes < CONVERGED) | ~(sizes < BLOWN_UP))
        at, traced = over.argmax(0), running < paths.shape[2]
        shown = np.where(over[:, None], np.nan, points)[: max(0, len(paths) - first), :, traced]
        paths[first : first + len(shown), :, running[traced]] = shown
        converged = over[-1] & (sizes[at, np.arange(len(running))] < CONVERGED)
        ended[running[converged]], blown_up[running] = first + at[converged] + 1, over[-1] & ~converged
        running, state = running[~over[-1]], state[:, ~over[-1]]
        if len(running) == 0:
            break
    return Outcome(ended, blown_up, paths)


def theorem(setting: Dirac) -> tuple[bool, str]:
    """Return whether the gains meet the BMC paper's Theorem 5.3, and why."""
    alpha, rho1, rho2, beta = GAMES[setting.loss].lipschitz, setting.bmc_rho1, setting.bmc_rho2, setting.beta
    if alpha is None:
        return False, "the hinge loss has no Lipschitz derivative"
    if rho2 == 0 or beta <= 1:
        return False, "it needs rho2 > 0 and beta > 1"
    # The largest value of −ϱ₂²/2·x^(2β) + k·x² + ½.
    k = 1.5 * alpha**2
    with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
        peak = 0.5 + (k and k * (1 - 1 / beta) * (2 * k / np.float64(beta * rho2**2)) ** (1 / (beta - 1)))
    return bool(rho1**2 / 2 > peak), f"it needs rho1 > {np.sqrt(2 * peak):.3g}"
