"""The classifiers of one class pair, sharing their rows, folds and Gram matrix."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from entanglement.data.arrays import equal_row_groups
from entanglement.measures.separation.forms import Coordinates, Distances, held
from entanglement.measures.separation.held_out import (
    error_rate,
    kernel_scores,
    linear_distances,
    wilson_interval,
)
from entanglement.measures.separation.sampling import (
    balanced_rows,
    class_samples,
    first_of_group,
    grouped_folds,
)
from entanglement.measures.separation.svc import fit_svc

if TYPE_CHECKING:
    from entanglement.data.splitter import Splitter

PER_CLASS = 1000
TRAINING_C = 1.0
FRACTIONS = (0.05, 0.1, 0.2, 0.4, 0.7, 1.0)
KERNEL_ROWS = 4000


class BalancedPair:
    """Samples of two classes in alternation, as ``balanced_rows`` gives them.

    The first row's class has the sign -1. Rows that share a number in ``copies`` never fall on both
    sides of a split; by default these are the equal rows, which takes ``X`` as an array. A
    ``splitter`` of these rows keeps its groups whole too, or tests on the latest rows alone.
    """

    def __init__(
        self,
        X: np.ndarray | Distances,
        copies: np.ndarray | None = None,
        splitter: "Splitter | None" = None,
    ) -> None:
        if copies is None:
            assert isinstance(X, np.ndarray)
            copies = equal_row_groups(X)
        self.samples: Coordinates | Distances = (
            X if isinstance(X, Distances) else held(X.reshape(len(X), -1))
        )
        self.signs, self.splitter = np.resize([-1.0, 1.0], len(copies)), splitter
        self.distinct = first_of_group(copies)
        self.folds = grouped_folds(self.signs, splitter.together if splitter else copies)
        # Masks of rows, one for each fit. A scarce fit has a quarter of the training rows.
        self.tested = self.folds == np.unique(self.folds)[:, None]
        self.trained, self.scarce = ~self.tested, (self.tested, ~self.tested)
        if splitter and splitter.times is not None:
            rows = np.arange(len(copies))
            early, late = (np.isin(rows, side)[None] for side in splitter.hold_out())
            self.trained, self.tested, self.scarce = early, late, (early & (rows % 8 < 2), late)

    @cached_property
    def distances(self) -> np.ndarray:
        """Each tested row's signed distance from a hyperplane fitted without it, in radii."""
        samples = self.samples.standardised()
        return linear_distances(samples, self.signs, self.trained, self.distinct)

    @cached_property
    def tested_rows(self) -> np.ndarray:
        return np.flatnonzero(self.tested.any(axis=0))

    @property
    def linear_error(self) -> float:
        return error_rate(self.distances[self.tested_rows], self.signs[self.tested_rows])

    def interval(self, error: float) -> tuple[float, float]:
        if self.splitter is None:
            return wilson_interval(error, int(self.distinct.sum()))
        from entanglement.data import score_interval

        def accuracy(places: np.ndarray) -> float:
            rows = self.tested_rows[places]
            return 1 - error_rate(self.distances[rows], self.signs[rows])

        low, high = score_interval(accuracy, self.splitter.units(self.tested_rows), "accuracy")
        return min(error, 1 - high), max(error, 1 - low)

    def kernel_scores(self, scarce: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """Held-out scores of the non-linear classifier, and their signs."""
        signs = self.signs[:KERNEL_ROWS]
        masks = self.scarce if scarce else (self.trained, self.tested)
        trained, tested = (mask[:, :KERNEL_ROWS] for mask in masks)
        if not (trained.any(axis=1).all() and tested.any()):  # as when all rows are the same
            return np.zeros(len(signs)), signs
        scores = kernel_scores(self.samples.unit_squares(len(signs)), signs, trained)
        return scores[tested], np.broadcast_to(signs, tested.shape)[tested]

    def nonlinear_error(self) -> float:
        return error_rate(*self.kernel_scores())

    def training_curve(self, fractions: tuple[float, ...] = FRACTIONS) -> dict[int, float]:
        """The training accuracy of ``LinearSVC(C=1)`` on the data as given, by number of rows."""
        samples, curve, coefficients = self.samples.as_given(), {}, np.zeros(0)
        for count in sorted({2 * max(1, round(x * len(self.signs) / 2)) for x in fractions}):
            part, signs = samples.head(count), self.signs[:count]
            start = np.pad(coefficients, (0, count - len(coefficients)))
            coefficients = fit_svc(part, signs, TRAINING_C, start=start)
            curve[count] = 1 - error_rate(part.outputs(coefficients), signs)
        return curve


def linear_error(X: np.ndarray, y: np.ndarray, *, seed: int = 0) -> float:
    """The held-out linear error between the two classes in ``y``, on features taken as given."""
    first, second = class_samples(y, np.unique(y), PER_CLASS, seed).values()
    return BalancedPair(X[balanced_rows(first, second)]).linear_error
