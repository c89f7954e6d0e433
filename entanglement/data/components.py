"""The space in which samples are compared: their leading principal components."""

import numpy as np
from sklearn.utils.extmath import randomized_svd

from entanglement.data.dataset import Dataset
from entanglement.data.limits import BLOCK_VALUES, choose_rows

COMPONENTS = 128
LEADING = 50
FITTED_ROWS = 3000
# Standardising makes a column that is nearly always zero huge where it is not.
LARGEST_DEVIATION = 3


def principal_components(dataset: Dataset, seed: int) -> np.ndarray:
    """Each sample's coordinates along up to ``COMPONENTS`` axes, the widest axis first."""
    count = len(dataset.X)
    sample = flat_rows(dataset, choose_rows(count, FITTED_ROWS, seed))
    centre = sample.mean(axis=0)
    sample -= centre
    axes = randomized_svd(sample, min(COMPONENTS, *sample.shape), n_iter=3, random_state=seed)[2]
    return np.concatenate(
        [(flat_rows(dataset, rows) - centre) @ axes.T for rows in blocks(dataset, count)]
    )


def blocks(dataset: Dataset, count: int) -> list[np.ndarray]:
    """The numbers up to ``count``, in parts of as many samples as are cheap to hold scaled."""
    step = max(1, BLOCK_VALUES // dataset.X[0].size)
    return [np.arange(start, min(start + step, count)) for start in range(0, count, step)]


def flat_rows(dataset: Dataset, rows: np.ndarray) -> np.ndarray:
    """Scaled samples as vectors, with a table's outlying values drawn in but kept in order."""
    values = dataset.scaled(rows).reshape(len(rows), -1)
    if dataset.is_images:
        return values
    return np.arcsinh(values / LARGEST_DEVIATION) * LARGEST_DEVIATION
