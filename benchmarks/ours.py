"""Our trainer as a contender, and the arithmetic that its iterations need."""

from collections.abc import Generator
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import flop_registry

from stylegan2ada_bmc.augment import AugmentPipe
from stylegan2ada_bmc.config.settings import Settings
from stylegan2ada_bmc.data import catalogue
from stylegan2ada_bmc.data.dataset import Dataset
from stylegan2ada_bmc.data.loader import batch_items, load_batches
from stylegan2ada_bmc.engine.phases import Objectives, Pass
from stylegan2ada_bmc.loss import PathLengthPenalty
from stylegan2ada_bmc.run import networks
from stylegan2ada_bmc.run.assembly import new_engine
from stylegan2ada_bmc.run.machine import set_up
from stylegan2ada_bmc.run.origin import plan_run
from stylegan2ada_bmc.run.plan import Plan
from stylegan2ada_bmc.runtime.processes import Processes

from .race import Clock


def write_pictures(folder: Path, resolution: int, count: int = 256) -> str:
    """PNG files that both tools read. The grain makes them as slow to decode as photographs."""
    faces = Dataset(catalogue.open_source("smileys"), resolution=resolution).load(np.arange(count))[0]
    grainy = (faces + np.random.default_rng(0).normal(0, 4, faces.shape)).clip(0, 255).astype(np.uint8)
    folder.mkdir(parents=True, exist_ok=True)
    for index, planes in enumerate(grainy):
        Image.fromarray(planes.transpose(1, 2, 0)).save(folder / f"{index:05d}.png", compress_level=1)
    return str(folder)


def batches(plan: Plan) -> Generator[tuple[Tensor, Tensor], None, None]:
    assert plan.dataset is not None
    torch.multiprocessing.set_start_method("fork", force=True)
    order = batch_items(len(plan.dataset), plan.settings.batch, seed=0)
    return load_batches(plan.dataset, order, plan.settings.workers, plan.device)


def train(flags: dict[str, Any], warm_laps: int, per_lap: int, clock: Clock) -> None:
    plan = plan_run(Settings(**flags))
    set_up(plan.device, plan.settings)
    engine = new_engine(plan, Processes(plan.device))
    with closing(batches(plan)) as stream:  # or the process would wait for the loader's workers at its end
        for _ in range(1 + warm_laps * per_lap):
            engine.iterate(*next(stream))
        while True:
            clock.start()
            for _ in range(per_lap):
                engine.iterate(*next(stream))
            clock.stop()


class _Counter(TorchDispatchMode):
    """PyTorch's own counter cannot follow a gradient penalty."""

    flop = 0

    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        if formula := flop_registry.get(function.overloadpacket):
            self.flop += formula(*args, **(kwargs or {}), out_val=result)
        return result


def flop_per_image(plan: Plan) -> float:
    """Of the networks' products and convolutions, with each lazy phase at its share."""
    meta, size, total = torch.device("meta"), plan.settings.batch_gpu, 0.0
    with meta:
        G, D, _ = networks.create(plan.settings, plan.configs, meta, None)
    reals = torch.empty(size, *plan.info.image_shape, device=meta)
    batch = Pass(reals, torch.empty(size, plan.info.label_dim, device=meta))
    streams: Any = SimpleNamespace(latents=None, augmentation=None, replay=None)
    parts = AugmentPipe(()).to(meta), PathLengthPenalty().to(meta)
    for phase in Objectives(plan.settings, G, D, *parts, [], streams).phases():
        if phase.objective:
            trained = {"G": G, "D": D}[phase.network].requires_grad_(True)
            with _Counter() as counter:
                phase.objective(batch)[0].backward(inputs=list(trained.parameters()))
            trained.requires_grad_(False)
            total += counter.flop / phase.interval
    return total / size
