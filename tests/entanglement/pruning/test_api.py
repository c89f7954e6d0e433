import numpy as np
import pandas as pd
import pytest
import torch

from entanglement import InputError, measure, prune
from entanglement.data import load_dataset


@pytest.fixture(autouse=True)
def _short_training(monkeypatch):
    monkeypatch.setattr("entanglement.measures.boundary.MIN_STEPS", {"images": 10, "vectors": 80})


def test_pruning_clears_the_boundary_and_random_removal_does_not(gaussians):
    X, y = gaussians((150, 150), features=2)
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


def test_without_refill_the_rows_of_the_named_classes_come_back_unchanged(gaussians):
    X, y = gaussians((40, 40, 40), features=2)
    result = prune(X, y, keep=0.5, refill=False, classes=(1, 2), jobs=1)
    assert result.samples.row.tolist() == list(range(40, 120))
    assert result.source_rows.tolist() == result.samples.row[result.samples.kept].tolist()
    np.testing.assert_array_equal(result.X, X[result.source_rows])
    np.testing.assert_array_equal(result.y, y[result.source_rows])


def test_keeping_everything_changes_nothing(gaussians):
    X, y = gaussians((30, 30), features=2)
    result = prune(X, y, keep=1, jobs=1)
    np.testing.assert_array_equal(result.X, X)
    assert result.before == result.after == result.after_random


def test_copies_do_not_leak_into_the_comparison(gaussians):
    result = prune(*gaussians((100, 100), features=300, shift=0), keep=0.3, jobs=1)
    assert result.after_random > 0.3


def test_copies_that_differ_by_rounding_are_held_out_together(gaussians):
    X, y = gaussians((30, 30), features=100, shift=0)
    assert prune(np.r_[X, X.astype(np.float32)], np.r_[y, y], jobs=1).before > 0.3


def test_a_shuffling_loader_is_read_in_the_order_of_the_seed(gaussians):
    loader = torch.utils.data.DataLoader(
        list(zip(*gaussians((9, 9), features=2), strict=True)), 4, True
    )
    result = prune(loader, goal="train", seed=1, jobs=1)
    np.testing.assert_array_equal(result.X, load_dataset(loader, seed=1).X[result.source_rows])


def test_jobs_label_names_and_grad_mode_change_nothing(gaussians):
    X, y = gaussians((30, 30, 30), features=2)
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


def test_tiny_classes_are_kept_and_reported(gaussians):
    result = prune(*gaussians((40, 10, 1), features=2), keep=0.2, jobs=1)
    assert result.samples.groupby("class").kept.sum().tolist() == [8, 2, 1]
    assert result.after is None
    assert np.isnan(result.samples.distance).tolist() == [False] * 50 + [True]
    assert len(result.warnings) == 3


@pytest.mark.parametrize(
    "options", [{"keep": 0}, {"keep": 40}, {"keep": np.nan}, {"keep": "0.4"}, {"noise": -1}]
)
def test_bad_options_are_named(options, gaussians):
    with pytest.raises(InputError, match=next(iter(options))):
        prune(*gaussians((150, 150), features=2), **options)


def test_an_unknown_goal_is_named(gaussians):
    with pytest.raises(InputError, match="separate, train"):
        prune(*gaussians(), goal="test")


def test_too_large_a_set_is_refused(monkeypatch, gaussians):
    monkeypatch.setattr("entanglement.pruning.boundary.MAX_VALUES", 500)
    with pytest.raises(InputError, match="600 values"):
        prune(*gaussians((150, 150), features=2))


def test_the_settings_name_a_pair_that_was_pruned_but_too_small_to_compare(gaussians):
    result = prune(*gaussians((20, 20, 2), features=2), classes=[(0, 1), (0, 2)], jobs=1)
    assert result.settings["classes"] == [["0", "1"], ["0", "2"]]


def test_a_rare_class_that_the_network_misses_is_not_doubtful(gaussians):
    result = prune(*gaussians((600, 30), features=2, shift=0.7), jobs=1)
    rare = result.samples[result.samples["class"] == "1"]
    assert rare.misclassified.mean() > 0.8
    assert rare.doubtful.mean() <= 0.1
    assert "rare classes" in result.warnings[-1]


def test_noisy_copies_do_not_leak_into_a_later_measurement(tmp_path):
    noise = np.random.default_rng(0).normal(size=(200, 300))
    result = prune(noise, np.arange(200) % 2, keep=0.2, out=tmp_path / "new.npz")
    assert ((noise.min(0) <= result.X) & (noise.max(0) >= result.X)).all()
    held, leaked = (
        measure(tmp_path / "new.npz", measures="lsvc", group=group).pairs[0].entanglement
        for group in (None, "none")
    )
    assert leaked < 0.05 < held


@pytest.mark.parametrize("goal", ["separate", "train"])
def test_pruning_again_keeps_the_first_sources_together(goal, tmp_path):
    noise = np.random.default_rng(0).normal(size=(200, 30))
    first = prune(noise, np.arange(200) % 2, keep=0.2, out=tmp_path / "a.npz")
    second = prune(tmp_path / "a.npz", goal=goal, out=tmp_path / "b.npz")
    (key,) = load_dataset(tmp_path / "b.npz").split_keys
    sources = first.source_rows[second.source_rows]
    assert np.array_equal(key.values[:, None] == key.values, sources[:, None] == sources)
    assert not load_dataset(tmp_path / "b.npz", like=load_dataset(tmp_path / "a.npz")).split_keys
