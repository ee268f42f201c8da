"""Weights & Biases and MLflow, with their real clients offline."""

import json
import struct
import sys

import pytest
from helpers import refusal, ticks, train
from runs import extend

from stylegan2ada_bmc.run.callbacks import trackers

FLAGS = "--kimg=0.024", "--tick=0.016", "--gamma=3"


def wandb_records(path):
    """The log is cut into blocks of 32 KiB, in which each piece of a record has a header of 7 bytes."""
    from wandb.proto.wandb_internal_pb2 import Record

    content, place, pieces = path.read_bytes(), 7, b""
    while place + 7 <= len(content):
        if (room := -place % 32768) < 7:
            place += room
        _, length, kind = struct.unpack_from("<IHB", content, place)
        pieces += content[place + 7 : place + 7 + length]
        place += 7 + length
        if kind in (1, 4):  # a whole record, or its last piece
            yield Record.FromString(pieces)
            pieces = b""


def test_wandb_gets_one_run_across_a_continuation_and_no_local_path_of_the_data(pictures, tmp_path, monkeypatch):
    wandb = pytest.importorskip("wandb")
    for name in ("CONFIG", "CACHE", "DATA"):
        monkeypatch.setenv(f"WANDB_{name}_DIR", str(tmp_path / "home"))
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    monkeypatch.setattr("sys.argv", ["train.py", f"--data={pictures}"])
    try:
        run = train(pictures, tmp_path / "runs", *FLAGS, "--track=wandb")
        extend(run, 0.04)
    finally:
        wandb.teardown()
    logs = sorted(run.glob("wandb/offline-run-*/*.wandb"))
    assert len({path.name for path in logs}) == 1
    records = [record for path in logs for record in wandb_records(path)]
    items = [item for record in records for item in (*record.history.item, *record.config.update)]

    def values(key):
        return [json.loads(item.value_json) for item in items if key == (item.key or ".".join(item.nested_key))]

    assert values("Loss/D/loss") == [tick["Loss/D/loss"]["mean"] for tick in ticks(run)]
    assert set(values("gamma")) == {3}
    assert list(run.glob("wandb/*/files/media/images/Samples*.png"))
    assert not any(str(pictures).encode() in path.read_bytes() for path in logs)


@pytest.fixture
def mlflow_client(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/mlflow.db")
    monkeypatch.chdir(tmp_path)
    return pytest.importorskip("mlflow").MlflowClient()


def test_mlflow_gets_one_run_and_its_failure_does_not_end_training(pictures, tmp_path, mlflow_client, monkeypatch):
    run = train(pictures, tmp_path / "runs", *FLAGS, "--track=mlflow")
    extend(run, 0.04)
    (found,) = mlflow_client.search_runs([mlflow_client.get_experiment_by_name("stylegan2ada-bmc").experiment_id])
    history = mlflow_client.get_metric_history(found.info.run_id, "Loss/D/loss")
    logged = [(round(1000 * tick["Progress/kimg"]["mean"]), tick["Loss/D/loss"]["mean"]) for tick in ticks(run)]
    assert sorted((point.step, point.value) for point in history) == logged
    assert (found.info.status, found.info.run_name) == ("FINISHED", run.name)
    assert (found.data.params["gamma"], found.data.params["data"]) == ("3.0", "")
    assert len(mlflow_client.list_artifacts(found.info.run_id)) == len(list(run.glob("fakes0*")))

    def delete_first(self, training, values, send=trackers.MLflow.send):
        if mlflow_client.get_run(self.run_id).info.lifecycle_stage == "active":
            mlflow_client.delete_run(self.run_id)
        send(self, training, values)

    monkeypatch.setattr(trackers.MLflow, "send", delete_first)
    output = extend(run, 0.072)
    assert (output.count("MLflow has missed a report"), "Finished" in output) == (1, True)
    assert "--track=none does without it" in refusal("train", f"--resume={run}", "--kimg=1")


def test_a_tracker_that_is_not_installed_is_named_before_the_run(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", None)
    assert "pip install '.[wandb]'" in refusal("train", "--cfg=demo", "--track=wandb", f"--outdir={tmp_path}/runs")
    assert not (tmp_path / "runs").exists()
