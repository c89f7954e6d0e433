import numpy as np
import pytest
from scipy.optimize import approx_fprime, minimize
from scipy.special import expit

from entanglement.auditing.noise import NoiseModel, Shortlist, true_classes


def every_class(y):
    shape = len(y), y.max() + 1
    return Shortlist(np.broadcast_to(np.arange(shape[1]), shape), np.ones(shape))


def test_the_noise_models_gradient_is_that_of_its_loss():
    generator = np.random.default_rng(0)
    y = np.repeat([0, 1, 2], [25, 10, 5])
    model = NoiseModel(generator.normal(size=(2, 40, 3)), y, every_class(y))
    at = generator.normal(size=2 + 3 + 1 + 9) / 3
    expected = approx_fprime(at, lambda parameters: model.loss(parameters)[0])
    np.testing.assert_allclose(model.loss(at)[1], expected, atol=1e-4)


def test_a_shortlist_keeps_the_gradient_and_the_loss_of_silent_votes():
    generator = np.random.default_rng(0)
    y = np.repeat(np.arange(70), generator.integers(1, 4, 70))
    shortlist = Shortlist.of(generator.random((len(y), 70)), y, seed=0)
    model = NoiseModel(generator.normal(size=(2, *shortlist.classes.shape)), y, shortlist)
    at = generator.normal(size=len(model.curvatures())) / 3
    expected = approx_fprime(at, lambda parameters: model.loss(parameters)[0])
    np.testing.assert_allclose(model.loss(at)[1], expected, atol=1e-3)
    whole = NoiseModel(np.zeros((2, len(y), 70)), y, every_class(y))
    silent = [one.loss(np.zeros(len(one.curvatures())))[0] for one in (model, whole)]
    assert silent[0] == pytest.approx(silent[1], rel=1e-3)


def test_doubt_is_the_posterior_where_that_is_known():
    generator = np.random.default_rng(0)
    logit = generator.normal(0, 4, 10_000)
    true = generator.random(len(logit)) < expit(logit)
    y = (true & (generator.random(len(logit)) > 0.2)).astype(int)  # a fifth of class 1 is called 0
    votes = np.column_stack([-logit, logit])[None]
    posterior = true_classes(votes, y, every_class(y)).probabilities[:, 1]
    assert np.abs(posterior - np.where(y, 1, expit(logit + np.log(0.2)))).mean() < 0.02


def test_the_fit_reaches_the_optimum_that_another_solver_finds():
    generator = np.random.default_rng(2)
    true = generator.integers(0, 3, 20_000)
    y = np.where(generator.random(len(true)) < 0.1, generator.integers(0, 3, len(true)), true)
    shared = np.eye(3)[true] + generator.normal(size=(len(y), 3))
    votes = shared + generator.normal(0, 0.05, (3, *shared.shape))  # voters that nearly agree
    model = NoiseModel(votes, y, every_class(y))
    bounds = [(0, 8)] * len(votes) + [(-8, 8)] * (len(model.curvatures()) - len(votes))
    optimum = minimize(model.loss, np.zeros(len(bounds)), jac=True, method="SLSQP", bounds=bounds)
    sizes = np.bincount(y)
    expected = -sizes @ np.log(sizes / len(y)) - optimum.fun
    assert true_classes(votes, y, every_class(y)).evidence == pytest.approx(expected, abs=0.25)
