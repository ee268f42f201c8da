"""A tiny engine on a CUDA device, real or pretend."""

from dataclasses import replace

import numpy as np
import torch

from stylegan2ada_bmc.config.settings import Settings
from stylegan2ada_bmc.engine.graphs import GraphedPhase
from stylegan2ada_bmc.run.assembly import new_engine
from stylegan2ada_bmc.run.origin import plan_run
from stylegan2ada_bmc.runtime.processes import Processes

EVERY_PHASE = {"Gmain", "Greg", "Dmain", "Dreg"}
BMC = {"bmc_rho1": 0.1, "bmc_rho2": 0.01}
UNTIL_ALL_REPLAY = 7  # iterations


def make_engine(**flags):
    sizes = {"cmax": 8, "z_dim": 8, "w_dim": 8, "batch": 4, "batch_gpu": 2, "resolution": 8, "cond": True}
    places = {"data": "smileys", "device": "cuda", "ops": "native", "metrics": ()}
    plan = plan_run(Settings(**sizes, **places, g_reg_interval=2, d_reg_interval=2).override(**flags))
    plan = replace(plan, settings=plan.settings.derive(joined_passes=flags.get("joined_passes", 1)))
    engine = new_engine(plan, Processes(plan.device))
    engine.augment.p.fill_(0.5)
    return engine


def iterate(engine, count=UNTIL_ALL_REPLAY + 4):
    for _ in range(count):
        items = np.random.default_rng(engine.images_seen).integers(len(engine.dataset), size=engine.settings.batch)
        arrays = engine.dataset.load(items)[:2]
        engine.iterate(*(torch.from_numpy(array).to(engine.processes.device) for array in arrays))
    return engine


def replaying(engine):
    return {name for name, work in engine.work.items() if isinstance(work, GraphedPhase) and work.is_replaying}


def during_capture(engine, phase, fault):
    """Have `fault` called once the phase's operations have been captured, but before the capture ends."""
    work = engine.work[phase].work

    def faulty(passes):
        logged = work(passes)
        if torch.cuda.is_current_stream_capturing():
            fault()
        return logged

    engine.work[phase].work = faulty
    return engine


def run_out_of_memory():
    raise torch.OutOfMemoryError("CUDA out of memory.")


def read_on_host():
    torch.zeros((), device="cuda").item()
