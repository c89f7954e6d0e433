"""Samples that are copies of each other, exactly or nearly."""

from dataclasses import replace

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from entanglement.data.components import LEADING, blocks, flat_rows, principal_components
from entanglement.data.dataset import Dataset
from entanglement.data.equal_rows import equal_by_chance, equal_row_groups
from entanglement.data.neighbours import nearest_neighbours

NEIGHBOURS = 20
# Near-duplicates are closer than these shares of the distance to that many neighbours. Noise and
# compression show less in the leading components than in all the values.
NEAR, NEAR_IN_FULL, ROUNDING = 0.25, 0.45, 1e-4
# In standard deviations. Rows that agree in many rare categories look close, whatever else differs.
NEAR_IN_A_COLUMN = 0.03
# The share of a table's rows that may be taken for near-duplicates by chance.
CHANCE = 5e-4
TINY = 1e-7


def duplicate_groups(
    dataset: Dataset, *, seed: int = 0, points: np.ndarray | None = None
) -> np.ndarray:
    """For each sample, the first row among it and its exact or near copies. Labels play no part.

    Rows that are equal by chance, as in a few columns of few values, are no copies.
    Keep each group on one side of a split. ``points`` are the data set's ``principal_components``,
    if they are at hand.
    """
    equal = equal_row_groups(dataset.X)
    firsts = _near_groups(dataset, np.unique(equal, return_index=True)[1], seed, points)[equal]
    are_samples = equal_by_chance(dataset.X, equal)
    return np.where(are_samples | are_samples[firsts], np.arange(len(equal)), firsts)


def shared_rows(
    dataset: Dataset, test: Dataset, seed: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each sample's first copy in ``test``, or -1; the rows of ``test`` that have a copy in the
    data; and the `duplicate_groups` of ``test``.
    """
    are_alike = not dataset.is_images or dataset.X.dtype == test.X.dtype
    X = np.concatenate([part.X if are_alike else part.scaled() for part in (test, dataset)])
    both = Dataset(dataset.name, X, np.zeros(len(X), np.int64), dataset.classes, dataset.labels)
    both = replace(both, encoding=dataset.encoding)
    in_test, in_data = np.split(duplicate_groups(both, seed=seed), [len(test.X)])
    partners = np.where(in_data < len(test.X), in_data, -1)
    return partners, np.flatnonzero(np.isin(in_test, in_data)), in_test


def _near_groups(
    dataset: Dataset, rows: np.ndarray, seed: int, points: np.ndarray | None
) -> np.ndarray:
    """For each of these distinct rows, the first among it and its near copies."""
    count = min(NEIGHBOURS, len(rows) // 4)
    if count < 2:
        return rows
    points = principal_components(dataset, seed) if points is None else points
    distances, neighbours = nearest_neighbours(points[rows, :LEADING], count, seed)
    # The median bounds the reach, or any small and remote cluster would pass for copies.
    reach = np.minimum(distances[:, -1], np.median(distances[:, -1]))
    near = NEAR if dataset.is_images else _beyond_chance(distances)
    first, rank = np.nonzero(distances < near * reach[:, None])
    second, far = neighbours[first, rank], neighbours[first, -1]
    apart = _distances(dataset, rows[first], rows[second])
    holds = apart < NEAR_IN_FULL * _distances(dataset, rows[first], rows[far])
    if dataset.encoding.columns and not dataset.encoding.model:
        holds &= _distances(dataset, rows[first], rows[second], np.inf) < NEAR_IN_A_COLUMN
    links = coo_array((holds[holds], (first[holds], second[holds])), shape=(len(rows),) * 2)
    group = connected_components(links, directed=False)[1]
    return rows[np.unique(group, return_index=True)[1]][group]


def _beyond_chance(distances: np.ndarray) -> float:
    """The share of the reach within which a neighbour is unlikely to be a coincidence.

    In ``d`` dimensions, one of ``k`` neighbours falls within the share ``t`` of the last one's
    distance with a probability of about ``k t^d``. Twice as many neighbours lie ``2^(1/d)`` times
    as far away, which gives ``d``. A small ``k`` keeps to one cluster, such as one category.
    """
    k = 2 * (1 + distances.shape[1] // 8)
    half, whole, last = np.maximum(distances[:, [k // 2 - 1, k - 1, -1]], TINY).T
    share = (CHANCE / k) ** np.median(np.log2(whole / half)) * np.median(whole / last)
    return float(np.clip(share, ROUNDING, NEAR))


def _distances(
    dataset: Dataset, first: np.ndarray, second: np.ndarray, order: float = 2
) -> np.ndarray:
    """The distance between each pair of rows, over all their values."""
    result = np.empty(len(first))
    for part in blocks(dataset, len(first)):
        gaps = flat_rows(dataset, first[part]) - flat_rows(dataset, second[part])
        result[part] = np.linalg.norm(gaps, order, axis=1)
    return result
