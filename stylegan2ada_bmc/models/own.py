"""A caller's own generator and discriminator, dressed in the interface of ours.

A snapshot keeps the name of such a class, which is only ever shown and compared.
"""

from dataclasses import dataclass, field

from torch import Tensor, nn

from ..config.shape import Size
from ..errors import InputError
from .config import Arithmetic
from .generator import NoiseSource
from .plain import OutputGain, PlainConfig, PlainDiscriminator, PlainGenerator


@dataclass(frozen=True, kw_only=True)
class OwnConfig(PlainConfig):
    class_name: str
    implementation: type[nn.Module] | None = field(default=None, compare=False)  # never stored

    start_grid: tuple[int, int] = (4, 4)  # with the resolution, as StyleGAN2 has them, it gives the size

    smallest = 4

    @property
    def size(self) -> Size:
        return Size(*(side * self.img_resolution // 4 for side in self.start_grid))


@dataclass(frozen=True, kw_only=True)
class OwnGeneratorConfig(OwnConfig):
    z_dim: int


@dataclass(frozen=True, kw_only=True)
class OwnDiscriminatorConfig(OwnConfig):
    output_gain_rate: float = 0.0


def lacks_its_class(config: object) -> bool:
    return isinstance(config, OwnConfig) and not isinstance(config.implementation, type)


def _build(config: OwnConfig) -> nn.Module:
    if config.implementation is None or lacks_its_class(config):
        raise InputError(
            f"This network is of the class {config.class_name}, whose code is not in the file: supply that class "
            "from Python, as load_generator(path, generator=...) and train(generator=..., discriminator=...) take it."
        )
    network = config.implementation(config)
    # The optimiser trains every parameter, so those that the class has frozen become buffers.
    for module in network.modules():
        for name, parameter in list(module.named_parameters(recurse=False)):
            if not parameter.requires_grad:
                delattr(module, name)
                module.register_buffer(name, parameter.detach())
    return network


class OwnGenerator(PlainGenerator):
    def __init__(self, config: OwnGeneratorConfig, arithmetic: Arithmetic = Arithmetic()) -> None:
        super().__init__(config, arithmetic)
        self.body = _build(config)

    def paint(self, z: Tensor, c: Tensor, noise: NoiseSource) -> Tensor:
        return self.body(z, c)


class OwnDiscriminator(PlainDiscriminator):
    def __init__(self, config: OwnDiscriminatorConfig, arithmetic: Arithmetic = Arithmetic()) -> None:
        super().__init__(config, arithmetic)
        self.body = _build(config)
        self.output_layer = OutputGain(config.output_gain_rate)

    def forward(self, img: Tensor, c: Tensor | None = None) -> Tensor:
        return self.output_layer(self.body(img, c).reshape(len(img), -1))


KINDS = {
    "own-generator": (OwnGeneratorConfig, OwnGenerator),
    "own-discriminator": (OwnDiscriminatorConfig, OwnDiscriminator),
}
