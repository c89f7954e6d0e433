"""Finding the columns that give a table's labels away."""

from collections.abc import Mapping

import numpy as np

from entanglement.data.dataset import Dataset
from entanglement.data.encoding import IDENTIFIER, Column
from entanglement.data.limits import choose_rows

MOST_ROWS, MOST_TERMS = 2000, 200
# Shares of the errors that chance would give. An identifier is left out in any case, so a loose
# bound costs nothing there. The classes in other words may have some slips, and a measurement few.
IDENTIFIER_ERRORS, RECODING_ERRORS, MEASUREMENT_ERRORS = 0.5, 0.25, 0.04
FEWEST_CHANCE_CHANGES = 8
# A total less its other parts leaves this share of the label's variance, and the table without the
# total so many times more.
TOTAL_ERRORS, TOTAL_GAIN = 0.15, 3


def find_leaks(
    data: Dataset, columns: Mapping[Column, np.ndarray], codes: Mapping[Column, np.ndarray]
) -> dict[str, str]:
    """A warning for each column that leaks, from its ``codes`` or else its features."""
    # Shuffled, so that the order of the file does not break ties.
    rows = np.random.default_rng(0).permutation(choose_rows(len(data.y), MOST_ROWS, 0))
    leaks, labels = {}, data.values
    totals = _totals(data, columns, rows) if data.has_numbers else []
    for how, features in {**columns, **codes}.items():
        values = features if features.ndim == 1 else features @ (1 + np.arange(features.shape[1]))
        if data.has_numbers:
            are_codes = features.ndim > 1 or features.dtype == object
            errors, most = _rank_steps(values[rows], labels[rows], are_codes), MEASUREMENT_ERRORS
        else:
            is_recoding = len(set(values[rows])) <= len(data.classes) + 1
            errors = _changes(values[rows], data.y[rows])
            most = RECODING_ERRORS if is_recoding else MEASUREMENT_ERRORS
        if how.note == IDENTIFIER:
            if errors < IDENTIFIER_ERRORS:
                leaks[how.name] = "is an identifier that gives the label away. It was left out."
            continue
        if len(data.classes) > 1 and np.array_equal(values, labels):
            finding = "equals the labels"
        elif errors <= most:
            finding = "alone predicts the labels"
        elif how in totals:
            finding = "is nearly the label plus other columns"
        else:
            continue
        leaks[how.name] = (
            f"{finding}. It was kept. If it is not known before the label is, leave it out with "
            "--drop."
        )
    return {name: f"{data.name}: the column {name!r} {text}" for name, text in leaks.items()}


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


def _rank_steps(values: np.ndarray, y: np.ndarray, are_codes: bool) -> float:
    """The squared steps in the rank of ``y`` along the sorted values, as a share of chance's."""
    order, ranks = np.argsort(values, kind="stable"), np.searchsorted(np.sort(y), y)
    steps = np.diff(ranks[order])
    if are_codes:
        steps = steps[values[order][1:] == values[order][:-1]]
    is_telling = len(steps) >= 2 * FEWEST_CHANCE_CHANGES and ranks.any()
    return np.square(steps).mean() / (2 * ranks.var()) if is_telling else 1.0


def _totals(data: Dataset, columns: Mapping[Column, np.ndarray], rows: np.ndarray) -> list[Column]:
    """The columns that the label is a part of, as a tip is of a bill.

    Such a column is never below the label, and in a close linear fit its weight is about 1, or a
    little less where some other part has no column.
    """
    numbers = [how for how in columns if how.kind == "number"]
    if not 1 < len(numbers) <= min(MOST_TERMS, len(rows) / 10):
        return []
    # Categories help, where they explain a part that has no column, such as a surcharge.
    terms = [columns[how][rows] for how in numbers + [h for h in columns if h.kind == "category"]]
    X = np.column_stack(terms).astype(float)[:, : min(MOST_TERMS, len(rows) // 10)]
    y = data.values[rows]
    is_above = (y[:, None] <= X).mean(axis=0) > 0.98
    X, y = X - X.mean(axis=0), y - y.mean()

    def fitted(terms: np.ndarray) -> tuple[np.ndarray, float]:
        scales = terms.std(axis=0).clip(1e-12)
        weights = np.linalg.lstsq(terms / scales, y, rcond=1e-9)[0] / scales
        return weights, float(np.var(y - terms @ weights))

    weights, error = fitted(X)
    suspects = np.flatnonzero((is_above & (weights > 0.6) & (weights < 1.2))[: len(numbers)])
    if error > TOTAL_ERRORS * y.var():
        return []
    return [numbers[n] for n in suspects if fitted(np.delete(X, n, 1))[1] > TOTAL_GAIN * error]
