"""Nearest neighbours in a time that grows with the number of points, not with its square."""

import numpy as np
from sklearn.neighbors import NearestNeighbors

CELL_ROWS = 1024
PARTITIONS = 4


def cells(points: np.ndarray, size: int, generator: np.random.Generator) -> list[np.ndarray]:
    """Row numbers in groups of at most ``size`` nearby points, by halving along random chords."""
    parts = [np.arange(len(points))]
    while max(map(len, parts)) > size:
        parts = [half for rows in parts for half in _halves(points, rows, generator)]
    return parts


def nearest_neighbours(points: np.ndarray, count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The distances and rows of about the ``count`` nearest others of each point, nearest first.

    The search stays within cells, of several partitions: few cuts fall between two close points.
    """
    generator = np.random.default_rng(seed)
    partitions = PARTITIONS if len(points) > PARTITIONS * CELL_ROWS else 1
    size = CELL_ROWS if partitions > 1 else len(points)
    distances = np.empty((len(points), partitions, count), np.float32)
    found = np.empty(distances.shape, np.int32)
    for partition in range(partitions):
        for rows in cells(points, size, generator):
            search = NearestNeighbors(n_neighbors=count, algorithm="brute").fit(points[rows])
            distances[rows, partition], places = search.kneighbors()
            found[rows, partition] = rows[places]
    return _merged(distances.reshape(len(points), -1), found.reshape(len(points), -1), count)


def _merged(distances: np.ndarray, found: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    found, distances = _sorted_by(found, distances)
    distances[:, 1:][found[:, 1:] == found[:, :-1]] = np.inf  # found in several partitions
    distances, found = _sorted_by(distances, found)
    return distances[:, :count], found[:, :count]


def _halves(
    points: np.ndarray, rows: np.ndarray, generator: np.random.Generator
) -> list[np.ndarray]:
    start, end = points[generator.choice(rows, 2, replace=False)]
    return np.array_split(rows[np.argsort(points[rows] @ (end - start), kind="stable")], 2)


def _sorted_by(keys: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    order = keys.argsort(axis=1, kind="stable")
    return np.take_along_axis(keys, order, 1), np.take_along_axis(values, order, 1)
