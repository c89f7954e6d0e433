"""Cross-validated scores: every sample is scored by a classifier that never saw it."""

import math

import numpy as np

from entanglement.measures.ridge import left_out_errors
from entanglement.measures.separation.products import Gram, Products
from entanglement.measures.separation.svc import fit_svc

# These constants are for centred data with a root-mean-square radius of 1.
C_GRID = (0.3, 3.0, 30.0, 300.0, 3000.0)
KERNEL_RIDGE = 0.5

TUNING_ROWS = 300
Z_95 = 1.96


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


def kernel_scores(squares: np.ndarray, signs: np.ndarray, parts: np.ndarray) -> np.ndarray:
    """All rows' scores from ridge regression on each mask in ``parts``, under ``exp(-|a - b|)``.

    That kernel follows both wide and tight bends with no width to tune.
    """
    # The ridge keeps the matrix well conditioned, so single precision is enough.
    matrix = np.abs(squares, dtype=np.float32)
    np.sqrt(matrix, out=matrix)
    kernel = Gram(np.exp(np.negative(matrix, out=matrix), out=matrix))
    fits = (kernel.ridge(np.flatnonzero(part), signs, KERNEL_RIDGE) for part in parts)
    return np.array([kernel.outputs(coefficients) for coefficients in fits])


def error_rate(scores: np.ndarray, signs: np.ndarray) -> float:
    """The share of rows on the wrong side. One on the boundary itself counts as half."""
    return float(np.mean(1 - np.sign(scores) * signs) / 2)


def wilson_interval(rate: float, count: int) -> tuple[float, float]:
    """Wilson's 95% interval for a rate seen in ``count`` trials.

    SciPy's takes only whole counts, which repeats and ties don't give, and costs 0.6 s to import
    and 0.8 ms a call: 4.7 s over the pairs of CIFAR-100.
    """
    spread = Z_95**2 / count
    centre = (rate + spread / 2) / (1 + spread)
    half = math.sqrt(spread * rate * (1 - rate) + spread**2 / 4) / (1 + spread)
    return min(rate, max(0.0, centre - half)), max(rate, min(1.0, centre + half))
