import io

import numpy as np
import pytest
from PIL import Image
from scipy.spatial import KDTree
from sklearn.datasets import load_sample_image

from entanglement.data import load_dataset
from entanglement.data.duplicates import duplicate_groups, nearest_neighbours


def groups_of(X):
    return duplicate_groups(load_dataset(X, need_labels=False))


@pytest.mark.parametrize("width", [2, 5, 30, 300])
def test_planted_copies_are_found_and_chance_neighbours_are_not(width):
    X = np.random.default_rng(width).normal(size=(1000, width)).astype(np.float32)
    groups = groups_of(np.r_[X, X[:10], np.nextafter(X[10:20], np.float32(9))])
    assert groups[1000:].tolist() == groups[:20].tolist()
    assert (groups[:1000] != np.arange(1000)).sum() <= 2


def test_a_photograph_saved_again_is_a_duplicate():
    photo = load_sample_image("china.jpg")[200:392, :384]
    crops = photo.reshape(6, 32, 12, 32, 3).swapaxes(1, 2).reshape(-1, 32, 32, 3)
    rows = np.argsort(-crops.std(axis=(1, 2, 3)))[:40]  # not the blank sky
    stream = io.BytesIO()
    Image.fromarray(crops[rows[5]]).save(stream, "JPEG", quality=75)
    groups = groups_of(np.r_[crops[rows], [np.asarray(Image.open(stream))]])
    assert groups.tolist() == [*range(40), 5]


def test_a_small_remote_class_is_not_a_group_of_copies():
    X = np.random.default_rng(0).normal(size=(300, 20))
    X[:10] += 30
    assert groups_of(X).tolist() == list(range(300))


@pytest.mark.parametrize("count", [1, 3, 9, 500])
def test_equal_rows_are_one_group(count):
    assert groups_of(np.ones((count, 4))).tolist() == [0] * count


def test_the_search_in_cells_finds_what_an_exact_search_does(monkeypatch):
    monkeypatch.setattr("entanglement.data.duplicates.CELL_ROWS", 128)
    points = np.random.default_rng(0).normal(size=(2000, 5))
    distances, rows = nearest_neighbours(points, 5, seed=0)
    assert (rows[:, 0] == KDTree(points).query(points, 2)[1][:, 1]).mean() > 0.95
    np.testing.assert_allclose(
        distances, np.linalg.norm(points[rows] - points[:, None], axis=2), rtol=1e-5
    )
    assert all(len({*others, row}) == 6 for row, others in enumerate(rows))
