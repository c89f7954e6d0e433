"""The sound samples, and those to train on: trusted, distinct, and spread as their class is."""

from collections import deque
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.metrics.pairwise import rbf_kernel

from entanglement.auditing.inspection import METHOD, Inspection
from entanglement.data import Dataset
from entanglement.data.duplicates import cells
from entanglement.measures.sampling import first_of_group
from entanglement.pruning.result import PairChange

# Of the sound samples that must go, this share is taken from the most doubted.
HARDEST = 0.25
KERNEL_WIDTH = 2.0
CELL_ROWS = 2048
REVISIONS = 3


@dataclass(frozen=True, eq=False)
class Subset:
    """What a goal gives: the new samples, their sources, and its part of the result."""

    X: np.ndarray
    sources: np.ndarray
    kept: np.ndarray
    settings: dict[str, Any]
    warnings: list[str]
    columns: dict[str, np.ndarray] = field(default_factory=dict)
    pairs: tuple[PairChange, ...] = ()


def quota(keep: float, size: int) -> int:
    return max(1, round(keep * size))


def training_subset(dataset: Dataset, inspection: Inspection, keep: float, seed: int) -> Subset:
    """The share ``keep`` of each class. Doubtful labels are dropped first, then duplicates."""
    kept, doubtful = np.zeros(len(dataset.y), dtype=bool), inspection.doubtful
    for code in np.unique(dataset.y):
        rows = np.flatnonzero(dataset.y == code)
        count, repeats = quota(keep, len(rows)), ~first_of_group(inspection.groups[rows])
        spare = max(0, int((~repeats & ~doubtful[rows]).sum()) - count)
        best_first = rows[np.lexsort((inspection.doubt[rows], repeats, doubtful[rows]))]
        pool = best_first[: count + spare]
        is_eligible = np.arange(len(pool)) < count + round((1 - HARDEST) * spare)
        kept[pool[_herd_in_cells(inspection.points[pool], is_eligible, count, seed)]] = True
    warnings = list(inspection.warnings)
    if forced := (kept & doubtful).sum():
        warnings.append(f"{forced:,} doubtful label(s) were kept to fill the share. Lower --keep.")
    return _subset(dataset, kept, warnings, hardest=HARDEST, kernel_width=KERNEL_WIDTH)


def cleaned(dataset: Dataset, inspection: Inspection) -> Subset:
    """All but the doubtful labels and, of the copies that are left, the least doubted one."""
    order = np.argsort(inspection.doubt, kind="stable")
    kept = np.zeros(len(order), dtype=bool)
    kept[order[first_of_group(inspection.groups[order])]] = True
    return _subset(dataset, kept & ~inspection.doubtful, inspection.warnings)


def _subset(dataset: Dataset, kept: np.ndarray, warnings: list[str], **method: float) -> Subset:
    X = dataset.X if dataset.pictures is None else dataset.pictures
    return Subset(X[kept], np.flatnonzero(kept), kept, {"method": METHOD | method}, warnings)


def herd(points: np.ndarray, is_eligible: np.ndarray, count: int) -> np.ndarray:
    """Kernel herding: each pick is where the others fall shortest of the density of all points."""
    spread = float(points.var(axis=0, dtype=np.float64).sum()) or 1.0
    kernel = rbf_kernel(points.astype(np.float64), gamma=1 / (KERNEL_WIDTH * spread))
    density, covered, is_free = kernel.mean(axis=1), np.zeros(len(points)), is_eligible.copy()
    picks: deque[int] = deque()
    for _ in range(count * (1 + REVISIONS)):
        if len(picks) == count:  # the oldest pick is made again, now that the others are known
            covered -= kernel[oldest := picks.popleft()]
            is_free[oldest] = True
        pick = int(np.argmax(np.where(is_free, density - covered / (len(picks) + 1), -np.inf)))
        picks.append(pick)
        covered += kernel[pick]
        is_free[pick] = False
    return np.array(picks, dtype=np.int64)


def _herd_in_cells(points: np.ndarray, is_eligible: np.ndarray, count: int, seed: int) -> list[int]:
    """Herd within cells of nearby points, so that time and memory grow linearly."""
    parts = cells(points, CELL_ROWS, np.random.default_rng(seed))
    eligible = np.cumsum([0, *(is_eligible[rows].sum() for rows in parts)])
    shares = zip(parts, np.diff(eligible * count // eligible[-1]), strict=True)
    return [row for rows, n in shares for row in rows[herd(points[rows], is_eligible[rows], n)]]
