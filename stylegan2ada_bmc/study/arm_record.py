"""What a sweep notes in each of its run directories, beyond the run's own options."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, JsonValue, ValidationError

from ..errors import InputError
from ..storage.files import atomic_path

ARM_FILE = "sweep-arm.json"


class Defaults(BaseModel):
    """The machine whose defaults all runs of a sweep take, wherever they train."""

    model_config = ConfigDict(frozen=True)

    device: Literal["cuda", "cpu"]  # decides the metric and its sample count
    gpus: int  # decides the sizes of --cfg=auto


class ArmRecord(BaseModel):
    model_config = ConfigDict(frozen=True)

    version: Literal[1] = 1
    label: str
    # The arm's values of settings that the options alone would not tell it by. None where it leaves one to the worker.
    own: dict[str, JsonValue]
    defaults: Defaults
    parent_began: float | None = None  # tells parents apart whose folders have one name
    parent_is_pinned: bool = False


def read_record(run_dir: Path) -> ArmRecord | None:
    path = run_dir / ARM_FILE
    try:
        return ArmRecord.model_validate_json(path.read_bytes()) if path.exists() else None
    except ValidationError as error:
        raise InputError(f"{path} is damaged, or was written by a newer release.") from error


def write_record(run_dir: Path, record: ArmRecord) -> None:
    with atomic_path(run_dir / ARM_FILE) as partial:
        partial.write_text(record.model_dump_json(indent=2) + "\n", encoding="utf-8")
