import numpy as np
import pytest
from sklearn.svm import LinearSVC

from entanglement.measures.separation import held
from entanglement.measures.svc import Features, Gram, fit_svc


def with_intercept(X):
    return np.c_[X, np.ones(len(X))]


def objective(weights, X, signs, C):
    return weights @ weights / 2 + C * np.square(np.maximum(0, 1 - signs * (X @ weights))).sum()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("seed", range(24))
def test_the_objective_is_within_a_thousandth_of_linear_svc(seed):
    generator = np.random.default_rng(seed)
    rows, features = generator.choice([6, 60, 150]), generator.choice([1, 10, 60, 200])
    signs = np.resize([-1.0, 1.0], rows)
    X = generator.normal(size=(rows, features)) + generator.choice([0, 0.3, 5]) * signs[:, None]
    X = X * generator.choice([0.01, 1, 10]) + generator.choice([0, 2])
    C = generator.choice([0.01, 1, 100])
    reference = LinearSVC(C=C, tol=1e-8, random_state=0).fit(X, signs)
    X = with_intercept(X)
    theirs = objective(np.append(reference.coef_, reference.intercept_), X, signs, C)
    for samples in (Features(X), Gram(X @ X.T)):
        assert objective(fit_svc(samples, signs, C) @ X, X, signs, C) <= 1.001 * theirs


@pytest.mark.parametrize("features", [5, 100])
def test_a_mask_equals_leaving_the_rows_out(features):
    generator = np.random.default_rng(0)
    X, signs = generator.normal(size=(60, features)), generator.choice([-1.0, 1.0], 60)
    train = np.arange(60) % 3 > 0
    masked = fit_svc(Gram(X @ X.T), signs, 1.0, train=train) @ X
    alone = fit_svc(Features(X[train]), signs[train], 1.0) @ X[train]
    np.testing.assert_allclose(masked, alone, atol=1e-9)


@pytest.mark.parametrize("C", [1e-4, 1.0])
def test_single_precision_and_iteration_reach_the_same_optimum(C):
    generator = np.random.default_rng(0)
    signs = np.resize([-1.0, 1.0], 800)
    X = 0.5 + generator.normal(size=(800, 40)) @ generator.normal(size=(40, 600)) / 20
    X += 0.01 * signs[:, None] * generator.normal(size=600) + 0.05 * generator.normal(size=X.shape)
    single, X = held(X).as_given(), with_intercept(X)
    assert single.matrix.dtype == np.float32
    weights, best = (fit_svc(samples, signs, C) @ X for samples in (single, Features(X)))
    assert objective(weights, X, signs, C) <= 1.002 * objective(best, X, signs, C)


@pytest.mark.parametrize("rank", [0, 3, 200])
def test_an_iterated_ridge_equals_the_closed_form_whatever_the_rank(rank):
    generator = np.random.default_rng(rank)
    X = with_intercept(generator.normal(size=(900, rank)) / np.arange(1, rank + 1))
    gram, signs, rows = X @ X.T, generator.choice([-1.0, 1.0], 900), np.arange(100, 900)
    expected = np.linalg.solve(gram[100:, 100:] + np.eye(800), signs[rows])
    iterated = Gram(gram.astype(np.float32)).ridge(rows, signs, 1.0)
    np.testing.assert_allclose(iterated, np.r_[np.zeros(100), expected], atol=0.01)
