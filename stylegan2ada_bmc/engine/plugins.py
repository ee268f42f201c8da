"""The code that a caller adds to a run. The settings hold only its names."""

from dataclasses import dataclass

from torch import nn

from ..config.settings import Settings
from ..controllers import Controller
from ..errors import InputError
from ..loss import Objective


@dataclass(frozen=True)
class Plugins:
    controllers: tuple[type[Controller], ...] = ()
    loss: Objective | None = None
    generator: type[nn.Module] | None = None
    discriminator: type[nn.Module] | None = None

    def __bool__(self) -> bool:
        return bool(self.controllers) or self.are_in_every_phase

    @property
    def are_in_every_phase(self) -> bool:
        return bool(self.loss or self.generator or self.discriminator)

    def names(self) -> dict[str, str]:
        """Return the settings that record the loss and the networks."""
        names = {}
        if self.loss:
            names["own_loss"] = self.loss.name
        if self.generator:
            names["own_generator"] = self.generator.__name__
        if self.discriminator:
            names["own_discriminator"] = self.discriminator.__name__
        return names

    def needed_by(self, settings: Settings) -> "Plugins":
        """Return those that the settings name. Refuse if one of them has not been supplied."""
        supplied = {controller.__name__: controller for controller in self.controllers}
        for name in settings.own_controllers:
            if name not in supplied:
                raise InputError(
                    f"These settings have the controller {name}, and code is never loaded by a name in a file: "
                    f"give --controller=FILE.py:{name} again."
                )
        for role in ("loss", "generator", "discriminator"):
            name = getattr(settings, f"own_{role}")
            if name and self.names().get(f"own_{role}") != name:
                raise InputError(
                    f"These settings have the {role} {name}, and code is never loaded by a name in a file: "
                    f"give it again from Python, with train({role}=...)."
                )
        return Plugins(
            tuple(supplied[name] for name in settings.own_controllers),
            self.loss if settings.own_loss else None,
            self.generator if settings.own_generator else None,
            self.discriminator if settings.own_discriminator else None,
        )
