import warnings
from dataclasses import astuple

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist, pdist

from nasprobe import InputError, angle_stats, fisher_s


def reference(points):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        import skdim

        return float(np.ravel(skdim.id.FisherS().fit(points).dimension_)[0])


def cloud(seed, count, dimensions):
    rng = np.random.default_rng(seed)
    scales = np.exp(-rng.uniform(0.02, 0.8) * np.arange(dimensions))
    points = rng.standard_t(rng.choice([3, 30]), (count, dimensions)) * scales
    return np.maximum(points @ np.linalg.qr(rng.normal(size=(dimensions,) * 2))[0], -0.5)


@pytest.mark.parametrize("shape", [(64, 64), (40, 200), (300, 2), (500, 12), (1280, 64)])
def test_equals_scikit_dimension(shape):
    for seed in range(5):
        points = cloud(seed, *shape)
        assert fisher_s(points) == pytest.approx(reference(points), abs=1e-3, nan_ok=True)


def test_duplicate_rows_equal_scikit_dimension():
    points = cloud(0, 100, 10).repeat(2, axis=0)
    assert fisher_s(points) == pytest.approx(reference(points), abs=1e-3)


def test_a_stack_gives_the_value_of_each_cloud():
    stack = np.array([cloud(seed, 200, 16) for seed in range(6)]).reshape(2, 3, 200, 16)
    one_by_one = [[fisher_s(points) for points in row] for row in stack]
    np.testing.assert_allclose(fisher_s(torch.from_numpy(stack)), one_by_one)


def test_ignores_shift_scale_and_order():
    points = cloud(1, 300, 20)
    assert fisher_s(1e-8 * points[::-1] + 1e-7) == pytest.approx(fisher_s(points))


def test_is_undefined_on_constant_and_on_separable_points():
    assert np.isnan(fisher_s(np.full((50, 8), 0.1)))
    assert np.isnan(fisher_s(np.eye(30)))


def test_a_lower_reference_alpha_still_finds_a_ball():
    ball = np.random.default_rng(0).normal(size=(1000, 6))
    assert fisher_s(ball, reference_alpha=0.8) != fisher_s(ball)
    assert fisher_s(ball, reference_alpha=0.8) == pytest.approx(6, abs=0.5)


@pytest.mark.parametrize(
    ("features", "cause"),
    [([[1, 2]], "2 samples"), ([1, 2], "shape"), ([[1, np.nan]] * 3, "NaN"), ([["a"]], "numbers")],
)
def test_bad_features_are_named(features, cause):
    with pytest.raises(InputError, match=cause):
        fisher_s(features)


def degrees(cosine_distances):
    return np.degrees(np.arccos(np.clip(1 - cosine_distances, -1, 1)))


@pytest.mark.parametrize("count", [10, 363, 1281])
def test_equals_scipy(count):
    rng = np.random.default_rng(count)
    codes = np.arange(count) % 3
    points = rng.normal(size=(count, 7)) + codes[:, None] + 5
    centred = points - points.mean(0)
    pairs = degrees(pdist(centred, "cosine"))
    every = degrees(cdist(centred, [centred[codes == k].mean(0) for k in range(3)], "cosine"))
    own = every[np.arange(count), codes]
    expected = [figure for part in (pairs, own, every) for figure in (part.mean(), part.std())]
    angles = angle_stats(points, np.array(["cat", "dog", "eel"])[codes])
    assert astuple(angles) == pytest.approx(expected)


def test_a_regular_simplex_has_one_angle():
    angles = angle_stats(np.eye(5))
    assert angles.f_mean == pytest.approx(np.degrees(np.arccos(-1 / 4)))
    assert angles.f_std == pytest.approx(0, abs=1e-4)
    assert angles.cmean is None


def test_undefined_angles_are_not_numbers():
    assert np.isnan(angle_stats(np.full((9, 3), 0.3)).f_mean)
    assert angle_stats(np.eye(4), [1, 1, 1, 1]).cmean is None


def test_labels_must_match_the_samples():
    with pytest.raises(InputError, match="each of the 4 samples"):
        angle_stats(np.eye(4), [0, 1])
