"""A linear support vector classifier: ``LinearSVC``'s objective, solved by Newton's method.

The objective ``|w|^2 / 2 + C sum(max(0, 1 - y w.x)^2)`` is piecewise quadratic. On each piece it
is ridge regression on the rows inside the margin, so a Newton step is one Cholesky factorisation
(Keerthi and DeCoste 2005) where coordinate descent needs thousands of passes over the data.

A linear function is held as coefficients ``a`` on the samples; its weights are ``a @ X``.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import cho_factor, cho_solve, get_blas_funcs
from scipy.sparse.linalg import LinearOperator, cg

from entanglement.measures.products import squared_lengths

# Conjugate gradients beat a factorisation on this many rows, under a penalty of this share of a
# sample's squared length.
ITERATED_ROWS = 700
ITERATED_PENALTY = 0.2
ITERATED_TOLERANCE = 1e-3
# A sketch from so many rows saves over half the iterations. Its shortest axes are only rounding.
SKETCHED_ROWS, SKETCH_FLOOR = 48, 1e-4

TOLERANCE = 5e-4  # on the relative duality gap, which bounds the distance from the optimum
MAX_STEPS = 200


@dataclass(frozen=True)
class Features:
    """For many samples of few features."""

    X: np.ndarray

    def head(self, count: int) -> "Features":
        return Features(self.X[:count])

    def among(self, rows: np.ndarray) -> np.ndarray:
        return self.X[rows] @ self.X[rows].T

    def outputs(self, coefficients: np.ndarray) -> np.ndarray:
        return self.X @ (coefficients @ self.X)

    def ridge(
        self, rows: np.ndarray, targets: np.ndarray, penalty: float, start: np.ndarray | None = None
    ) -> np.ndarray:
        """The coefficients of ridge regression on ``rows``; 0 on the other samples."""
        coefficients, part = np.zeros(len(targets)), self.X[rows]
        if len(rows) < part.shape[1]:
            coefficients[rows] = _solve(part @ part.T, penalty, targets[rows])
        else:
            weights = _solve(part.T @ part, penalty, targets[rows] @ part)
            coefficients[rows] = (targets[rows] - part @ weights) / penalty
        return coefficients


@dataclass(frozen=True)
class Gram:
    """For samples of many features, or under a kernel."""

    matrix: np.ndarray

    def head(self, count: int) -> "Gram":
        return Gram(np.ascontiguousarray(self.matrix[:count, :count]))

    def among(self, rows: np.ndarray) -> np.ndarray:
        return self.matrix[rows].take(rows, axis=1)

    def outputs(self, coefficients: np.ndarray) -> np.ndarray:
        # The transpose is the same matrix in the order that BLAS takes without a copy.
        product = get_blas_funcs("symv", [self.matrix])
        return product(1, self.matrix.T, coefficients).astype(np.float64)

    def ridge(
        self, rows: np.ndarray, targets: np.ndarray, penalty: float, start: np.ndarray | None = None
    ) -> np.ndarray:
        """As ``Features.ridge``. ``start`` is a guess at the answer."""
        coefficients = np.zeros(len(targets))
        if len(rows) < ITERATED_ROWS or penalty < ITERATED_PENALTY * self.matrix.diagonal().mean():
            coefficients[rows] = _solve(self.among(rows), penalty, targets[rows])
            return coefficients

        def product(values: np.ndarray) -> np.ndarray:
            coefficients[rows] = values
            return self.outputs(coefficients)[rows] + penalty * values

        system = LinearOperator((len(rows), len(rows)), product, dtype=np.float64)
        guess, rough = None if start is None else start[rows], self._rough_inverse(rows, penalty)
        coefficients[rows] = cg(system, targets[rows], guess, rtol=ITERATED_TOLERANCE, M=rough)[0]
        return coefficients

    @cached_property
    def _sketch(self) -> np.ndarray:
        """Each sample's coordinates in the span of the first few (Nyström's approximation)."""
        first = self.matrix[:SKETCHED_ROWS].astype(np.float64)
        values, axes = np.linalg.eigh(first[:, :SKETCHED_ROWS])
        return first.T @ (axes / np.sqrt(np.maximum(values, SKETCH_FLOOR * values[-1])))

    def _rough_inverse(self, rows: np.ndarray, penalty: float) -> LinearOperator:
        """Undoes the few long directions, which would otherwise take most of the iterations."""
        sketch = self._sketch[rows]
        missed = max(0, self.matrix.diagonal()[rows].mean() - squared_lengths(sketch).mean())
        inner = np.linalg.inv(sketch.T @ sketch + (penalty + missed) * np.eye(SKETCHED_ROWS))
        return LinearOperator(
            (len(rows), len(rows)), lambda x: x - sketch @ (inner @ (x @ sketch)), dtype=np.float64
        )


Products = Features | Gram


def _solve(matrix: np.ndarray, penalty: float, right: np.ndarray) -> np.ndarray:
    """Solve ``(matrix + penalty I) x = right``, using up ``matrix``."""
    matrix[np.diag_indices_from(matrix)] += penalty
    factor = cho_factor(matrix.T, lower=True, overwrite_a=True, check_finite=False)
    return cho_solve(factor, right.astype(matrix.dtype), check_finite=False)


def fit_svc(
    samples: Products,
    signs: np.ndarray,
    C: float,
    *,
    train: np.ndarray | None = None,
    start: np.ndarray | None = None,
) -> np.ndarray:
    """The coefficients that minimise the objective on the rows that the mask ``train`` marks.

    ``signs`` are -1 or 1, and ``start`` is a guess at the answer. ``|w|^2`` is the coefficients'
    product with their own outputs.
    """
    train = np.ones(len(signs), dtype=bool) if train is None else train
    coefficients = target = np.zeros(len(signs)) if start is None else start
    outputs = coefficients if start is None else samples.outputs(start)
    slack = np.where(train, 1 - signs * outputs, 0)
    objective, best_bound = np.inf, 0.0
    for _ in range(MAX_STEPS):
        inside = np.flatnonzero(slack > 0)
        target = samples.ridge(inside, signs, 1 / (2 * C), target)
        direction, turn = target - coefficients, samples.outputs(target) - outputs
        change = np.where(train, -signs * turn, 0)
        settled = np.array_equal(np.flatnonzero(slack + change > 0), inside)
        step = _best_step(float(direction @ outputs), float(direction @ turn), slack, change, C)
        coefficients, outputs = coefficients + step * direction, outputs + step * turn
        slack = slack + step * change
        if settled:
            break

        best_bound = max(best_bound, _dual_bound(samples, signs, np.maximum(signs * target, 0), C))
        previous = objective
        objective = coefficients @ outputs / 2 + C * np.square(np.maximum(slack, 0)).sum()
        # A step that gains nothing has reached the rounding of the inner products.
        if objective >= previous or objective - best_bound <= TOLERANCE * objective:
            break
    return coefficients


def _best_step(
    along: float, length: float, slack: np.ndarray, change: np.ndarray, C: float
) -> float:
    """Exact line search: Newton's method again, on a piecewise quadratic in one variable.

    ``along`` is the direction's product with the weights, and ``length`` that with itself.
    """
    step = 1.0
    for _ in range(MAX_STEPS if length > 0 else 0):
        rate = np.where(slack + step * change > 0, change, 0)
        previous, step = step, -(along + 2 * C * rate @ slack) / (length + 2 * C * rate @ rate)
        if step == previous:
            break
    return step


def _dual_bound(samples: Products, signs: np.ndarray, multipliers: np.ndarray, C: float) -> float:
    """A lower bound on the objective, from any non-negative multipliers."""
    length = (multipliers * signs) @ samples.outputs(multipliers * signs)
    return multipliers.sum() - length / 2 - multipliers @ multipliers / (4 * C)
