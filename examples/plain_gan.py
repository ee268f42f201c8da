"""A plain PyTorch GAN that learns a Gaussian blob. The five marked lines add a controller."""

import torch
from torch import nn
from torch.nn.functional import softplus

from stylegan2ada_bmc.controllers import BrownianMotion, DiscriminatorPass

torch.manual_seed(0)
G = nn.Sequential(nn.Linear(8, 32), nn.ReLU(), nn.Linear(32, 2))
D = nn.Sequential(nn.Linear(2, 64), nn.ReLU(), nn.Linear(64, 1))
G_optimizer, D_optimizer = (torch.optim.Adam(net.parameters(), 2e-3, betas=(0.0, 0.99)) for net in (G, D))
bmc = BrownianMotion(rho1=0.1, rho2=0.01, form="state")  # 1: any form works with these same lines

for _ in range(1000):
    bmc.begin_iteration()  # 2

    fake = D(G(torch.randn(128, 8)))
    loss = softplus(-fake).mean()
    loss = loss + sum(bmc.generator_terms(fake).values())  # 3
    G_optimizer.zero_grad()
    loss.backward()
    G_optimizer.step()

    real, fake = D(torch.tensor([2.0, -1.0]) + 0.5 * torch.randn(128, 2)), D(G(torch.randn(128, 8)).detach())
    loss = (softplus(-real) + softplus(fake)).mean()
    loss = loss + sum(bmc.discriminator_terms(DiscriminatorPass(real, fake)).values())  # 4
    D_optimizer.zero_grad()
    loss.backward()
    D_optimizer.step()
    bmc.after_discriminator_step(D[-1])  # 5

print("The samples' mean, which should be near (2, -1):", *G(torch.randn(4096, 8)).mean(0).tolist())
