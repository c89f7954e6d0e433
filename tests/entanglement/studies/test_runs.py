import numpy as np
import pytest
from scipy.spatial.distance import pdist
from sklearn.linear_model import LogisticRegression

from entanglement.studies.runs import add_image_dimensions, embed, spirals, steps


@pytest.fixture
def generator():
    return np.random.default_rng(0)


def test_a_line_does_worse_as_spirals_wind(generator):
    scores = []
    for level in (1, 1.5, 2):
        X, y = spirals(2000, level, generator)
        assert X.min(axis=0) == pytest.approx(0, abs=0.01)
        assert X.max(axis=0) == pytest.approx(1, abs=0.01)
        scores.append(LogisticRegression(C=1e4).fit(X, y).score(X, y))
    assert scores[0] > 0.98
    assert scores[0] - 0.15 > scores[1] > scores[2]


@pytest.mark.parametrize("level", [1, 2, 5])
def test_a_staircase_has_level_flat_treads_and_halves_the_square(generator, level):
    X, y = steps(20_000, level, generator)
    assert y.mean() == pytest.approx(0.5, abs=0.02)
    for tread in range(level):
        on = (tread / level <= X[:, 0]) & (X[:, 0] < (tread + 1) / level)
        assert X[on & (y == 0), 1].max() < (tread + 0.5) / level < X[on & (y == 1), 1].min()


@pytest.mark.parametrize(("uniform", "zeros"), [(0, 0), (3, 0), (0, 4), (10, 10)])
def test_only_uniform_columns_add_rank(generator, uniform, zeros):
    X = embed(steps(200, 2, generator)[0], uniform, zeros, generator)
    assert X.shape == (200, 2 + uniform + zeros)
    assert np.linalg.matrix_rank(X) == 2 + uniform
    assert X.std(axis=0).min() > 0


def test_zero_columns_and_the_rotation_keep_distances(generator):
    points, _ = spirals(50, 2, generator)
    assert pdist(embed(points, 0, 7, generator)) == pytest.approx(pdist(points))


@pytest.mark.parametrize("dimensions", [0, 5, 48])
def test_added_image_dimensions_span_exactly_that_many(generator, dimensions):
    images = np.ones((100, 4, 4, 3), dtype=np.float32)
    change = (add_image_dimensions(images, dimensions, generator) - images).reshape(100, -1)
    assert np.linalg.matrix_rank(change) == change.any(axis=0).sum() == dimensions
    assert (images == 1).all()
