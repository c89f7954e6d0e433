import numpy as np
import pytest
import torch
from scipy.stats import norm

from entanglement import InputError, sample_complexity
from entanglement.samples import learners


@pytest.fixture(autouse=True)
def short_training(monkeypatch):
    monkeypatch.setattr(learners, "MIN_STEPS", 30)


def test_the_curve_rises_to_the_bayes_accuracy(gaussians):
    result = sample_complexity(*gaussians([1000, 1000], features=20, shift=3), target=0.85, jobs=1)
    assert result.curve[0].accuracy < 0.75
    assert result.curve[-1].accuracy == pytest.approx(norm.cdf(1.5), abs=0.03)
    assert result.interval[0] <= result.samples_needed <= result.interval[1] < 1600
    assert not result.extrapolated


def test_random_labels_are_out_of_reach_even_with_every_row_repeated(gaussians):
    X, y = gaussians([100, 100], shift=0, features=50)
    result = sample_complexity(np.tile(X, (3, 1)), np.tile(y, 3), jobs=1)
    assert result.samples_needed is None
    assert result.n_samples == 200
    assert "400 repeated" in result.warnings[0]


def test_label_names_and_the_callers_state_do_not_matter(gaussians):
    X, y = gaussians([30, 30, 30], features=4, shift=3)
    expected = sample_complexity(X, y, jobs=1)
    state = torch.get_rng_state()
    with torch.no_grad():
        named = sample_complexity(X, np.array(["cat", "dog", "eel"])[y], jobs=1)
    assert named.curve == expected.curve
    assert named.classes == ("cat", "dog", "eel")
    assert torch.equal(state, torch.get_rng_state())


def test_images_give_the_same_result_in_two_processes(gaussians):
    X, y = gaussians([20, 20], features=16, shift=3)
    images = X.astype(np.float32).reshape(-1, 4, 4, 1)
    one, two = (sample_complexity(images, y, repeats=2, max_size=8, jobs=n) for n in (1, 2))
    assert one == two
    assert one.settings["network"] == "cnn"
    assert [point.size for point in one.curve] == [2, 4, 8]


def test_a_tiny_class_is_skipped_and_the_least_data_works(gaussians):
    result = sample_complexity(*gaussians([5, 1, 5], features=1, shift=3), jobs=1)
    assert result.classes == ("0", "2")
    assert any("Skipped 1 class" in warning for warning in result.warnings)


@pytest.mark.parametrize(
    ("counts", "options", "message"),
    [
        ([20, 2], {}, "two classes of at least 5"),
        ([20, 20], {"target": 90}, "For 90%, give 0.9"),
        ([20, 20], {"target": float("nan")}, "above 0 and at most 1"),
        ([20, 20], {"repeats": 1}, "repeats must be"),
        ([20, 20], {"max_size": 3}, "at least 8"),
        ([20, 20], {"device": "cuda:99"}, "absent"),
    ],
)
def test_bad_input(counts, options, message, gaussians):
    with pytest.raises(InputError, match=message):
        sample_complexity(*gaussians(counts, features=4, shift=3), **options)


def test_equal_rows_with_different_labels_favour_no_class(gaussians):
    X, y = np.tile(gaussians([200], features=3, shift=3)[0], (2, 1)), np.repeat([0, 1], 200)
    result = sample_complexity(X, y, target=0.65, jobs=1)
    assert (result.samples_needed, result.n_samples) == (None, 200)
    assert "200 sample(s) occur with more than one label" in result.warnings[1]
