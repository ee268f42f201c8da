"""Whole iterations, with lazy penalties, augmentation, optimiser, average and data loading, beside the peers'."""

import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch

from stylegan2ada_bmc.config.settings import Settings
from stylegan2ada_bmc.run.origin import plan_run
from stylegan2ada_bmc.runtime.console import format_table
from stylegan2ada_bmc.runtime.devices import half_precision

from . import machine, ours, peer
from .race import Contender, Track, ratio


class Work(NamedTuple):
    flags: dict[str, Any]
    resolution: int
    laps: int
    per_lap: int  # iterations; all laps together are whole cycles of the lazy penalties
    warm_laps: int = 0  # on a GPU, until R1's graph has been recorded, checked and replayed

    def flags_in(self, folder: str, device: torch.device) -> dict[str, Any]:
        """At a fixed p, since ADA's would stay near zero for so short a run."""
        data = ours.write_pictures(Path(folder, "pictures"), self.resolution)
        fixed = {"data": data, "outdir": folder, "device": str(device), "metrics": (), "aug": "fixed", "p": 0.5}
        return fixed | self.flags

    def made_small(self) -> "Work":
        return Work(self.flags | {"cmax": 8, "batch": 2}, 8, laps=2, per_lap=1)


WORKS = {
    "narrow": Work({"cfg": "cifar", "cbase": 2048, "cmax": 64, "batch": 32}, 32, laps=8, per_lap=4),
    "cifar-8": Work({"cfg": "cifar", "batch": 8}, 32, laps=16, per_lap=1),
    "cifar": Work({"cfg": "cifar"}, 32, laps=5, per_lap=16, warm_laps=4),
    "paper256": Work({"cfg": "paper256", "batch": 32}, 256, laps=3, per_lap=16, warm_laps=4),
}


def compare(work: Work, checkouts: Sequence[Path], track: Track) -> str:
    with tempfile.TemporaryDirectory() as folder:
        flags, pace = work.flags_in(folder, track.device), (work.warm_laps, work.per_lap)
        plain_pace = min(1, work.warm_laps), work.per_lap  # with no graphs to record
        half = half_precision(track.device)
        contenders: dict[str, Contender] = {"ours": partial(ours.train, flags, *pace)}
        types = {"ours": half}
        if track.device.type == "cuda":
            contenders["ours --graphs=0"] = partial(ours.train, flags | {"graphs": False}, *plain_pace)
            contenders["ours --allow-tf32=1"] = partial(ours.train, flags | {"allow_tf32": True}, *pace)
        elif half != torch.float32:
            contenders["ours --fp32=1"] = partial(ours.train, flags | {"fp32": True}, *pace)
        # On a CPU, stylegan2-ada-pytorch would otherwise emulate float16, at a tenth of the speed.
        theirs = flags | {"fp32": track.device.type != "cuda"}
        peers = {peer.name_of(path): partial(peer.train, path, theirs, *plain_pace) for path in checkouts}
        results, plan = track.race(contenders | peers, work.laps), plan_run(Settings(**flags))
    types |= {name: half if track.device.type == "cuda" else torch.float32 for name in results.laps if name != "ours"}
    ceilings = {dtype: machine.matrix_rate(track, dtype) for dtype in dict.fromkeys(types.values())}
    fastest = results.fastest(peers)
    flop, images = ours.flop_per_image(plan), work.laps * work.per_lap * plan.settings.batch
    rows = []
    for name, laps in results.laps.items():
        per_image = sum(results.seconds(name)) / images
        rows.append(
            [
                name,
                f"{1000 * per_image:.4g}",
                ratio(results.seconds(fastest), results.seconds(name)) if fastest and name != fastest else "",
                f"{max(lap.peak_bytes for lap in laps) / 2**20:,.0f}",
                f"{flop / per_image / ceilings[types[name]]:.0%}",
            ]
        )
    given = " ".join(f"--{name}={value}" for name, value in work.flags.items())
    rates = ", ".join(f"{rate / 1e9:,.0f} GFLOP/s in {str(dtype)[6:]}" for dtype, rate in ceilings.items())
    heading = f"{given}: {work.laps} laps of {work.per_lap} iteration(s), {flop / 1e9:.3g} GFLOP an image"
    against = f"speed against {fastest}" if fastest else ""
    table = format_table(["", "s/kimg", against, "peak MiB", "of the matrix rate"], rows)
    return "\n".join([heading, table, f"Matrix rate: {rates}", *results.notes()])
