"""Finding the columns that give a table's labels away."""

from collections.abc import Mapping

import numpy as np

from entanglement.data.dataset import Dataset
from entanglement.data.encoding import IDENTIFIER, Column
from entanglement.data.limits import choose_rows

MOST_ROWS = 2000
# Shares of the changes of class that chance would give. An identifier is left out in any case, so
# a loose bound costs nothing there; a measurement must be nearly perfect to count.
IDENTIFIER_CHANGES, RESTATING_CHANGES = 0.5, 0.02
FEWEST_CHANCE_CHANGES = 8


def find_leaks(data: Dataset, columns: Mapping[Column, np.ndarray]) -> dict[str, str]:
    """A warning for each column that leaks, from its features or an identifier's values."""
    # Shuffled, so that the order of the file does not break ties.
    rows = np.random.default_rng(0).permutation(choose_rows(len(data.y), MOST_ROWS, 0))
    leaks, labels = {}, data.labels[data.y]
    for how, values in columns.items():
        values = values if values.ndim == 1 else values @ (1 + np.arange(values.shape[1]))
        changes, start = (
            _changes(values[rows], data.y[rows]),
            f"{data.name}: the column {how.name!r}",
        )
        is_equal = len(data.classes) > 1 and np.array_equal(values, labels)
        if how.note == IDENTIFIER and changes < IDENTIFIER_CHANGES:
            leaks[how.name] = (
                f"{start} is an identifier that gives the label away. It was left out."
            )
        elif how.note != IDENTIFIER and (is_equal or changes <= RESTATING_CHANGES):
            leaks[how.name] = (
                f"{start} {'equals' if is_equal else 'alone predicts'} the labels. It was "
                "kept. If it is not known before the label is, leave it out with --drop."
            )
    return leaks


def _changes(values: np.ndarray, y: np.ndarray) -> float:
    """Changes of class along the sorted values, as a share of chance's; 1 if too few to tell."""
    order, shares = np.argsort(values, kind="stable"), np.bincount(y) / len(y)
    chance, classes = 1 - np.square(shares).sum(), np.count_nonzero(shares)
    changes, tied = np.diff(y[order]) != 0, values[order][1:] == values[order][:-1]
    if tied.sum() > 0.8 * len(tied):  # codes, whose order means nothing
        count, expected = changes[tied].sum(), chance * tied.sum()
    else:
        count, expected = changes.sum() - (classes - 1), chance * len(changes)
    return count / expected if expected >= max(FEWEST_CHANCE_CHANGES, 2 * classes) else 1.0
