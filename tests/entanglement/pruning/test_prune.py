import numpy as np
import pandas as pd
import pytest
import torch

from entanglement import InputError, prune
from entanglement.data import load_dataset
from entanglement.pruning.boundary import lowest_per_class, refilled


@pytest.fixture(autouse=True)
def _short_training(monkeypatch):
    monkeypatch.setattr("entanglement.measures.boundary.MIN_STEPS", {"images": 10, "vectors": 80})


def overlapping(sizes=(150, 150), features=2, shift=2.0):
    y = np.repeat(np.arange(len(sizes)), sizes)
    X = np.random.default_rng(0).normal(size=(len(y), features))
    X[:, 0] += shift * y
    return X, y


def test_pruning_clears_the_boundary_and_random_removal_does_not():
    X, y = overlapping()
    original = X.copy()
    result = prune(X, np.array(["cat", "dog"])[y], keep=0.4, jobs=1)
    assert result.after < 0.02 < 0.08 < min(result.before, result.after_random)
    table = result.samples
    assert table.groupby("class").kept.sum().to_dict() == {"cat": 60, "dog": 60}
    assert np.corrcoef(table.distance, np.abs(X[:, 0] - 1))[0, 1] > 0.8
    assert table.misclassified.mean() == pytest.approx(0.16, abs=0.06)
    assert table.kept[result.source_rows].all()
    assert result.y.tolist() == table["class"][result.source_rows].tolist()
    assert (X[result.source_rows] == result.X).all(axis=1).tolist() == (~result.is_copy).tolist()
    assert (original == X).all()


def test_without_refill_the_rows_of_the_named_classes_come_back_unchanged():
    X, y = overlapping((40, 40, 40))
    result = prune(X, y, keep=0.5, refill=False, classes=(1, 2), jobs=1)
    assert result.samples.row.tolist() == list(range(40, 120))
    assert result.source_rows.tolist() == result.samples.row[result.samples.kept].tolist()
    np.testing.assert_array_equal(result.X, X[result.source_rows])
    np.testing.assert_array_equal(result.y, y[result.source_rows])


def test_keeping_everything_changes_nothing():
    X, y = overlapping((30, 30))
    result = prune(X, y, keep=1, jobs=1)
    np.testing.assert_array_equal(result.X, X)
    assert result.before == result.after == result.after_random


def test_copies_do_not_leak_into_the_comparison():
    result = prune(*overlapping((100, 100), features=300, shift=0), keep=0.3, jobs=1)
    assert result.after_random > 0.3


def test_copies_that_differ_by_rounding_are_held_out_together():
    X, y = overlapping((30, 30), features=100, shift=0)
    assert prune(np.r_[X, X.astype(np.float32)], np.r_[y, y], jobs=1).before > 0.3


def test_a_shuffling_loader_is_read_in_the_order_of_the_seed():
    loader = torch.utils.data.DataLoader(list(zip(*overlapping((9, 9)), strict=True)), 4, True)
    result = prune(loader, goal="train", seed=1, jobs=1)
    np.testing.assert_array_equal(result.X, load_dataset(loader, seed=1).X[result.source_rows])


def test_jobs_label_names_and_grad_mode_change_nothing():
    X, y = overlapping((30, 30, 30))
    first = prune(X, y, jobs=1)
    state = torch.get_rng_state(), torch.get_num_threads()
    with torch.inference_mode():
        second = prune(X, 9 - y, jobs=2)
    pd.testing.assert_frame_equal(
        *(run.samples.drop(columns=["class", "suggested"]) for run in (first, second))
    )
    np.testing.assert_array_equal(first.X, second.X)
    assert torch.equal(state[0], torch.get_rng_state())
    assert state[1] == torch.get_num_threads()


def test_tiny_classes_are_kept_and_reported():
    result = prune(*overlapping((40, 10, 1)), keep=0.2, jobs=1)
    assert result.samples.groupby("class").kept.sum().tolist() == [8, 2, 1]
    assert result.after is None
    assert np.isnan(result.samples.distance).tolist() == [False] * 50 + [True]
    assert len(result.warnings) == 3


def test_noise_follows_each_columns_own_spread():
    X = overlapping((2000,), features=3)[0] * [1, 1000, 0] + 0.1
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


@pytest.mark.parametrize(
    "options", [{"keep": 0}, {"keep": 40}, {"keep": np.nan}, {"keep": "0.4"}, {"noise": -1}]
)
def test_bad_options_are_named(options):
    with pytest.raises(InputError, match=next(iter(options))):
        prune(*overlapping(), **options)


def test_too_large_a_set_is_refused(monkeypatch):
    monkeypatch.setattr("entanglement.pruning.boundary.MAX_VALUES", 500)
    with pytest.raises(InputError, match="600 values"):
        prune(*overlapping())


def test_the_settings_name_a_pair_that_was_pruned_but_too_small_to_compare():
    result = prune(*overlapping((20, 20, 2)), classes=[(0, 1), (0, 2)], jobs=1)
    assert result.settings["classes"] == [["0", "1"], ["0", "2"]]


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
    assert (filled[50:, 5] != X[sources[50:], 5]).all()


def test_a_rare_class_that_the_network_misses_is_not_doubtful():
    result = prune(*overlapping((600, 30), shift=0.7), jobs=1)
    rare = result.samples[result.samples["class"] == "1"]
    assert rare.misclassified.mean() > 0.8
    assert rare.doubtful.mean() <= 0.1
    assert "rare classes" in result.warnings[-1]
