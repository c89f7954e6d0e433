"""How well two classes separate, by a hyperplane and by a curved surface, on held-out samples.

A pair's samples are held as coordinates if they are tall, and as distances if they are wide.
Held-out fits see centred data of unit radius, so that one grid of C suits every set. The intercept
is the weight of a column of ones, penalised as liblinear does.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from entanglement.data import score_interval, wilson_interval
from entanglement.data.arrays import equal_row_groups
from entanglement.data.splitter import Splitter
from entanglement.measures.products import left_out_errors, squared_distances, squared_lengths
from entanglement.measures.sampling import (
    balanced_rows,
    class_samples,
    first_of_group,
    grouped_folds,
)
from entanglement.measures.svc import Features, Gram, Products, fit_svc

ROWS_PER_FEATURE = 3  # with more rows than this, fits go through the covariance matrix
# Single precision halves the time. It is used where that counts, and where its rounding of the
# inner products stays far below the penalty of a fit at C = 1.
SINGLE_FEATURES = 512
SINGLE_SQUARED_LENGTH = 5000

PER_CLASS = 1000
TRAINING_C = 1.0
FRACTIONS = (0.05, 0.1, 0.2, 0.4, 0.7, 1.0)
KERNEL_ROWS = 4000

# These constants are for centred data with a root-mean-square radius of 1.
C_GRID = (0.3, 3.0, 30.0, 300.0, 3000.0)
KERNEL_RIDGE = 0.5
TUNING_ROWS = 300


def is_wide(rows: int, features: int) -> bool:
    return rows <= ROWS_PER_FEATURE * features


def in_working_precision(X: np.ndarray) -> np.ndarray:
    single = X.shape[1] >= SINGLE_FEATURES and squared_lengths(X).max() <= SINGLE_SQUARED_LENGTH
    return X.astype(np.float32 if single else np.float64, copy=False)


@dataclass(frozen=True)
class Coordinates:
    X: np.ndarray

    def as_given(self) -> Features:
        return Features(np.column_stack([self.X, np.ones(len(self.X))]))

    def standardised(self) -> Features:
        return Coordinates(self._unit()).as_given()

    def unit_squares(self, count: int) -> np.ndarray:
        """The squared distances between the first ``count`` samples, in radii."""
        return squared_distances(self._unit()[:count])

    def _unit(self) -> np.ndarray:
        centred = self.X - self.X.mean(axis=0, dtype=np.float64)
        return centred / (np.sqrt(squared_lengths(centred).mean()) or 1)


@dataclass(frozen=True)
class Distances:
    """The squared distances between the samples, and from the origin."""

    squares: np.ndarray
    lengths: np.ndarray

    def as_given(self) -> Gram:
        return self._gram(self.lengths, 1)

    def standardised(self) -> Gram:
        means = self.squares.mean(axis=0, dtype=np.float64)
        variance = means.mean() / 2
        return self._gram(means - variance, variance or 1)

    def unit_squares(self, count: int) -> np.ndarray:
        return self.squares[:count, :count] / (float(self.squares.mean()) / 2 or 1)

    def _gram(self, lengths: np.ndarray, variance: float) -> Gram:
        """``a.b = (|a|² + |b|² - |a - b|²) / 2``, scaled, plus 1 for the intercept."""
        halves = ((lengths / variance + 1) / 2).astype(self.squares.dtype)
        matrix = self.squares * float(-0.5 / variance)
        matrix += halves
        matrix += halves[:, None]
        return Gram(matrix)


def held(X: np.ndarray) -> Coordinates | Distances:
    """Flat samples in the form that is cheaper to fit on."""
    if not is_wide(*X.shape):
        return Coordinates(X)
    return Distances(squared_distances(in_working_precision(X)), squared_lengths(X))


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
        splitter: Splitter | None = None,
    ) -> None:
        if copies is None:
            assert isinstance(X, np.ndarray)
            copies = equal_row_groups(X)
        self.samples = X if isinstance(X, Distances) else held(X.reshape(len(X), -1))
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
        self.tested_rows = np.flatnonzero(self.tested.any(axis=0))

    @cached_property
    def distances(self) -> np.ndarray:
        """Each tested row's signed distance from a hyperplane fitted without it, in radii."""
        samples = self.samples.standardised()
        return linear_distances(samples, self.signs, self.trained, self.distinct)

    @property
    def linear_error(self) -> float:
        return error_rate(self.distances[self.tested_rows], self.signs[self.tested_rows])

    def interval(self, error: float) -> tuple[float, float]:
        if self.splitter is None:
            return wilson_interval(error, int(self.distinct.sum()))

        def accuracy(places: np.ndarray) -> float:
            rows = self.tested_rows[places]
            return 1 - error_rate(self.distances[rows], self.signs[rows])

        low, high = score_interval(accuracy, self.splitter.units(self.tested_rows), "accuracy")
        return min(error, 1 - high), max(error, 1 - low)

    def kernel_scores(self, scarce: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """Held-out scores of ridge regression under the kernel ``exp(-|a - b|)``, and their signs.

        That kernel follows both wide and tight bends with no width to tune.
        """
        signs = self.signs[:KERNEL_ROWS]
        masks = self.scarce if scarce else (self.trained, self.tested)
        trained, tested = (mask[:, :KERNEL_ROWS] for mask in masks)
        if not (trained.any(axis=1).all() and tested.any()):  # as when all rows are the same
            return np.zeros(len(signs)), signs
        # The ridge keeps the matrix well conditioned, so single precision is enough.
        matrix = np.abs(self.samples.unit_squares(len(signs)), dtype=np.float32)
        np.sqrt(matrix, out=matrix)
        kernel = Gram(np.exp(np.negative(matrix, out=matrix), out=matrix))
        fits = (kernel.ridge(np.flatnonzero(part), signs, KERNEL_RIDGE) for part in trained)
        scores = np.array([kernel.outputs(coefficients) for coefficients in fits])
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


def linear_distances(
    samples: Products, signs: np.ndarray, trained: np.ndarray, distinct: np.ndarray
) -> np.ndarray:
    """Each row's signed distance from the hyperplane of an SVC whose mask in ``trained`` omits it.

    C is chosen anew inside each training part, on rows that the mask ``distinct`` marks.
    """
    distances = np.zeros(len(signs))
    for train in trained[trained.any(axis=1)]:  # if all rows are the same, none is left to train on
        tuning = np.flatnonzero(train & distinct)[:TUNING_ROWS]
        C = choose_c(samples.among(tuning), signs[tuning])
        coefficients = fit_svc(samples, signs, C, train=train)
        outputs = samples.outputs(coefficients)
        steepness = np.sqrt(abs(coefficients @ outputs - coefficients.sum() ** 2))
        distances[~train] = outputs[~train] / (steepness or 1)
    return distances


def choose_c(gram: np.ndarray, signs: np.ndarray) -> float:
    """Ridge regression is the SVC without its hinge, and has a closed leave-one-out error.

    This is the choice of ``RidgeCV``, which would need the coordinates.
    """
    values, vectors = np.linalg.eigh(gram.astype(np.float64))
    errors = left_out_errors(values, vectors, signs[:, None], 1 / (2 * np.array(C_GRID)))
    return C_GRID[np.argmin(errors)]


def error_rate(scores: np.ndarray, signs: np.ndarray) -> float:
    """The share of rows on the wrong side. One on the boundary itself counts as half."""
    return float(np.mean(1 - np.sign(scores) * signs) / 2)
