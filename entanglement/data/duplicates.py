"""Samples that are copies of each other, exactly or nearly, and the search for neighbours."""

from dataclasses import replace

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.special import gammainc
from sklearn.neighbors import NearestNeighbors
from sklearn.utils.extmath import randomized_svd

from entanglement.data.arrays import BLOCK_VALUES, choose_rows, equal_row_groups
from entanglement.data.dataset import Dataset

NEIGHBOURS = 20
# Near-duplicates are closer than these shares of the distance to that many neighbours. Noise and
# compression show less in the leading components than in all the values.
NEAR, NEAR_IN_FULL, ROUNDING = 0.25, 0.45, 1e-4
# In standard deviations. Rows that agree in many rare categories look close, whatever else differs.
NEAR_IN_A_COLUMN = 0.03
# The share of a table's rows that may be taken for near-duplicates by chance.
CHANCE = 5e-4
TINY = 1e-7
FEW_ROWS = 20
# The share of the copies that may be coincidences, and how many times as often rows may coincide
# as independent blocks of columns would make them.
FALSE_COPIES, DEPENDENCE = 0.05, 3
NEGLIGIBLE = 1e-12
COMPONENTS = 128
LEADING = 50
FITTED_ROWS = 3000
# Standardising makes a column that is nearly always zero huge where it is not.
LARGEST_DEVIATION = 3
CELL_ROWS = 1024
PARTITIONS = 4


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
    both = replace(dataset, X=X)  # only its values and its encoding are read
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
    for part in _blocks(dataset, len(first)):
        gaps = _flat_rows(dataset, first[part]) - _flat_rows(dataset, second[part])
        result[part] = np.linalg.norm(gaps, order, axis=1)
    return result


def equal_by_chance(X: np.ndarray, equal: np.ndarray) -> np.ndarray:
    """Whether each row has equals that independent samples would give, as in columns of few values.

    ``equal`` are the `equal_row_groups`. The number of a row's equals is tested against a Poisson
    distribution, with Benjamini and Hochberg's correction. Images are never equal by chance.
    """
    _, firsts, sizes = np.unique(equal, return_index=True, return_counts=True)
    repeats = sizes > 1
    if X.ndim > 2 or not repeats.any() or len(firsts) == 1:
        return np.zeros(len(X), bool)
    distinct = X[firsts]
    if len(firsts) <= FEW_ROWS and len(np.unique(distinct)) <= max(len(firsts), 2 * X.shape[1]):
        return repeats[equal]
    expected = DEPENDENCE * _expected_equals(distinct, sizes)
    chances = np.where(repeats, gammainc((sizes - 1).clip(1), expected), 1)
    ranked = np.sort(chances)
    bounds = FALSE_COPIES * np.arange(1, len(sizes) + 1) / len(sizes)
    return (repeats & (chances > ranked[ranked <= bounds].max(initial=-1)))[equal]


def _expected_equals(distinct: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """How often each row would occur, from how often its parts occur in the other rows.

    Neighbouring columns count as one while they have few joint values, so that the features of a
    category, or columns that go together, are not taken for independent.
    """
    others = sizes.sum() - sizes + 1

    def shares(codes: np.ndarray) -> np.ndarray:
        counts = np.bincount(codes, sizes)[codes]
        # A value that no other row has is as likely to recur as the block's values are.
        return (counts - sizes + np.average(counts > 1, weights=sizes)) / others

    expected, block = others.astype(float), np.zeros(len(sizes), np.int64)
    for column in distinct.T:
        codes = np.unique(column, return_inverse=True)[1]
        joint = np.unique(block * len(codes) + codes, return_inverse=True)[1]
        if joint.max() >= len(sizes) / 3:
            expected, joint = expected * shares(block), codes
            if expected[sizes > 1].max() < NEGLIGIBLE:
                break
        block = joint
    return expected * shares(block)


def principal_components(dataset: Dataset, seed: int) -> np.ndarray:
    """Each sample's coordinates along up to ``COMPONENTS`` axes, the widest axis first."""
    count = len(dataset.X)
    sample = _flat_rows(dataset, choose_rows(count, FITTED_ROWS, seed))
    centre = sample.mean(axis=0)
    sample -= centre
    axes = randomized_svd(sample, min(COMPONENTS, *sample.shape), n_iter=3, random_state=seed)[2]
    return np.concatenate(
        [(_flat_rows(dataset, rows) - centre) @ axes.T for rows in _blocks(dataset, count)]
    )


def _blocks(dataset: Dataset, count: int) -> list[np.ndarray]:
    """The numbers up to ``count``, in parts of as many samples as are cheap to hold scaled."""
    step = max(1, BLOCK_VALUES // dataset.X[0].size)
    return [np.arange(start, min(start + step, count)) for start in range(0, count, step)]


def _flat_rows(dataset: Dataset, rows: np.ndarray) -> np.ndarray:
    """Scaled samples as vectors, with a table's outlying values drawn in but kept in order."""
    values = dataset.scaled(rows).reshape(len(rows), -1)
    if dataset.is_images:
        return values
    return np.arcsinh(values / LARGEST_DEVIATION) * LARGEST_DEVIATION


def cells(points: np.ndarray, size: int, generator: np.random.Generator) -> list[np.ndarray]:
    """Row numbers in groups of at most ``size`` nearby points, by halving along random chords."""

    def halves(rows: np.ndarray) -> list[np.ndarray]:
        start, end = points[generator.choice(rows, 2, replace=False)]
        return np.array_split(rows[np.argsort(points[rows] @ (end - start), kind="stable")], 2)

    parts = [np.arange(len(points))]
    while max(map(len, parts)) > size:
        parts = [half for rows in parts for half in halves(rows)]
    return parts


def nearest_neighbours(points: np.ndarray, count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The distances and rows of about the ``count`` nearest others of each point, nearest first.

    The search stays within cells, of several partitions: few cuts fall between two close points.
    """
    generator = np.random.default_rng(seed)
    partitions = PARTITIONS if len(points) > PARTITIONS * CELL_ROWS else 1
    size = CELL_ROWS if partitions > 1 else len(points)
    distances = np.empty((len(points), partitions * count), np.float32)
    others = np.empty(distances.shape, np.int32)
    for columns in np.arange(partitions * count).reshape(partitions, count):
        for rows in cells(points, size, generator):
            search = NearestNeighbors(n_neighbors=count, algorithm="brute").fit(points[rows])
            distances[np.ix_(rows, columns)], places = search.kneighbors()
            others[np.ix_(rows, columns)] = rows[places]
    others, distances = _sorted_by(others, distances)
    distances[:, 1:][others[:, 1:] == others[:, :-1]] = np.inf  # met in several partitions
    distances, others = _sorted_by(distances, others)
    return distances[:, :count], others[:, :count]


def _sorted_by(keys: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    order = keys.argsort(axis=1, kind="stable")
    return np.take_along_axis(keys, order, 1), np.take_along_axis(values, order, 1)
