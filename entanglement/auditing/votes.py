"""What the other samples say of each sample's class, by models that did not see its label."""

from collections.abc import Sequence
from typing import Any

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

Folds = Sequence[tuple[np.ndarray, np.ndarray]]


class LeaveOneOutRidge:
    """Weighted ridge regression, which predicts each row from all the others in closed form.

    With the hat matrix ``H``, row ``i`` is predicted as ``((H Y)_i - H_ii Y_i) / (1 - H_ii)``.
    ``H`` is kept as a factor of the size of ``features``, which it overwrites. With ``folds``, a
    row's whole fold is left out.
    """

    def __init__(
        self, features: np.ndarray, weights: np.ndarray, penalty: float, folds: Folds = ()
    ) -> None:
        self._root, self._folds = np.sqrt(weights).astype(features.dtype)[:, None], folds
        features *= self._root
        self._factor = _whitened(features, features.T @ features, penalty)
        self._leverage = np.einsum("ij,ij->i", self._factor, self._factor)[:, None]

    def predict(self, targets: np.ndarray | csr_array) -> np.ndarray:
        weighted = csr_array(targets).astype(self._root.dtype).multiply(self._root).tocoo()
        if self._folds:
            return self._by_fold(weighted.tocsr()) / self._root
        fitted = self._factor @ (weighted.T @ self._factor).T
        fitted[weighted.row, weighted.col] -= self._leverage[weighted.row, 0] * weighted.data
        fitted /= self._root * (1 - self._leverage)
        return fitted

    def _by_fold(self, weighted: csr_array) -> np.ndarray:
        """The penalised Gram matrix of the factor is the identity, so a fold's part comes off."""
        fitted = np.empty(weighted.shape, self._factor.dtype)
        moments = (weighted.T @ self._factor).T
        for _, test in self._folds:
            held = self._factor[test]
            gram = np.eye(held.shape[1]) - held.T @ held
            fitted[test] = held @ np.linalg.solve(gram, moments - (weighted[test].T @ held).T)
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


def forest_votes(X: np.ndarray, y: np.ndarray, folds: Folds, seed: int, jobs: int) -> np.ndarray:
    """Class shares, out of bag or by ``folds``. Trees ignore columns that blur every distance."""
    classes, every = y.max() + 1, np.arange(len(y))
    kind: Any = ExtraTreesClassifier
    targets = y
    if classes > MOST_CLASSES:
        # Each node would hold a share for every class. Short random codes split much the same.
        codes = np.random.default_rng(seed).standard_normal((classes, CODE_LENGTH))
        kind, targets = ExtraTreesRegressor, codes[y]
    settings = {"min_samples_leaf": 2, "max_features": 0.5, "random_state": seed, "n_jobs": jobs}
    shares, voters = np.zeros((len(X), classes), np.float32), np.zeros((len(X), 1), np.float32)
    for train, test in folds or [(every, every)]:
        sampling = {"bootstrap": True, "max_samples": min(len(train), TREE_ROWS)}
        forest = kind(TREES // 2 if folds else TREES, **sampling, **settings)
        forest.fit(X[train], targets[train])
        for tree, places in zip(forest.estimators_, forest.estimators_samples_, strict=True):
            leaves, drawn = tree.apply(X), train[places]
            left_out = np.setdiff1d(test, drawn)
            portions = 1 / np.bincount(leaves[drawn])[leaves[drawn]]
            votes = csr_array((portions, (leaves[drawn], y[drawn])))[leaves[left_out]].tocoo()
            shares[left_out[votes.row], votes.col] += votes.data
            voters[left_out] += 1
    shares /= voters.clip(1)
    return shares


def as_logits(shares: list[np.ndarray]) -> np.ndarray:
    """Two forms of each voter's class shares, which may stray below 0, as log-likelihoods.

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
