"""Shows that a change alters no bit of training: pin seeded runs before it, and check them after it.

    python tests/pinned_runs.py pin pins.json
    python tests/pinned_runs.py check pins.json

Bits differ between processors, thread counts and versions of torch, so pins are made afresh and not kept.
"""

import hashlib
import json
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import safetensors.numpy
from helpers import last_snapshot, succeed, ticks, write_pictures
from PIL import Image

COMMON = "--cmax=8 --batch=4 --kimg=0.072 --tick=0.024 --snap=2 --workers=0 --metrics=none --device=cpu"
BMC = "--bmc-rho1=0.1 --bmc-rho2=0.01"
BACKBONE = "--backbone=efficientnet_b0 --backbone-size=128 --kimg=0.012 --resolution=32"
EVERY_CONTROLLER = f"{BMC} --nf-lambda=0.2 --pd-gain=1 --negative-momentum=0.1 --weight-decay=0.001"
# A run's command lines. Each after the first names the run before it as {run}.
RUNS = {
    **{cfg: [f"--cfg={cfg}"] for cfg in ("auto", "stylegan2", "cifar", "demo", "dcgan", "resnet")},
    "sngan": [f"--cfg=sngan --resolution=32 --cond=1 {BMC} --bmc-form=state"],
    **{cfg: [f"--cfg={cfg} {BACKBONE} {BMC}"] for cfg in ("projected", "projected-fastgan", "projected-fastgan-lite")},
    **{
        form: [f"{BMC} --bmc-form={form} --batch-gpu=2"]
        for form in ("tethered", "limited", "paper", "released", "folded", "state", "drift")
    },
    "nf": ["--nf-lambda=0.2 --nf-buffer=3 --cond=1"],
    "pd": ["--pd-gain=2 --batch-gpu=2"],
    "momentum": ["--negative-momentum=0.3 --weight-decay=0.001"],
    "every augmentation": ["--aug=fixed --p=0.6 --augpipe=bgcfnc --mirror=1 --fp32=1"],
    "other penalties": [f"--loss=relativistic --r2-gamma=1 --gp-lambda=1 --g-batch=8 --cond=1 {BMC}"],
    "two processes": [f"--gpus=2 --cond=1 {EVERY_CONTROLLER}"],
    "continued": [f"--kimg=0.024 {EVERY_CONTROLLER}", "--resume={run} --kimg=0.072"],
    "forked": ["--kimg=0.024 --nf-lambda=0.2", f"--fork={{run}} --kimg=0.072 --nf-buffer=2 {EVERY_CONTROLLER}"],
}


def digest(*parts):
    return hashlib.sha256(b"".join(parts)).hexdigest()[:16]


def pin(lines, data, outdir):
    succeed("train", f"--data={data}", f"--outdir={outdir}", *COMMON.split(), *lines[0].split())
    for line in lines[1:]:
        succeed("train", *line.format(run=max(outdir.iterdir())).split())
    run = max(outdir.iterdir())
    tensors = safetensors.numpy.load_file(last_snapshot(run))
    unrepeatable = ("Timing/", "Resources/", "timestamp")
    logged = [{name: tick[name] for name in sorted(tick) if not name.startswith(unrepeatable)} for tick in ticks(run)]
    grids = sorted([*run.glob("fakes*.png"), run / "reals.png"])
    return {
        "name": run.name,
        "weights": digest(*(name.encode() + tensors[name].tobytes() for name in sorted(tensors))),
        "statistics": digest(json.dumps(logged).encode()),
        "grids": digest(*(path.name.encode() + Image.open(path).tobytes() for path in grids)),
    }


def main(action, file):
    with tempfile.TemporaryDirectory() as folder:
        data = write_pictures(Path(folder, "pictures"))
        pins = {name: pin(lines, data, Path(folder, str(place))) for place, (name, lines) in enumerate(RUNS.items())}
    if action == "pin":
        Path(file).write_text(json.dumps(pins, indent=2))
        return
    before = json.loads(Path(file).read_text())
    changed = [f"{name}: {key}" for name, parts in before.items() for key in parts if parts[key] != pins[name][key]]
    if changed:
        sys.exit("\n".join(["Changed:", *changed]))
    print(f"All {len(before)} runs are unchanged.")


if __name__ == "__main__":
    main(*sys.argv[1:])
