"""The mapping network: a latent and a label in, one style vector out."""

import itertools

import torch
from torch import Tensor, nn

from .. import ops
from .config import GeneratorConfig, MappingConfig
from .layers import Dense


def _unit_mean_square(x: Tensor) -> Tensor:
    return x / (x.square().mean(1, keepdim=True) + 1e-8).sqrt()


class Mapping(nn.Module):
    """With no latent, this is how a conditional discriminator embeds its label."""

    def __init__(self, config: MappingConfig, z_dim: int, c_dim: int, w_dim: int) -> None:
        super().__init__()
        self.z_dim, self.c_dim, self.w_dim, self.num_layers = z_dim, c_dim, w_dim, config.num_layers
        label_width = (config.embed_features or w_dim) if c_dim else 0
        if c_dim:
            self.embed = Dense(c_dim, label_width)
        widths = [z_dim + label_width, *[config.layer_features or w_dim] * (config.num_layers - 1), w_dim]
        for index, pair in zip(range(config.num_layers), itertools.pairwise(widths), strict=False):
            self.add_module(f"fc{index}", Dense(*pair, config.activation, config.lr_multiplier))

    def project(self, z: Tensor | None, c: Tensor | None) -> Tensor:
        parts = []
        if self.z_dim:
            parts.append(checked(z, self.z_dim, "latents"))
        if self.c_dim:
            parts.append(self.embed(checked(c, self.c_dim, "labels")))
        x = torch.cat([_unit_mean_square(part) for part in parts], 1)
        for index in range(self.num_layers):
            x = getattr(self, f"fc{index}")(x)
        return x


def checked(rows: Tensor | None, width: int, what: str) -> Tensor:
    if rows is None or rows.shape[1:] != (width,):
        raise ValueError(f"this network needs {what} of shape [N, {width}]")
    return rows.float()


class StyleMapping(Mapping):
    """The generator's mapping. It repeats w for every layer, and tracks the mean w for truncation."""

    w_avg: Tensor

    def __init__(self, config: GeneratorConfig) -> None:
        super().__init__(config.mapping, config.z_dim, config.c_dim, config.w_dim)
        self.num_ws, self.w_avg_beta = config.num_ws, config.w_avg_beta
        self.register_buffer("w_avg", torch.zeros(config.w_dim))

    @ops.traceable
    def forward(
        self,
        z: Tensor,
        c: Tensor | None,
        truncation_psi: float | Tensor = 1,
        truncation_cutoff: int | None = None,
        skip_w_avg_update: bool = False,
        update_emas: bool = True,
    ) -> Tensor:
        """The last two are the ways in which stylegan2-ada-pytorch and stylegan3 keep w_avg still."""
        w = self.project(z, c)
        if self.training and update_emas and not skip_w_avg_update:
            self.w_avg.lerp_(w.detach().mean(0), 1 - self.w_avg_beta)
        ws = w[:, None].repeat(1, self.num_ws, 1)
        if not isinstance(truncation_psi, Tensor) and truncation_psi == 1:
            return ws
        truncated = self.w_avg + truncation_psi * (ws - self.w_avg)
        if truncation_cutoff is None:
            return truncated
        return torch.cat([truncated[:, :truncation_cutoff], ws[:, truncation_cutoff:]], 1)
