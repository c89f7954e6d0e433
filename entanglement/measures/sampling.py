"""Which rows stand for a class, which are copies, and which fold each is in.

Class names play no part.
"""

from collections.abc import Iterable

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from entanglement.data.arrays import BLOCK_VALUES, equal_row_groups

FOLDS = 5

# Copies may differ by the last bits of a float32, unless that is much of the feature's range.
ROUNDING = 4 * np.finfo(np.float32).eps
RANGE_SHARE = 1e-4
PROJECTIONS = 8
NEIGHBOURS = 8


def class_samples(
    y: np.ndarray, classes: Iterable[int], limit: int, seed: int
) -> dict[int, np.ndarray]:
    """Up to ``limit`` rows of each class, in random order."""
    order = np.random.default_rng(seed).permutation(len(y))
    shuffled = y[order]
    return {code: order[shuffled == code][:limit] for code in classes}


def balanced_rows(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Equally many rows of two classes, alternating, so that every even prefix is balanced."""
    count = min(len(first), len(second))
    columns = sorted([first[:count], second[:count]], key=lambda rows: rows[0])
    return np.column_stack(columns).ravel()


def grouped_folds(y: np.ndarray, groups: np.ndarray, count: int = FOLDS) -> np.ndarray:
    """Deal the groups of each class out to ``count`` folds, in order of first appearance."""
    _, firsts, group_of_row = np.unique(groups, return_index=True, return_inverse=True)
    by_appearance = np.argsort(firsts)
    group_classes = y[firsts[by_appearance]]
    fold_of_group = np.zeros(len(firsts), dtype=np.int64)
    for code in np.unique(y):
        members = by_appearance[group_classes == code]
        fold_of_group[members] = np.arange(len(members)) % count
    return fold_of_group[group_of_row]


def first_of_group(groups: np.ndarray) -> np.ndarray:
    """A mask of each group's first row."""
    mask = np.zeros(len(groups), dtype=bool)
    mask[np.unique(groups, return_index=True)[1]] = True
    return mask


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
    is_near = np.isfinite(gaps)
    links = coo_array((is_near[is_near], (is_near.nonzero()[0], near[is_near])), (len(points),) * 2)
    return connected_components(links, directed=False)[1][groups].astype(np.int64)
