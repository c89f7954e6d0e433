from dataclasses import astuple

import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist

from nasprobe import InputError, angle_stats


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
    found = angle_stats(points, np.array(["cat", "dog", "eel"])[codes])
    assert astuple(found) == pytest.approx(expected)


def test_a_regular_simplex_has_one_angle():
    found = angle_stats(np.eye(5))
    assert found.f_mean == pytest.approx(np.degrees(np.arccos(-1 / 4)))
    assert found.f_std == pytest.approx(0, abs=1e-4)
    assert found.cmean is None


def test_undefined_angles_are_not_numbers():
    assert np.isnan(angle_stats(np.full((9, 3), 0.3)).f_mean)
    assert angle_stats(np.eye(4), [1, 1, 1, 1]).cmean is None


def test_labels_must_match_the_samples():
    with pytest.raises(InputError, match="each of the 4 samples"):
        angle_stats(np.eye(4), [0, 1])
