"""The classifiers of one class pair, sharing their rows, folds and Gram matrix."""

from functools import cached_property

import numpy as np

from entanglement.data.equal_rows import equal_row_groups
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

PER_CLASS = 1000
TRAINING_C = 1.0
FRACTIONS = (0.05, 0.1, 0.2, 0.4, 0.7, 1.0)
KERNEL_ROWS = 4000


class BalancedPair:
    """Samples of two classes in alternation, as ``balanced_rows`` gives them.

    The first row's class has the sign -1. Rows of one group never fall on both sides of a split;
    by default the groups are the sets of equal rows, which takes ``X`` as an array.
    """

    def __init__(self, X: np.ndarray | Distances, groups: np.ndarray | None = None) -> None:
        if groups is None:
            assert isinstance(X, np.ndarray)
            groups = equal_row_groups(X)
        self.samples: Coordinates | Distances = (
            X if isinstance(X, Distances) else held(X.reshape(len(X), -1))
        )
        self.signs = np.resize([-1.0, 1.0], len(groups))
        self.folds = grouped_folds(self.signs, groups)
        self.distinct = first_of_group(groups)

    @cached_property
    def distances(self) -> np.ndarray:
        """Each row's signed distance from a hyperplane fitted without it, in radii."""
        return linear_distances(self.samples.standardised(), self.signs, self.folds, self.distinct)

    @property
    def linear_error(self) -> float:
        return error_rate(self.distances, self.signs)

    def interval(self, error: float) -> tuple[float, float]:
        return wilson_interval(error, int(self.distinct.sum()))

    def kernel_scores(self, scarce: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """Held-out scores of the non-linear classifier, and their signs.

        It is trained on all folds but one or, if ``scarce``, on one fold at a time.
        """
        signs, folds = self.signs[:KERNEL_ROWS], self.folds[:KERNEL_ROWS]
        trained = (folds == np.unique(folds)[:, None]) == scarce
        if len(trained) == 1:  # every row is the same, so nothing can be held out
            return np.zeros(len(signs)), signs
        scores = kernel_scores(self.samples.unit_squares(len(signs)), signs, trained)
        return scores[~trained], np.broadcast_to(signs, trained.shape)[~trained]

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
