"""Samples that are equal, or would be but for rounding."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from entanglement.data.arrays import BLOCK_VALUES, equal_row_groups

# Copies may differ by the last bits of a float32, unless that is much of the feature's range.
ROUNDING = 4 * np.finfo(np.float32).eps
RANGE_SHARE = 1e-4
PROJECTIONS = 8
NEIGHBOURS = 8


def copy_groups(X: np.ndarray) -> np.ndarray:
    """A number for each row, which only its copies share. A row may be an image.

    Copies stay close under any projection, and other rows hardly do under several random ones.
    """
    groups, X = equal_row_groups(X), X.reshape(len(X), -1)
    if X.dtype.kind != "f":
        return groups
    low, high = X.min(axis=0).astype(np.float64), X.max(axis=0).astype(np.float64)
    tolerance = np.minimum(ROUNDING * np.maximum(-low, high), RANGE_SHARE * (high - low))
    varying = np.count_nonzero(tolerance)
    if varying < 2:  # along one line, samples come that close by chance
        return groups
    directions = np.random.default_rng(0).normal(size=(X.shape[1], PROJECTIONS))
    directions /= np.where(tolerance > 0, tolerance, np.inf)[:, None] * np.sqrt(varying)
    blocks = np.array_split(np.unique(groups, return_index=True)[1], 1 + X.size // BLOCK_VALUES)
    points = np.concatenate([(X[rows] - low) @ directions for rows in blocks])
    gaps, near = KDTree(points).query(points, NEIGHBOURS, p=np.inf, distance_upper_bound=1)
    found = np.isfinite(gaps)
    links = coo_array((found[found], (found.nonzero()[0], near[found])), (len(points),) * 2)
    return connected_components(links, directed=False)[1][groups].astype(np.int64)
