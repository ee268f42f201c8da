"""Reports to Weights & Biases or MLflow. Where to is set by those clients' own environment variables."""

import logging
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ...engine.statistics import Summary
from ...errors import InputError
from ...snapshots.privacy import shareable
from ...storage.own_files import SOFTWARE
from ..directory import grid_path
from .base import Callback, Scores, Training, means_of

log = logging.getLogger(__name__)

_KIMG = "Progress/kimg"


class Tracker(Callback):
    """A continued run goes on as the same run of the tracker. Once started, a fault there does not end training."""

    def __init__(self) -> None:
        self.run_id: str | None = None
        self._has_warned = False

    def open(self, training: Training, settings: dict[str, Any]) -> None:
        raise NotImplementedError

    def send(self, training: Training, values: dict[str, float]) -> None:
        raise NotImplementedError

    def send_picture(self, training: Training, path: Path) -> None:
        raise NotImplementedError

    def close(self, training: Training) -> None:
        raise NotImplementedError

    def on_start(self, training: Training) -> None:
        settings = {name: value for name, value in training.settings if name != "outdir"}
        try:
            self.open(training, shareable(settings))
        except Exception as error:
            raise InputError(
                f"{type(self).__name__} could not be started, and --track=none does without it: {error}"
            ) from error

    def on_tick(self, training: Training, statistics: Summary) -> None:
        self._attempt(lambda: self.send(training, means_of(statistics)))

    def on_scores(self, training: Training, scores: Scores) -> None:
        self._attempt(lambda: self.send(training, {f"Metrics/{name}": score for name, score in scores.items()}))

    def on_snapshot(self, training: Training, path: Path) -> None:
        self._attempt(lambda: self.send_picture(training, grid_path(path)))

    def on_end(self, training: Training) -> None:
        self._attempt(lambda: self.close(training))

    def _attempt(self, work: Callable[[], None]) -> None:
        try:
            work()
        except Exception as error:
            if not self._has_warned:
                log.warning(f"Training goes on, though {type(self).__name__} has missed a report: {error}")
            self._has_warned = True

    def state_dict(self) -> dict[str, Any]:
        return {"run_id": self.run_id}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.run_id = state["run_id"]


class WeightsAndBiases(Tracker):
    def open(self, training: Training, settings: dict[str, Any]) -> None:
        import wandb

        self._run = wandb.init(
            project=os.environ.get("WANDB_PROJECT", SOFTWARE),
            name=training.directory.name,
            dir=training.directory,
            id=self.run_id,
            resume="allow" if self.run_id else None,
            reinit="create_new",
            # The command line and the terminal hold local paths, and may hold a URL's password.
            settings=wandb.Settings(console="off", x_disable_meta=True, disable_git=True, save_code=False),
        )
        self.run_id = self._run.id
        self._run.config.update(settings, allow_val_change=True)
        self._run.define_metric("*", step_metric=_KIMG)

    def send(self, training: Training, values: dict[str, float]) -> None:
        self._run.log({**values, _KIMG: training.kimg})

    def send_picture(self, training: Training, path: Path) -> None:
        import wandb

        self._run.log({"Samples": wandb.Image(str(path)), _KIMG: training.kimg})

    def close(self, training: Training) -> None:
        self._run.finish(exit_code=int(training.status == "failed"))


class MLflow(Tracker):
    def open(self, training: Training, settings: dict[str, Any]) -> None:
        from mlflow import MlflowClient
        from mlflow.entities import Param

        self._client = client = MlflowClient()
        if self.run_id:
            client.update_run(self.run_id, status="RUNNING")
            return
        name = os.environ.get("MLFLOW_EXPERIMENT_NAME", SOFTWARE)
        experiment = client.get_experiment_by_name(name)
        experiment_id = experiment.experiment_id if experiment else client.create_experiment(name)
        self.run_id = client.create_run(experiment_id, run_name=training.directory.name).info.run_id
        client.log_batch(self.run_id, params=[Param(key, str(value)) for key, value in settings.items()])

    def send(self, training: Training, values: dict[str, float]) -> None:
        from mlflow.entities import Metric

        now = round(1000 * time.time())
        metrics = [Metric(name, value, now, training.images_seen) for name, value in values.items()]
        self._client.log_batch(str(self.run_id), metrics)

    def send_picture(self, training: Training, path: Path) -> None:
        self._client.log_artifact(str(self.run_id), str(path))

    def close(self, training: Training) -> None:
        status = {"finished": "FINISHED", "stopped": "KILLED"}.get(training.status, "FAILED")
        self._client.set_terminated(str(self.run_id), status)


# By the name in --track, which is also that of the client's package and of our extra.
TRACKERS: dict[str, type[Tracker]] = {"wandb": WeightsAndBiases, "mlflow": MLflow}
