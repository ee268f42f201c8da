"""Peak memory against the size of the data set, and resident memory over a long run.

python benchmarks/memory.py data FOLDER    # 50,000 and 500,000 labelled pictures, converted and trained on
python benchmarks/memory.py soak FOLDER    # 5,000 iterations with ADA, BMC, NF, snapshots and saved states
"""

import io
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import click
import numpy as np
from PIL import Image

from stylegan2ada_bmc.cli.values import UserPath
from stylegan2ada_bmc.data import zip_archive
from stylegan2ada_bmc.storage.records import read_records

COMMAND = [sys.executable, "-m", "stylegan2ada_bmc"]


def peak_mebibytes(*arguments: str) -> float:
    """Of the command's largest process."""
    process = subprocess.Popen([*COMMAND, *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{arguments[0]} failed")
    return usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def data(folder: Path) -> None:
    picture = io.BytesIO()
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (32, 32, 3), np.uint8)).save(picture, "BMP")
    for count in (50_000, 500_000):
        source, converted = folder / f"source{count}.zip", folder / f"converted{count}.zip"
        with zip_archive.writing(source) as add:
            for index in range(count):
                add(f"class{index % 10}/{index:07d}.bmp", picture.getvalue())
        converting = peak_mebibytes("dataset_tool", f"--source={source}", f"--dest={converted}", "--labels=folders")
        training = peak_mebibytes(
            "train", "--cfg=demo", f"--data={converted}", "--cond=1", "--kimg=0.2", f"--outdir={folder}"
        )
        print(f"{count:,} pictures: converting {converting:.0f} MiB, training {training:.0f} MiB")


def soak(folder: Path) -> None:
    sizes = "--cfg=auto --data=smileys --resolution=16 --cbase=128 --cmax=16 --batch=8 --kimg=40 --tick=2 --snap=2"
    peak_mebibytes(
        "train",
        *sizes.split(),
        "--bmc-rho1=0.1",
        "--bmc-rho2=0.01",
        "--nf-lambda=0.2",
        "--metrics=none",
        f"--outdir={folder}",
    )
    for tick in read_records(max(folder.glob("0*")) / "stats.jsonl")[::2]:
        kimg, gibibytes = (tick[name]["mean"] for name in ("Progress/kimg", "Resources/cpu_mem_gb"))
        print(f"iteration {kimg * 125:5.0f}: {gibibytes * 1024:.0f} MiB")


@click.command()
@click.argument("measurement", type=click.Choice(["data", "soak"]))
@click.argument("folder", type=UserPath(file_okay=False, path_type=Path))
def main(measurement: str, folder: Path) -> None:
    """Measure memory, in a new folder inside FOLDER that is removed afterwards."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        {"data": data, "soak": soak}[measurement](Path(scratch))


if __name__ == "__main__":
    main()
