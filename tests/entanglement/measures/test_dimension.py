import math
import warnings

import numpy as np
import pytest

from entanglement import InputError
from entanglement.measures import estimate_dimensions
from entanglement.measures.dimension import ESTIMATORS


def estimate_dimension(X, name, seed=0):
    return estimate_dimensions(X, [name], seed)[name]


def cube(rows, dimension, features=20):
    generator = np.random.default_rng(0)
    frame = np.linalg.qr(generator.normal(size=(features, dimension)))[0]
    return generator.random((rows, dimension)) @ frame.T


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_every_estimator_equals_scikit_dimension_at_its_defaults():
    X = cube(200, 5)
    with warnings.catch_warnings():
        from skdim import id as skdim

    references = [
        *(skdim.FisherS(), skdim.CorrInt(), skdim.KNN(random_state=3), skdim.lPCA(), skdim.MADA()),
        *(skdim.MiND_ML(), skdim.MiND_ML(ver="MLi"), skdim.MLE(), skdim.MOM(), skdim.TwoNN()),
    ]
    for name, reference in zip(ESTIMATORS, references, strict=True):
        assert estimate_dimension(X, name, seed=3) == pytest.approx(reference.fit(X).dimension_)


@pytest.mark.parametrize("name", ["mle", "mind_mlk", "two_nn"])
def test_duplicates_change_nothing(name):
    X = cube(300, 4)
    assert estimate_dimension(np.r_[X, X[:100]], name) == estimate_dimension(X, name)


def test_a_large_set_is_sampled():
    assert estimate_dimension(cube(50_000, 3, features=10), "mada") == pytest.approx(3, abs=0.3)


def test_one_feature_has_dimension_one():
    assert estimate_dimension(cube(300, 1, features=1), "mle") == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("X", [np.ones((100, 5)), cube(10, 3), cube(100, 3) * np.nan])
def test_degenerate_data_is_unusable(X):
    assert all(map(math.isnan, estimate_dimensions(X, ESTIMATORS).values()))


def test_the_ceiling_on_mind_can_be_raised():
    X = cube(500, 20)
    assert estimate_dimension(X, "mind_mli") == 10
    assert estimate_dimensions(X, ["mind_mli"], mind_cap=50)["mind_mli"] > 12


def test_an_unknown_estimator_names_the_choices():
    with pytest.raises(InputError, match="two_nn"):
        estimate_dimension(cube(50, 2), "twonn")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("dimension", [6, 50])
def test_the_default_estimators_equal_scikit_dimensions_on_wide_data(dimension):
    X = cube(400, dimension, features=330) + 100
    with warnings.catch_warnings():
        from skdim import id as skdim

    references = {"mle": skdim.MLE(), "two_nn": skdim.TwoNN(), "fisher_s": skdim.FisherS()}
    expected = {name: estimator.fit(X).dimension_ for name, estimator in references.items()}
    assert estimate_dimensions(X, references) == pytest.approx(expected, nan_ok=True)
