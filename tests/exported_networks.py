"""Tiny networks of every shape for the tests of exports, with no tensor left at its initial value."""

import torch

from stylegan2ada_bmc.models import DiscriminatorConfig, GeneratorConfig, MappingConfig, build_network
from stylegan2ada_bmc.snapshots import Snapshot, StoredNetwork, write_snapshot

SHAPE = {"img_resolution": 16, "img_channels": 3, "channel_base": 64, "channel_max": 8}


def disturbed(config):
    torch.manual_seed(0)
    network = build_network(config).eval().requires_grad_(False)
    for name, tensor in network.state_dict().items():
        if name.endswith(("bias", "noise_strength", "w_avg")):
            tensor += 0.3 * torch.randn_like(tensor)
    return network


def generator(**fields):
    return disturbed(
        GeneratorConfig(**SHAPE | {"z_dim": 6, "w_dim": 6, "mapping": MappingConfig(num_layers=2)} | fields)
    )


def discriminator(**fields):
    return disturbed(DiscriminatorConfig(**SHAPE | fields))


def saved(path, G, D=None):
    networks = {"G": G, "D": D, "G_ema": G}
    write_snapshot(Snapshot({role: StoredNetwork.of(net) for role, net in networks.items() if net is not None}), path)
    return path


def inputs(G, count=4):
    z = torch.randn(count, G.z_dim, generator=torch.Generator().manual_seed(count))
    return z, torch.eye(count, G.c_dim)
