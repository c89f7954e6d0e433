"""A linear support vector classifier: ``LinearSVC``'s objective, solved by Newton's method.

The objective ``|w|^2 / 2 + C sum(max(0, 1 - y w.x)^2)`` is piecewise quadratic. On each piece it
is ridge regression on the rows inside the margin, so a Newton step is one Cholesky factorisation
(Keerthi and DeCoste 2005) where coordinate descent needs thousands of passes over the data.
"""

import numpy as np

from entanglement.measures.separation.products import Products

TOLERANCE = 5e-4  # on the relative duality gap, which bounds the distance from the optimum
MAX_STEPS = 200


def fit_svc(
    samples: Products,
    signs: np.ndarray,
    C: float,
    *,
    train: np.ndarray | None = None,
    start: np.ndarray | None = None,
) -> np.ndarray:
    """The coefficients that minimise the objective on the rows that the mask ``train`` marks.

    ``signs`` are -1 or 1, and ``start`` is a guess at the answer. The weights are
    ``coefficients @ X``, so ``|w|^2`` is the coefficients' product with their own outputs.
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
