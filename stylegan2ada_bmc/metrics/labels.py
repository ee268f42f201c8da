"""The labels that a conditional generator is scored on."""

from dataclasses import dataclass

import numpy as np

from ..data.dataset import Dataset


@dataclass(frozen=True)
class LabelPool:
    """Labels to draw from, in place of those of the real pictures."""

    values: np.ndarray  # class numbers, or rows
    width: int

    @classmethod
    def of_counts(cls, counts: list[int]) -> "LabelPool":
        """Return a pool with each class as often as its count says."""
        return cls(np.repeat(np.arange(len(counts)), counts), len(counts))

    def __len__(self) -> int:
        return len(self.values)

    def label_rows(self, items: np.ndarray) -> np.ndarray:
        values = self.values[items]
        rows = values if values.ndim == 2 else values[:, None] == np.arange(self.width)
        return rows.astype(np.float32)


def class_counts(dataset: Dataset) -> list[int] | None:
    """Return how many of all the pictures each class has. None if the labels are not classes."""
    labels = dataset.whole(mirror=False).labels
    return np.bincount(labels, minlength=dataset.info.label_dim).tolist() if labels.ndim == 1 else None
