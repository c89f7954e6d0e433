import numpy as np
import pytest

from entanglement.pruning.boundary import lowest_per_class, refilled


def test_noise_follows_each_columns_own_spread(gaussians):
    X = gaussians((2000,), features=3)[0] * [1, 1000, 0] + 0.1
    filled, sources = refilled(X, np.zeros(2000), np.arange(2000) < 10, noise=0.1)
    assert (filled - X[sources]).std(axis=0) == pytest.approx([0.1, 100, 0], rel=0.1)


def test_noisy_pixels_do_not_wrap_around():
    X = np.zeros((20, 4, 4, 1), np.uint8)
    X[:, :2] = 255
    filled, _ = refilled(X, np.zeros(20), np.arange(20) < 5)
    assert filled.dtype == np.uint8
    assert 0 < np.abs(filled.astype(int) - X).max() < 64


def test_the_lowest_of_each_class_are_kept():
    kept = lowest_per_class(np.array([4, 3, 2, 1, 8, 9]), np.array([0, 0, 0, 0, 1, 1]), 0.5)
    assert kept.tolist() == [False, False, True, True, True, False]


@pytest.mark.parametrize("noise", [0.05, 2])
def test_copies_hold_only_values_that_their_columns_can_hold(noise):
    generator = np.random.default_rng(0)
    children, stars = generator.poisson(2, 300), generator.integers(2, 11, 300) / 2
    one_hot = np.eye(3)[generator.integers(3, size=300)]
    X = np.column_stack([children, stars, one_hot, generator.normal(size=300)])
    filled, sources = refilled(X, np.zeros(300), np.arange(300) < 50, noise=noise)
    assert set(filled[:, 0]) <= set(children)
    assert set(filled[:, 1]) <= set(stars)
    np.testing.assert_array_equal(filled[:, 2:5], one_hot[sources])
    assert (filled[50:, 5] != X[sources[50:], 5]).mean() > 0.9  # but at the ends of the range
