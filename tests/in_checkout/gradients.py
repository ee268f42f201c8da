"""Two iterations of a checkout's loss in two passes, on fixed inputs. Saves each phase's gradients.

Arguments: the case file, the output file, and for a patched run the folder of the patches.
"""

import functools
import sys
import types

import packaging.version
import torch

case = torch.load(sys.argv[1])
if patched := len(sys.argv) > 3:
    sys.path.append(sys.argv[3])
    __import__("checkout_mends").apply()
else:
    sys.modules.setdefault("pkg_resources", types.SimpleNamespace(parse_version=packaging.version.parse))

import dnnlib  # noqa: E402
import legacy  # noqa: E402

with open(case["network"], "rb") as file:  # noqa: PTH123
    nets = legacy.load_network_pkl(file)
G, D = nets["G"].train(), nets["D"].train()
G.synthesis.forward = functools.partial(G.synthesis.forward, noise_mode="const")
is_stylegan3 = case["tool"] == "stylegan3"
options = {
    "loss_kwargs": {"class_name": "training.loss.StyleGAN2Loss", "style_mixing_prob": 0, "r1_gamma": 3, "pl_weight": 2},
    "training_set_kwargs": {
        "class_name": "training.dataset.ImageFolderDataset",
        "path": case["data"],
        "use_labels": True,
    },
    **{"batch_size": 8, "num_gpus": 1, "random_seed": 0},
}
if patched:
    __import__("run_checkout").add_controllers(options, case["flags"])
parts = {"G": G} if is_stylegan3 else {"G_mapping": G.mapping, "G_synthesis": G.synthesis}
loss = dnnlib.util.construct_class_by_name(device=torch.device("cpu"), D=D, **parts, **options["loss_kwargs"])

results = []
for phase in case["phases"]:
    network = G if phase[0] == "G" else D
    network.requires_grad_(True).zero_grad()
    torch.manual_seed(0)
    for rows in (slice(0, 4), slice(4, 8)):
        inputs = {name: tensor[rows] for name, tensor in case["inputs"].items()}
        loss.accumulate_gradients(
            phase=phase, gain=1, **inputs, **({"cur_nimg": 0} if is_stylegan3 else {"sync": True})
        )
    network.requires_grad_(False)
    results.append(
        torch.cat([(0 * p if p.grad is None else p.grad).flatten() for _, p in sorted(network.named_parameters())])
    )
    torch.optim.SGD(network.parameters(), 0).step()
torch.save((results, D.b4.out.weight.detach()), sys.argv[2])
