import math
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from sklearn.datasets import load_digits
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression

from entanglement.data import load_dataset
from nasprobe.picking import baselines
from nasprobe.picking.clock import Timer
from nasprobe.picking.models import task_of
from nasprobe.picking.objective import objective_for
from nasprobe.picking.split import LearningProblem


def problem_of(X, y, held=None):
    """Judged on the ``held`` samples, or else on its own."""
    data = load_dataset(X, y)
    split = SimpleNamespace(train=data, validation=load_dataset(*held) if held else data)
    return LearningProblem.of(split, task_of(data), objective_for(None, data))


@pytest.mark.parametrize("classes", [2, 3])
def test_the_linear_module_is_logistic_regression(classes, monkeypatch):
    monkeypatch.setattr(baselines, "LINEAR_PATH", [4.0])
    X = np.random.default_rng(0).normal(5, 3, (90, 4))
    y = X[:, :classes].argmax(1)
    fit = baselines.fit_linear(problem_of(X, y), Timer(math.inf))
    standard = (X - X.mean(0)) / X.std(0)
    expected = LogisticRegression().fit(standard, y).predict_proba(standard)
    np.testing.assert_allclose(fit.marks.answers, expected, atol=2e-3)


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_the_trees_module_is_gradient_boosting(classes, monkeypatch):
    monkeypatch.setattr(baselines, "BOOSTING_PATH", [8])
    monkeypatch.setattr(baselines, "USUAL_ROUNDS", 8)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 3)).astype(np.float32)
    # Neighbouring floats, whose midpoint rounds to the upper one.
    X[:, 2] = 1 + np.float32(2**-23) * rng.integers(1, 3, 200)
    y = X[:, 0] * X[:, 1] + 2 * (X[:, 2] == X[:, 2].max())
    y = np.digitize(y, [1, 2][: classes - 1]) if classes else y
    fit = baselines.fit_boosting(problem_of(X, y), Timer(math.inf), 0)
    if classes:
        expected = HistGradientBoostingClassifier(max_iter=8).fit(X, y).predict_proba(X)
    else:
        expected = HistGradientBoostingRegressor(max_iter=8).fit(X, y).predict(X)
    np.testing.assert_allclose(fit.marks.answers, expected, atol=1e-5)


def test_the_final_trees_also_learn_from_the_validation_samples():
    X = np.linspace(0, 1, 200)
    problem = problem_of(X[:150], 10 * X[:150], held=(X[150:], 10 * X[150:]))
    fit = baselines.fit_boosting(problem, Timer(0), 0)
    assert fit.marks.score < 0 < problem.objective.marks(fit.model, problem.validation).score


def test_a_small_linear_model_is_fitted_whatever_the_clock_says(monkeypatch):
    X, y = load_digits(return_X_y=True)
    problem = problem_of(X[::2], y[::2], held=(X[1::2], y[1::2]))
    problem = replace(problem, scaling=(torch.zeros(1), torch.full([1], 6)))
    fit = baselines.fit_linear(problem, Timer(0))
    plain = LogisticRegression(max_iter=300).fit(X[::2] / 16, y[::2]).score(X[1::2] / 16, y[1::2])
    assert not fit.cut_short
    assert fit.marks.score > plain - 0.01
    monkeypatch.setattr(baselines, "SMALL_WORK", 0)
    assert baselines.fit_linear(problem, Timer(0)).cut_short
