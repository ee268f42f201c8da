"""Made-up run directories, and comparing them."""

import csv
import json

from helpers import succeed
from PIL import Image


def write_run(
    folder, name, seed, scores, metric="fid50k_full", data="faces.zip", options=None, resolution=32, **record
):
    """A run directory in NVIDIA's layout, with a score every 100 kimg."""
    run = folder / f"{len(list(folder.glob('0*'))):05d}-{name}"
    run.mkdir()
    data = {"path": f"/data/{data}", "resolution": resolution}
    (run / "training_options.json").write_text(
        json.dumps({"random_seed": seed, "run_dir": str(run), "training_set_kwargs": data, **(options or {})})
    )
    for step, score in enumerate(scores):
        means = {
            "Progress/kimg": 100 * step,
            "Timing/total_hours": step / 2,
            "Progress/shifting_difference": 0.1 / (step + 1),
        }
        lines = {
            "stats.jsonl": {key: {"num": 1, "mean": mean, "std": 0} for key, mean in means.items()},
            f"metric-{metric}.jsonl": {
                "results": {metric: score},
                "snapshot_pkl": f"network-snapshot-{100 * step:06d}.pkl",
                **record,
            },
        }
        for file, line in lines.items():
            with (run / file).open("a") as log:
                log.write(json.dumps(line) + "\n")
        Image.new("RGB", (64, 64), (seed, step, 0)).save(run / f"fakes{100 * step:06d}.png")
    return run


def rows_of(folder):
    with (folder / "comparison.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def compare(folder, *flags):
    output = succeed("compare", folder, f"--outdir={folder}", *flags)
    return rows_of(folder), output
