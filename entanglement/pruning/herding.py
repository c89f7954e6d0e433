"""Choose the samples to train on: trusted, distinct, and spread as their class is."""

from collections import deque

import numpy as np
from sklearn.metrics.pairwise import rbf_kernel

from entanglement.auditing.inspection import METHOD, Inspection
from entanglement.data import Dataset
from entanglement.data.duplicates import cells
from entanglement.measures.sampling import first_of_group
from entanglement.pruning.records import Choice
from entanglement.pruning.selection import quota

# Of the sound samples that must go, this share is taken from the most doubted.
HARDEST = 0.25
KERNEL_WIDTH = 2.0
CELL_ROWS = 2048
REVISIONS = 3


def training_subset(dataset: Dataset, found: Inspection, keep: float, seed: int) -> Choice:
    """The share ``keep`` of each class. Doubtful labels are dropped first, then duplicates."""
    y, doubts = dataset.y, found.doubts
    kept = np.zeros(len(y), dtype=bool)
    for code in np.unique(y):
        rows = np.flatnonzero(y == code)
        count = quota(keep, len(rows))
        repeats, doubtful = ~first_of_group(found.groups[rows]), doubts.doubtful[rows]
        spare = max(0, int((~repeats & ~doubtful).sum()) - count)
        best_first = rows[np.lexsort((doubts.doubt[rows], repeats, doubtful))]
        pool = best_first[: count + spare]
        is_eligible = np.arange(len(pool)) < count + round((1 - HARDEST) * spare)
        kept[pool[_herd_in_cells(found.points[pool], is_eligible, count, seed)]] = True
    warnings = list(doubts.warnings)
    if forced := (kept & doubts.doubtful).sum():
        warnings.append(f"{forced:,} doubtful label(s) were kept to fill the share. Lower --keep.")
    return _choice(dataset, kept, warnings, hardest=HARDEST, kernel_width=KERNEL_WIDTH)


def cleaned(dataset: Dataset, inspection: Inspection) -> Choice:
    """All but the doubtful labels and, of the copies that are left, the least doubted one."""
    doubts = inspection.doubts
    order = np.argsort(doubts.doubt, kind="stable")
    kept = np.zeros(len(order), dtype=bool)
    kept[order[first_of_group(inspection.groups[order])]] = True
    return _choice(dataset, kept & ~doubts.doubtful, list(doubts.warnings))


def _choice(dataset: Dataset, kept: np.ndarray, warnings: list[str], **method: float) -> Choice:
    return Choice(
        X=(dataset.X if dataset.pictures is None else dataset.pictures)[kept],
        sources=np.flatnonzero(kept),
        kept=kept,
        columns={},
        settings={"method": METHOD | method},
        warnings=tuple(warnings),
    )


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
