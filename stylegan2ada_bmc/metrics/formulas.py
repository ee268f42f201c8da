"""The scores, from features. Large feature arrays may be memory maps, and are read a block at a time."""

from collections.abc import Callable, Iterable

import numpy as np
import torch
from torch import Tensor

_BLOCK = 4096


class Moments:
    """The mean and the covariance (over N) of streamed rows, in float64."""

    def __init__(self, device: torch.device | str = "cpu") -> None:
        self._device, self._count = device, 0
        self._sum: Tensor | float = 0.0
        self._products: Tensor | float = 0.0

    def add(self, rows: np.ndarray) -> None:
        x = torch.tensor(rows, dtype=torch.float64, device=self._device)
        self._count, self._sum, self._products = self._count + len(x), self._sum + x.sum(0), self._products + x.T @ x

    def result(self) -> np.ndarray:
        """Return the mean as the first row, and the covariance below it."""
        mean, second = (torch.as_tensor(total).cpu().numpy() / self._count for total in (self._sum, self._products))
        return np.vstack([mean, second - np.outer(mean, mean)])


def frechet_distance(first: np.ndarray, second: np.ndarray) -> float:
    """‖μ₁ − μ₂‖² + tr(Σ₁ + Σ₂ − 2(Σ₁Σ₂)^½), for two results of Moments."""

    def root(covariance: np.ndarray) -> Tensor:
        values, vectors = torch.linalg.eigh(torch.tensor(covariance))
        return vectors * values.clamp(min=0).sqrt()

    # tr (Σ₁Σ₂)^½ is the sum of the singular values of Σ₁^½ Σ₂^½, which stays real when they are singular.
    overlap = torch.linalg.svdvals(root(first[1:]).T @ root(second[1:])).sum().item()
    return float(np.square(first[0] - second[0]).sum() + np.trace(first[1:]) + np.trace(second[1:]) - 2 * overlap)


def squared_mmd(real: np.ndarray, fake: np.ndarray) -> float:
    """Return the unbiased estimate, with the kernel (x·y/d + 1)³."""
    x, y = (torch.tensor(rows, dtype=torch.float64) for rows in (real, fake))

    def kernel(a: Tensor, b: Tensor) -> Tensor:
        return (a @ b.T / a.shape[1] + 1) ** 3

    def within(a: Tensor) -> Tensor:
        return kernel(a, a).fill_diagonal_(0).sum() / (len(a) * (len(a) - 1))

    return (within(x) + within(y) - 2 * kernel(x, y).mean()).item()


def inception_score(probabilities: np.ndarray, splits: int = 10) -> tuple[float, float]:
    """exp(mean KL(p(y|x) ‖ p(y))) on contiguous splits: its mean and standard deviation."""
    scores, count = [], len(probabilities)
    for split in range(splits):
        p = torch.tensor(probabilities[count * split // splits : count * (split + 1) // splits], dtype=torch.float64)
        scores.append((p.xlogy(p) - p.xlogy(p.mean(0))).sum(1).mean().exp().item())
    return float(np.mean(scores)), float(np.std(scores))


# Applies a function to each start of a block, perhaps in several processes, and gives the results in order.
BlockMap = Callable[[Callable[[int], np.ndarray], range], Iterable[np.ndarray]]


def coverage(
    manifold: np.ndarray, probes: np.ndarray, device: torch.device | str = "cpu", spread: BlockMap = map, k: int = 3
) -> float:
    """Return the share of probes that lie within some manifold point's distance to its k-th neighbour."""

    def block(rows: np.ndarray, start: int) -> Tensor:
        return torch.tensor(rows[start : start + _BLOCK]).to(device).float()

    columns = range(0, len(manifold), _BLOCK)

    def radii_from(start: int) -> np.ndarray:
        points = block(manifold, start)
        nearest = points.new_full((len(points), k + 1), torch.inf)  # the point itself is one of them
        for column in columns:
            nearest = torch.cat([nearest, torch.cdist(points, block(manifold, column))], 1).topk(k + 1, largest=False)[
                0
            ]
        return nearest[:, k].cpu().numpy()

    radii = np.concatenate(list(spread(radii_from, columns)))

    def covered_from(start: int) -> np.ndarray:
        points = block(probes, start)
        hits = [(torch.cdist(points, block(manifold, column)) <= block(radii, column)).any(1) for column in columns]
        return torch.stack(hits).any(0).cpu().numpy()

    return float(np.concatenate(list(spread(covered_from, range(0, len(probes), _BLOCK)))).mean())


def trimmed_mean(values: np.ndarray) -> float:
    """Return the mean within the 1st and 99th percentiles."""
    low, high = np.percentile(values, 1, method="lower"), np.percentile(values, 99, method="higher")
    return float(values[(values >= low) & (values <= high)].mean(dtype=np.float64))


def slerp(a: Tensor, b: Tensor, t: Tensor) -> Tensor:
    """Move from a's direction towards b's on the unit sphere, row by row."""
    a, b = (row / row.norm(dim=1, keepdim=True) for row in (a, b))
    cosine = (a * b).sum(1, keepdim=True)
    across, angle = b - cosine * a, t * cosine.clamp(-1, 1).acos()
    return a * angle.cos() + across / across.norm(dim=1, keepdim=True) * angle.sin()
