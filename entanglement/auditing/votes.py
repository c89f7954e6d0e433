"""What the other samples say of each sample's class, by models that did not see its label."""

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.sparse import csr_array
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor
from sklearn.metrics.pairwise import rbf_kernel

from entanglement.auditing.noise import MOST_CLASSES

LANDMARKS = 1500
KERNEL_VALUES = 150_000_000
JITTER = 1e-3
TREES = 100
TREE_ROWS = 5000
CODE_LENGTH = 32
SHARE_SCALE, SOFTNESS, LEAST_SHARE = 5, 0.03, 0.01


class LeaveOneOutRidge:
    """Weighted ridge regression, which predicts each row from all the others in closed form.

    With the hat matrix ``H``, row ``i`` is predicted as ``((H Y)_i - H_ii Y_i) / (1 - H_ii)``.
    ``H`` is kept as a factor of the size of ``features``, which it overwrites.
    """

    def __init__(self, features: np.ndarray, weights: np.ndarray, penalty: float) -> None:
        self._root = np.sqrt(weights).astype(features.dtype)[:, None]
        features *= self._root
        self._factor = _whitened(features, features.T @ features, penalty)
        self._leverage = np.einsum("ij,ij->i", self._factor, self._factor)[:, None]

    def predict(self, targets: np.ndarray | csr_array) -> np.ndarray:
        weighted = csr_array(targets).astype(self._root.dtype).multiply(self._root).tocoo()
        fitted = self._factor @ (weighted.T @ self._factor).T
        fitted[weighted.row, weighted.col] -= self._leverage[weighted.row, 0] * weighted.data
        fitted /= self._root * (1 - self._leverage)
        return fitted


def kernel_features(points: np.ndarray, weights: np.ndarray, seed: int) -> np.ndarray:
    """Nyström features of a Gaussian kernel as wide as the points, on landmarks drawn by weight."""
    count = min(len(points), LANDMARKS, KERNEL_VALUES // len(points))
    rows = np.random.default_rng(seed).choice(len(points), count, False, weights / weights.sum())
    points = _unit_spread(points)
    among_landmarks = rbf_kernel(points[rows].astype(np.float64), gamma=1)
    return _whitened(rbf_kernel(points, points[rows], gamma=1), among_landmarks, JITTER)


def linear_features(points: np.ndarray) -> np.ndarray:
    return np.column_stack([_unit_spread(points), np.ones(len(points), points.dtype)])


def forest_votes(X: np.ndarray, y: np.ndarray, seed: int, jobs: int) -> np.ndarray:
    """Out-of-bag class shares. Trees ignore irrelevant columns, which blur every distance."""
    settings = {"min_samples_leaf": 2, "max_features": 0.5, "random_state": seed, "n_jobs": jobs}
    settings |= {"bootstrap": True, "max_samples": min(len(X), TREE_ROWS)}
    classes = y.max() + 1
    if classes <= MOST_CLASSES:
        forest = ExtraTreesClassifier(TREES, oob_score=True, **settings)
        return forest.fit(X, y).oob_decision_function_
    # Each node would hold a share for every class. Short random codes give much the same splits.
    codes = np.random.default_rng(seed).standard_normal((classes, CODE_LENGTH))
    forest = ExtraTreesRegressor(TREES, **settings).fit(X, codes[y])
    shares, voters = np.zeros((len(X), classes), np.float32), np.zeros((len(X), 1), np.float32)
    for tree, drawn in zip(forest.estimators_, forest.estimators_samples_, strict=True):
        leaves, left_out = tree.apply(X), np.setdiff1d(np.arange(len(X)), drawn)
        portions = 1 / np.bincount(leaves[drawn])[leaves[drawn]]
        votes = csr_array((portions, (leaves[drawn], y[drawn])))[leaves[left_out]].tocoo()
        shares[left_out[votes.row], votes.col] += votes.data
        voters[left_out] += 1
    shares /= voters.clip(1)
    return shares


def as_logits(shares: list[np.ndarray]) -> np.ndarray:
    """Two readings of each voter's class shares, which may stray below 0, as log-likelihoods.

    Without the logarithm, the overlap of two similar classes is mistaken for wrong labels.
    """
    logits = np.empty((2, len(shares), *shares[0].shape))
    for voter, share in enumerate(shares):
        logits[0, voter] = SHARE_SCALE * share
        logits[1, voter] = np.log(SOFTNESS * np.logaddexp(0, share / SOFTNESS) + LEAST_SHARE)
    return logits.reshape(-1, *shares[0].shape)


def _unit_spread(points: np.ndarray) -> np.ndarray:
    return points / (float(np.sqrt(points.var(axis=0, dtype=np.float64).sum())) or 1.0)


def _whitened(rows: np.ndarray, gram: np.ndarray, ridge: float) -> np.ndarray:
    """``rows`` times the inverse Cholesky factor of ``gram + ridge I``, in their own memory."""
    lower = cholesky(gram + ridge * np.eye(len(gram)), lower=True).astype(rows.dtype)
    return solve_triangular(lower, rows.T, lower=True, overwrite_b=True, check_finite=False).T
