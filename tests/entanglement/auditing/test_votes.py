import numpy as np
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import LeaveOneOut, cross_val_predict

from entanglement.auditing.votes import LeaveOneOutRidge, kernel_features


def test_the_votes_are_those_of_kernel_ridge_fitted_without_each_row(gaussians):
    X, y = gaussians((15, 10, 5), features=5, shift=1)
    weights, targets = 1 / (1 + y), np.eye(3)[y]
    ours = LeaveOneOutRidge(kernel_features(X, weights, 0), weights, 0.5).predict(targets)
    model = KernelRidge(0.5, kernel="rbf", gamma=1 / X.var(axis=0).sum())
    options = {"cv": LeaveOneOut(), "params": {"sample_weight": weights}}
    np.testing.assert_allclose(ours, cross_val_predict(model, X, targets, **options), atol=2e-3)


def test_a_folds_votes_are_those_of_a_fit_without_it(gaussians):
    (X, y), rows = gaussians((15, 15), features=4), np.arange(30)
    folds = [(rows[rows % 3 != fold], rows[rows % 3 == fold]) for fold in range(3)]
    votes = LeaveOneOutRidge(X.copy(), np.ones(30), 2.0, folds).predict(np.eye(2)[y])
    train, test = folds[1]
    weights = np.linalg.solve(
        X[train].T @ X[train] + 2 * np.eye(4), X[train].T @ np.eye(2)[y[train]]
    )
    np.testing.assert_allclose(votes[test], X[test] @ weights)
