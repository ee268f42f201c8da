"""The error of a run that has diverged, and what to try instead."""

from pathlib import Path

from ..config.settings import Settings
from ..errors import InputError


class Diverged(InputError):
    def __init__(self, message: str, run_dir: Path = Path(), symptom: str = "") -> None:
        super().__init__(message)
        self.run_dir = run_dir
        self.symptom = symptom


def diverged(settings: Settings, symptom: str) -> Diverged:
    cause, _ = likely_cause(settings)
    return Diverged(f"Training has diverged ({symptom}). The likely cause is {cause}.", symptom=symptom)


def likely_cause(settings: Settings) -> tuple[str, list[str]]:
    """Return the likely cause of a divergence, and the flags for a fork to try."""
    if settings.has_undamped_bmc:
        return "BMC's noise on large logits: try lower gains, or the tethered form", ["--bmc-form=tethered"]
    if settings.loss == "wgan" and not (settings.gamma or settings.gp_lambda or settings.nf_lambda):
        return "a critic that nothing bounds: add --gp-lambda, --gamma or --nf-lambda", ["--gp-lambda=10"]
    if settings.pd_gain:
        return "too high a --pd-gain", [f"--pd-gain={settings.pd_gain / 2:g}"]
    halved = [f"--glr={settings.glr / 2:g}", f"--dlr={settings.dlr / 2:g}"]
    return "too high a learning rate (--glr, --dlr) or too low a --gamma", halved
