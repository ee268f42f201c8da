"""Reads the logs of a run, ours or upstream's. Nothing here needs torch."""

import json
import math
import re
from collections import Counter
from pathlib import Path
from typing import Any

from ..errors import InputError

Record = dict[str, Any]

OPTIONS_FILE, DIVERGED_FILE, FAILURES_FILE = "training_options.json", "diverged.txt", "failures.jsonl"
FULL_SAMPLES = 50_000
# Ends the name of whatever is measured on VGG16, since NVIDIA's names stand for scores on another network.
TORCHVISION = "_torchvision"
BY_RUN = "run"  # a record's `scored_by`

# A score on other weights or fewer samples keeps the name that says so.
_LABELS = {
    r"fid50k(_full)?": "FID",
    r"kid50k(_full)?": "KID",
    r"is50k_mean": "Inception Score",
    r"fd_resnet18": "Fréchet distance (ResNet-18)",
    r"fd_dinov2": "Fréchet distance (DINOv2-S)",
    r"pr50k3(_full)?_torchvision_precision": "Precision (torchvision's VGG16)",
    r"pr50k3(_full)?_torchvision_recall": "Recall (torchvision's VGG16)",
}
_ON_VGG16 = re.compile(r"pr\d+[kn]3(_full)?|ppl2_wend|(?P<cropped>ppl_[zw](full|end))")


def read_records(path: Path) -> list[Record]:
    """Return the objects of a .jsonl file. A last line that a job is still writing, or never finished, is left out."""
    lines = path.read_bytes().splitlines(keepends=True) if path.exists() else []
    records = []
    for number, line in enumerate(lines, 1):
        try:
            records += [json.loads(line)] if line.strip() else []
        except ValueError as error:
            if line.endswith(b"\n"):
                raise InputError(f"Line {number} of {path} is not JSON.") from error
    return records


def read_tick_means(run_dir: Path) -> list[dict[str, float]]:
    """Return, for each tick of the run, the mean of each statistic."""
    ticks = read_records(run_dir / "stats.jsonl")
    return [{name: moments["mean"] for name, moments in tick.items() if name != "timestamp"} for tick in ticks]


def append_record(path: Path, line: str) -> None:
    """Add a line, in place of a last one that a killed job left unfinished."""
    with path.open("ab+") as file:
        file.seek(0)
        whole, newline, rest = file.read().rpartition(b"\n")
        try:
            json.loads(rest)
            line = "\n" + line
        except ValueError:
            if rest:
                file.truncate(len(whole + newline))
        file.write(f"{line}\n".encode())


def read_metric_records(run_dir: Path) -> list[Record]:
    """Return every evaluation of a run, named so that one name stands for one definition."""
    records = []
    for path in sorted(run_dir.glob("metric-*.jsonl")):
        stored_name = path.stem.removeprefix("metric-")
        for record in read_records(path):
            name = _name_today(stored_name, record, run_dir)
            results = {key.replace(stored_name, name, 1): score for key, score in record["results"].items()}
            records.append(record | {"metric": name, "results": results})
    return records


def _name_today(name: str, record: Record, run_dir: Path) -> str:
    """Up to version 0.2.0, our scores on VGG16 had NVIDIA's names. Only our records have the weights' hash."""
    match = _ON_VGG16.fullmatch(name)
    if not match or "weights_sha256" not in record:
        return name
    if match["cropped"]:
        options = json.loads((run_dir / OPTIONS_FILE).read_bytes())
        if options["training_set_kwargs"]["resolution"] >= 512:
            return f"{name}_256px{TORCHVISION}"  # the crop was not reduced to 128 pixels then
    return name + TORCHVISION


def method_of(record: Record) -> tuple[int, str | None, str | None]:
    """Return the sample count, the data and the weights. Scores of one name can be ranked only where these agree."""
    data = record.get("data_sha256")
    if departures := record.get("unlike_run"):
        data = f"{data} with other {' and '.join(departures)}"
    return record.get("num_samples", FULL_SAMPLES), data, record.get("weights_sha256")


def own_records(records: list[Record]) -> list[Record]:
    """Return those that the run made itself, and calc_metrics did not, in the order of training.

    Version 0.2.0 did not mark them. There the run's are those with the method that scored most snapshots first.
    """
    own = [record for record in records if record.get("scored_by") == BY_RUN]
    for metric in dict.fromkeys(record["metric"] for record in records):
        firsts: dict[str | None, Record] = {}
        for record in (record for record in records if record["metric"] == metric):
            if record.get("scored_by") == BY_RUN:
                break
            if "scored_by" not in record:
                firsts.setdefault(record.get("snapshot_pkl"), record)
        for usual, _ in Counter(map(method_of, firsts.values())).most_common(1):
            own += [record for record in firsts.values() if method_of(record) == usual]
    return sorted(own, key=lambda record: (record.get("kimg") or 0, record.get("timestamp", 0)))


def higher_is_better(result_name: str) -> bool:
    return result_name.startswith(("is", "pr"))


def result_label(name: str) -> str:
    """Return the result's name as a paper would print it. A name that has no such form is returned as it is."""
    for pattern, label in _LABELS.items():
        if re.fullmatch(pattern, name):
            return label
    return name


def decimals_for(value: float, digits: int = 4) -> int:
    """Return how many decimals show that many significant digits."""
    if value == 0 or not math.isfinite(value):
        return 0
    exponent = int(f"{value:.{digits - 1}e}".partition("e")[2])
    return max(0, digits - 1 - exponent)


def format_score(value: float, digits: int = 4) -> str:
    """Return the score for people to read: that many significant digits, and never a power of ten."""
    return f"{value:.{decimals_for(value, digits)}f}"


def format_results(results: dict[str, float]) -> str:
    return ", ".join(f"{name} {format_score(score)}" for name, score in results.items())


def headline(results: dict[str, float]) -> tuple[str, float]:
    """Return the result by which snapshots and runs are ranked."""
    return next(iter(results.items()))
