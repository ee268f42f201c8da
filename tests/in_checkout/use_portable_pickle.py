"""Uses an exported pickle as other projects do. It runs on old releases of Python and PyTorch too."""

import copy
import pickle
import sys
from pathlib import Path

sys.modules["stylegan2ada_bmc"] = None  # which makes importing it an error

import torch  # noqa: E402


def results(G, D, z, c):
    images = G(z, c, truncation_psi=0.7, truncation_cutoff=3, noise_mode="const", force_fp32=True)
    return {"images": images, "logits": D(images, c)}


for file in map(Path, sys.argv[1:]):
    networks = pickle.loads(file.read_bytes())
    G, D = networks["G_ema"], networks["D"]
    assert not any(module.training for module in G.modules())
    assert not any(parameter.requires_grad for parameter in G.parameters())
    z, c = torch.load(file.with_suffix(".in"))
    found = {"loaded": results(copy.deepcopy(G), D, z.double(), c)}
    rebuilt = [type(network)(*network.init_args, **network.init_kwargs).eval() for network in (G, D)]
    for new, old in zip(rebuilt, (G, D)):  # noqa: B905
        new.requires_grad_(False).load_state_dict(old.state_dict())
    found["rebuilt"] = results(*rebuilt, z, c)
    found["names"] = [[name for name, _ in network.named_parameters()] for network in (G, D)]
    torch.save(found, file.with_suffix(".out"))
    file.with_suffix(".again").write_bytes(pickle.dumps({"G_ema": rebuilt[0], "D": D}))
