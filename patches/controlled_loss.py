"""A subclass of a checkout's own loss, whatever that is, with the package's controllers added.

Their loss calls backward on each of D's outputs as it gets it, but a controller's term joins the real and
fake logits. So in the main phases it is handed detached logits, and the gradients that it leaves on them
are sent through the networks afterwards, together with the controllers' terms.
"""

import importlib
import pkgutil
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.optim.optimizer import register_optimizer_step_post_hook

from stylegan2ada_bmc.config.resolve import resolve
from stylegan2ada_bmc.config.settings import Settings
from stylegan2ada_bmc.config.shape import DatasetInfo
from stylegan2ada_bmc.controllers import Controller, DiscriminatorPass, Terms
from stylegan2ada_bmc.engine.control import create_controllers
from stylegan2ada_bmc.loss import OBJECTIVES
from stylegan2ada_bmc.runtime.processes import Processes


class _Call(NamedTuple):
    images: Tensor
    labels: Tensor
    options: dict[str, Any]
    logits: Tensor
    stand_in: Tensor


class Controlled:
    D: Any

    def attach(self, controllers: list[Controller]) -> None:
        self.controllers = controllers
        self._calls: list[_Call] | None = None
        self._last_phase, self._first = "", 0
        self._step_is_due = False
        register_optimizer_step_post_hook(self._after_step)

    def run_D(self, img: Tensor, c: Tensor, **options: Any) -> Tensor:
        logits = super().run_D(img, c, **options)  # type: ignore[misc]
        if self._calls is None:
            return logits
        self._calls.append(_Call(img, c, options, logits, logits.detach().requires_grad_()))
        return self._calls[-1].stand_in

    def accumulate_gradients(self, phase: str, **arguments: Any) -> None:
        theirs = super().accumulate_gradients  # type: ignore[misc]
        if phase.endswith("both"):  # a penalty must differentiate the real logits, so it gets a turn of its own
            theirs(phase=f"{phase[0]}reg", **arguments | ({"sync": False} if "sync" in arguments else {}))
            phase = f"{phase[0]}main"
        if not phase.endswith("main"):
            return theirs(phase=phase, **arguments)
        if phase != self._last_phase:
            self._first = 0
            for controller in self.controllers if phase == "Gmain" else ():
                controller.begin_iteration()
        first, self._first = self._first, self._first + len(arguments["gen_z"])
        self._last_phase, self._calls = phase, []
        theirs(phase=phase, **arguments)
        calls, self._calls = self._calls, None
        terms = (
            self._generator_terms(calls[0], first)
            if phase == "Gmain"
            else self._discriminator_terms(calls[0], calls[-1], first)
        )
        self._report(terms)
        carried = [(call.logits * call.stand_in.grad).sum() for call in calls if call.stand_in.grad is not None]
        torch.stack([*carried, *(arguments["gain"] * term for term in terms.values())]).sum().backward()

    def _generator_terms(self, fake: _Call, first: int) -> Terms:
        return {
            name: term for one in self.controllers for name, term in one.generator_terms(fake.logits, first).items()
        }

    def _discriminator_terms(self, fake: _Call, real: _Call, first: int) -> Terms:
        options = {name: value for name, value in fake.options.items() if name != "update_emas"}

        def score(images: Tensor, labels: Tensor) -> Tensor:
            return self.run_D(images, labels, **options)

        self._step_is_due = True
        samples = real.images, fake.images, real.labels, fake.labels
        seen = DiscriminatorPass(real.logits, fake.logits, *samples, score, OBJECTIVES["logistic"].discriminator, first)
        return {name: term for one in self.controllers for name, term in one.discriminator_terms(seen).items()}

    def _after_step(self, *_: object) -> None:
        """The first optimiser to step after D's main phase is D's."""
        if self._step_is_due:
            self._step_is_due = False
            for controller in self.controllers:
                self._report(controller.after_discriminator_step(getattr(self.D, "module", self.D).b4.out))

    def _report(self, terms: Terms) -> None:
        for name, term in terms.items():
            importlib.import_module("torch_utils.training_stats").report(name, term)


def create(controllers: dict[str, Any], device: torch.device, **their_arguments: Any) -> Any:
    """What the checkout calls in place of its loss's constructor."""
    info = DatasetInfo(**controllers["dataset"])
    settings = resolve(Settings(**controllers["flags"]), info.resolution)
    processes = Processes(device, torch.distributed.get_rank() if settings.gpus > 1 else 0, settings.gpus)
    base = pkgutil.resolve_name(controllers["base_class"])
    loss = type(f"Controlled{base.__name__}", (Controlled, base), {})(device=device, **their_arguments)
    loss.attach(create_controllers(settings, info.image_shape, info.label_dim, loss.D.parameters(), processes))
    return loss
