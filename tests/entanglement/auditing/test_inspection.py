import tracemalloc

import numpy as np
import pytest

from entanglement import audit

pytestmark = pytest.mark.usefixtures("small_voters")


def blobs(sizes, shift):
    y = np.repeat(np.arange(len(sizes)), sizes)
    X = np.random.default_rng(0).normal(size=(len(y), 5))
    X[np.arange(len(y)), y] += shift
    return X, y


def test_many_classes_are_judged_in_little_memory():
    generator = np.random.default_rng(0)
    true = np.repeat(np.arange(400), 8)
    X = generator.normal(size=(400, 16))[true] + generator.normal(0, 0.4, (len(true), 16))
    y = true.copy()
    y[::40] = (y[::40] + generator.integers(1, 400, 80)) % 400
    tracemalloc.start()
    try:
        samples = audit(X, y, jobs=1).samples
        assert tracemalloc.get_traced_memory()[1] < 100_000_000
    finally:
        tracemalloc.stop()
    assert (samples.doubtful != (y != true)).sum() <= 8
    assert (samples.suggested != true).sum() <= 8


def test_many_classes_of_unequal_size_at_chance_are_called_so():
    y = np.repeat(np.arange(80), 5 + 300 // np.arange(1, 81))
    result = audit(np.random.default_rng(0).normal(size=(len(y), 5)), y)
    assert (result.n_doubtful, "at chance" in result.warnings[-1]) == (0, True)


def test_changed_digits_are_found_and_mended():
    from sklearn.datasets import load_digits

    X, true = load_digits(return_X_y=True)
    images, y = X.reshape(-1, 8, 8), true.copy()
    y[::10] = (y[::10] + np.random.default_rng(0).integers(1, 10, 180)) % 10
    assert audit(images, true).samples.doubtful.mean() < 0.01
    samples = audit(images, y).samples
    assert (samples.nlargest(180, "doubt").row % 10 == 0).mean() > 0.95
    assert (samples.suggested == true).mean() > 0.99


@pytest.mark.parametrize("shift", [0, 1, 2])
@pytest.mark.parametrize("sizes", [(2000, 67), (950, 40, 10)])
def test_a_rare_class_is_not_doubtful_as_such(sizes, shift):
    samples = audit(*blobs(sizes, shift)).samples
    assert samples.groupby("label").doubtful.mean().max() <= 0.1


def test_a_wrong_label_in_a_rare_class_is_still_found():
    X, y = blobs((1000, 67), 5)
    y[[3, 4, 1050]] = 1, 1, 0
    samples = audit(X, y).samples
    assert set(samples.nlargest(3, "doubt").row) == {3, 4, 1050}
    assert samples.doubtful[[3, 4]].all()


def test_very_many_doubts_come_with_a_warning():
    X, y = blobs((100, 100, 100), 5)
    y[::4] = (y[::4] + 1) % 3
    assert "25% of the labels are doubtful" in audit(X, y).warnings[0]


def test_irrelevant_columns_do_not_hide_a_wrong_label():
    X = np.random.default_rng(0).uniform(-1, 1, (400, 25))
    y = (np.abs(X[:, 0]) > 0.5).astype(int)
    rows = np.argsort(np.abs(X[:, 0]))[:50:10]
    y[rows] = 1
    assert set(audit(X, y).samples.nlargest(5, "doubt").row) == set(rows)


def test_copies_do_not_vouch_for_a_wrong_label():
    X, y = blobs((100, 100), 4)
    samples = audit(np.r_[X, X[[7, 7, 7]]], np.r_[y[:7], 1, y[8:], 1, 1, 1]).samples
    assert samples.query("doubtful").row.tolist() == [7, 200, 201, 202]


def test_in_a_table_of_few_kinds_of_row_the_minority_label_is_doubted():
    X = np.tile([[0, 0], [0, 1], [1, 0], [1, 1]], (50, 1))
    y = X[:, 0] ^ X[:, 1]
    y[:3] ^= 1
    assert audit(X, y).samples.query("doubtful").row.tolist() == [0, 1, 2]


@pytest.mark.parametrize("shape", [(200, 500), (300, 3)])
def test_labels_at_chance_are_called_so_and_not_doubted(shape):
    result = audit(np.random.default_rng(0).normal(size=shape), np.arange(shape[0]) % 2)
    assert result.n_doubtful == 0
    assert "at chance" in result.warnings[-1]


def test_a_tiny_class_is_not_judged():
    result = audit(*blobs((100, 100, 1), 3))
    assert result.samples.doubt.iloc[-1] == 0
    assert "'2'" in result.warnings[0]
