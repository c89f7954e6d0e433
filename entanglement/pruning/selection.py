"""Keep the lowest-scoring share of each class, and refill the rest with noisy copies."""

import numpy as np

from entanglement.data.arrays import BLOCK_VALUES

NOISE = 0.05
# A column with no more values than this, each seen this often on average, has levels.
MOST_LEVELS, ROWS_PER_LEVEL = 20, 5


def quota(keep: float, size: int) -> int:
    return max(1, round(keep * size))


def lowest_per_class(scores: np.ndarray, y: np.ndarray, keep: float) -> np.ndarray:
    """A mask of the share ``keep`` of each class, and at least one row, with the lowest scores."""
    kept = np.zeros(len(y), dtype=bool)
    for code in np.unique(y):
        rows = np.flatnonzero(y == code)
        kept[rows[np.argsort(scores[rows], kind="stable")[: quota(keep, len(rows))]]] = True
    return kept


def refilled(
    X: np.ndarray, y: np.ndarray, kept: np.ndarray, *, noise: float = NOISE, seed: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """``X`` with each row outside ``kept`` replaced by a noisy copy of a kept row of its class.

    Also gives the row of ``X`` that each new row came from. ``noise`` is the Gaussian's standard
    deviation, as a share of each column's own or, for images, of the range of the pixels. Columns
    of whole numbers or of a few levels get only values that they already hold.
    """
    generator = np.random.default_rng(seed)
    sources = np.arange(len(y))
    for code in np.unique(y):
        gaps = ~kept & (y == code)
        sources[gaps] = generator.choice(np.flatnonzero(kept & (y == code)), gaps.sum())
    is_images = X.ndim == 4
    low, high = float(X.min()), float(X.max())
    spread = noise * (high - low if is_images else (X - X[0]).std(axis=0))
    levels = {} if is_images else _discrete_columns(X)
    result = X[sources]
    copies = np.flatnonzero(~kept)
    for rows in np.array_split(copies, 1 + len(copies) * X[0].size // BLOCK_VALUES):
        noisy = result[rows] + spread * generator.standard_normal((len(rows), *X.shape[1:]))
        if is_images:
            noisy = noisy.clip(low, high)
        for column, values in levels.items():
            # A flag keeps its value, so that a category's flags still name just one category.
            wanted = noisy[:, column] if len(values) > 2 else result[rows, column]
            noisy[:, column] = values[np.searchsorted((values[:-1] + values[1:]) / 2, wanted)]
        result[rows] = noisy.round() if X.dtype == np.uint8 else noisy
    return result, sources


def _discrete_columns(X: np.ndarray) -> dict[int, np.ndarray]:
    """The sorted values of each column of counts, flags or levels."""
    few = min(MOST_LEVELS, len(X) / ROWS_PER_LEVEL)
    return {
        column: values.astype(np.float64)
        for column, values in enumerate(map(np.unique, X.T))
        if len(values) <= few or not (values % 1).any()
    }
