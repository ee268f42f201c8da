"""The error of a run that has diverged."""

from pathlib import Path

from ..errors import InputError


class Diverged(InputError):
    """Within the loop its message is the symptom alone. attempt.py adds the cause and the way back."""

    def __init__(self, message: str, run_dir: Path = Path()) -> None:
        super().__init__(message)
        self.run_dir = run_dir
