import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.stats import norm
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.svm import LinearSVC

from entanglement.measures import linear_error
from entanglement.measures.separation import (
    C_GRID,
    KERNEL_RIDGE,
    BalancedPair,
    choose_c,
    linear_distances,
)


def shifted_gaussians(rows, features, shift, seed=0):
    X, y = np.random.default_rng(seed).normal(size=(rows, features)), np.arange(rows) % 2
    X[:, 0] += shift * y
    return X, y


@pytest.mark.parametrize(("rows", "features"), [(60, 3), (60, 40), (900, 3)])
def test_kernel_scores_equal_refitting_on_each_fold(rows, features):
    X, y = shifted_gaussians(rows, features, 1)
    pair, kernel = BalancedPair(X), np.exp(-cdist(X, X) / np.sqrt(X.var(axis=0).sum()))
    ridge = KernelRidge(alpha=KERNEL_RIDGE, kernel="precomputed")
    expected = cross_val_predict(ridge, kernel, 2.0 * y - 1, cv=PredefinedSplit(pair.folds))
    by_fold = np.argsort(pair.folds, kind="stable")
    np.testing.assert_allclose(pair.kernel_scores()[0], expected[by_fold], atol=5e-3)


@pytest.mark.parametrize("seed", range(5))
def test_c_is_ridge_cvs_choice(seed):
    X, y = shifted_gaussians(80, 10 + 20 * seed, 4 - seed / 2, seed)
    X, signs = X / np.sqrt(X.shape[1]), 2.0 * y - 1
    penalties = [1 / (2 * C) for C in C_GRID]
    expected = RidgeCV(penalties, fit_intercept=False).fit(X, signs).alpha_
    assert choose_c(X @ X.T, signs) == pytest.approx(1 / (2 * expected))


def test_the_interval_mostly_covers_the_bayes_error():
    pairs = [BalancedPair(shifted_gaussians(400, 2, 2, seed)[0]) for seed in range(20)]
    intervals = [pair.interval(pair.linear_error) for pair in pairs]
    assert sum(low <= norm.cdf(-1) <= high for low, high in intervals) >= 17


@pytest.mark.parametrize("features", [4, 50])
def test_the_curve_is_linear_svcs_training_accuracy_on_uncentred_data(features):
    X, y = shifted_gaussians(120, features, 1)
    X = X / 5 + 3
    for count, accuracy in BalancedPair(X).training_curve((0.5, 1.0)).items():
        reference = LinearSVC(dual=False, tol=1e-10).fit(X[:count], y[:count])
        assert accuracy == pytest.approx(reference.score(X[:count], y[:count]))


def test_held_out_labels_never_reach_their_own_scores():
    pair = BalancedPair(shifted_gaussians(100, 30, 1)[0])
    held = pair.folds == 0
    flipped = np.where(held, -pair.signs, pair.signs)
    again = linear_distances(pair.samples.standardised(), flipped, pair.trained, pair.distinct)
    np.testing.assert_allclose(again[held], pair.distances[held])


def test_a_gap_along_a_thin_direction_is_found():
    generator = np.random.default_rng(0)
    y = np.arange(300) % 2
    X = generator.normal(size=(300, 3)) @ generator.normal(size=(3, 30))
    X += 0.002 * generator.normal(size=X.shape) + 0.01 * y[:, None] * generator.normal(size=30)
    assert linear_error(X, y) < 0.02


def test_the_error_ignores_the_scale_and_offset_of_features():
    X, y = shifted_gaussians(200, 5, 1)
    assert linear_error(1e6 * X + 1e8, y) == linear_error(X, y)


def test_dead_features_give_chance():
    assert linear_error(np.zeros((40, 3)), np.arange(40) % 2) == 0.5
