import random
import tracemalloc
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.datasets import make_blobs, make_circles

from entanglement import InputError, measure


@pytest.fixture(autouse=True)
def _short_training(monkeypatch):
    monkeypatch.setattr("entanglement.measures.boundary.MIN_STEPS", {"images": 20, "vectors": 300})


@pytest.fixture
def brief_training(monkeypatch):
    """Enough for a boundary, where a test compares runs and needs no true curvature."""
    monkeypatch.setattr("entanglement.measures.boundary.MIN_STEPS", {"vectors": 60})


def linear(X, y=None, **options):
    return measure(X, y, **{"measures": "lsvc", "jobs": 1, **options})


def test_circles_are_curved_and_blobs_are_flat():
    circles = make_circles(300, noise=0.05, factor=0.5, random_state=0)
    blobs = make_blobs(300, centers=[[-4, -4], [4, 4]], random_state=0)
    curved, flat = (
        measure(*data, measures="hessian", jobs=1).pairs[0] for data in (circles, blobs)
    )
    assert (curved.reading, flat.reading) == ("curved", "separable")
    assert curved.entanglement > 0.35 > 0.02 > curved.nonlinear_error
    assert curved.curvature == pytest.approx(1.05, abs=0.15)  # a radius of 0.79 over one of 0.75
    assert flat.curvature < curved.curvature / 5


def test_overlap_is_not_called_curved(gaussians):
    (pair,) = linear(*gaussians((300, 300), shift=1)).pairs
    assert pair.reading == "overlapping"
    assert pair.interval[0] < 0.3085 < pair.interval[1]  # the Bayes error
    assert pair.lsvc_test_accuracy == 1 - pair.entanglement


@pytest.mark.usefixtures("brief_training")
def test_the_names_of_the_labels_change_nothing(gaussians):
    X, y = gaussians()
    (expected,) = measure(X, y, measures="hessian", jobs=1).pairs
    assert expected.curvature > 0
    for labels in (["cat", "dog"], [1, 2], [-1, 1], [3, 26]):
        (pair,) = measure(X, np.array(labels)[y], measures="hessian", jobs=1).pairs
        assert pair == replace(expected, classes=tuple(map(str, labels)))
    (swapped,) = measure(X, 1 - y, measures="hessian", jobs=1).pairs
    assert swapped == replace(expected, boundary_rows=expected.boundary_rows[::-1])


def test_tensors_frames_and_units_give_the_arrays_result(gaussians):
    X, y = gaussians()
    expected = linear(X, y).pairs
    assert linear(torch.tensor(X, requires_grad=True), torch.tensor(y)).pairs == expected
    assert linear(pd.DataFrame(X).assign(kind=y), label="kind").pairs == expected
    assert linear(X * [1e-4, 1, 1e6] + 100, y).pairs == expected


def test_pairs_come_hardest_first_and_only_the_hardest_is_curved(gaussians):
    X, y = gaussians((40, 40, 40), shift=1.5)
    X[y == 2, 0] += 10
    result = measure(X, y, measures="hessian", jobs=1)
    assert result.pairs[0].classes == ("0", "1")
    assert [pair.curvature is not None for pair in result.pairs] == [True, False, False]


def test_a_named_pair_has_the_figures_that_it_has_among_all(gaussians):
    X, y = gaussians((40, 50, 60))
    named = linear(X, y, classes=[(1, 2), ("2", "1")])
    assert (named.classes, named.n_samples, len(named.pairs)) == (("1", "2"), 110, 1)
    assert named.pairs[0] in linear(X, y).pairs


@pytest.mark.usefixtures("brief_training")
def test_jobs_change_nothing(gaussians):
    X, y = gaussians((30, 30, 30))
    assert linear(X, y, jobs=2) == linear(X, y)
    one, two = (measure(X, y, measures="hessian", jobs=jobs).pairs[0] for jobs in (1, 2))
    assert 0 < one.curvature == pytest.approx(two.curvature, rel=1e-4)


def test_one_feature_and_a_constant_column(gaussians):
    X, y = gaussians(features=1)
    alone = measure(X, y, estimators="mle", jobs=1)
    padded = measure(np.c_[X, np.full(len(X), 7.0)], y, estimators="mle", jobs=1)
    assert padded.pairs[0].entanglement == alone.pairs[0].entanglement < 0.25
    assert alone.pairs[0].curvature == 0
    assert padded.intrinsic_dimension["mle"] == pytest.approx(1, abs=0.2)


def test_uneven_classes_are_balanced(gaussians):
    result = linear(*gaussians((950, 40, 10), shift=0))
    assert sorted(pair.n_samples for pair in result.pairs) == [20, 20, 80]
    assert all(0.2 < pair.entanglement < 0.8 for pair in result.pairs)
    assert "--per-class 10" in result.warnings[0]


def test_a_tiny_class_is_skipped_with_a_warning(gaussians):
    result = measure(*gaussians((100, 100, 1)), measures="lsvc,dimension", estimators="mle", jobs=1)
    assert [pair.classes for pair in result.pairs] == [("0", "1")]
    assert result.class_dimension["2"] == {"mle": None}
    assert ["'2'" in warning for warning in result.warnings] == [True, True]


def test_wide_noise_is_not_called_easy(gaussians):
    result = linear(*gaussians((100, 100), features=500, shift=0))
    (pair,) = result.pairs
    assert "more features (500) than samples (200)" in result.warnings[0]
    assert (pair.lsvc_train_accuracy, pair.reading) == (1, "chance")
    assert min(pair.entanglement, pair.nonlinear_error) > 0.38


def test_duplicates_do_not_make_noise_look_easy(gaussians):
    X, y = gaussians((50, 50), features=200, shift=0)
    options = {"measures": "lsvc,dimension", "estimators": "mle", "jobs": 1}
    result = measure(np.tile(X, (4, 1)), np.tile(y, 4), **options)
    (pair,) = result.pairs
    assert min(pair.entanglement, pair.nonlinear_error) > 0.35
    assert pair.interval[1] - pair.interval[0] > 0.17  # as for 100 samples, not 400
    assert "75% of the samples repeat" in result.warnings[0]
    once = measure(X, y, **options).intrinsic_dimension
    assert result.intrinsic_dimension == pytest.approx(once)


@pytest.mark.parametrize(("rows", "features"), [(50_000, 10), (100, 20_000)])
def test_tall_and_wide_data_build_no_square_matrix(rows, features, gaussians):
    X, y = gaussians((rows // 2, rows // 2), features)
    tracemalloc.start()
    result = linear(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.pairs[0].n_samples == min(rows, 2000)
    assert peak < 300e6


def test_images_get_a_curvature_and_their_boundary_rows():
    y = np.arange(60) % 2
    brightness = np.where(y, 170, 80)
    brightness[[10, 11]] = 122, 128
    X = np.random.default_rng(0).integers(-9, 9, (60, 4, 4, 3)) + brightness[:, None, None, None]
    (pair,) = measure(X.astype(np.uint8), y, measures="hessian", jobs=1).pairs
    assert [rows[0] for rows in pair.boundary_rows] == [10, 11]
    assert pair.curvature > 0
    assert sorted(pair.hessian_spectrum, reverse=True) == list(pair.hessian_spectrum)


def test_dimension_alone_needs_no_labels(gaussians):
    result = measure(gaussians((300,))[0], measures="dimension", estimators=["mle"], jobs=1)
    assert result.pairs == ()
    assert result.intrinsic_dimension["mle"] == pytest.approx(3, abs=0.4)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
@pytest.mark.usefixtures("brief_training")
def test_the_callers_state_is_left_alone(mode, gaussians):
    def state():
        generators = random.getstate(), np.random.get_bit_generator().state, torch.get_rng_state()
        return repr((*generators[:2], generators[2].tolist(), torch.get_num_threads()))

    X, y = gaussians()
    before = state(), list(warnings.filters), X.tolist()
    with mode():
        result = measure(X, y, estimators="knn,mle", jobs=2)
    assert result.pairs[0].curvature > 0
    assert (state(), warnings.filters, X.tolist()) == before


@pytest.mark.parametrize(
    ("sizes", "options", "message"),
    [
        ((50,), {}, "only one class"),
        ((50, 3), {}, "fewer than 5 distinct samples: '1'"),
        ((5,) * 201, {}, "20,100 pairs"),
        ((9, 9), {"classes": (0, 0)}, "two different names"),
        ((9, 9), {"classes": "0"}, "two different names"),
        ((9, 9), {"classes": (0, 7)}, "no class '7'"),
        ((9, 9), {"measures": "lsvc,hesian"}, "hessian"),
        ((9, 9), {"measures": []}, "Unknown measure"),
        ((9, 9), {"per_class": 2}, "at least 5"),
        ((9, 9), {"model": torch.nn.Identity()}, "Add 'hessian'"),
    ],
)
def test_bad_input_names_its_cause(sizes, options, message, gaussians):
    with pytest.raises(InputError, match=message):
        linear(*gaussians(sizes), **options)


def test_too_large_a_pair_is_refused():
    with pytest.raises(InputError, match="Lower --per-class"):
        linear(np.zeros((900, 128, 128, 3), np.uint8), np.arange(900) % 2, per_class=450)


@pytest.mark.parametrize(
    ("name", "classes", "low", "high"),
    [("fashion-mnist", ("sneaker", "ankle boot"), 0, 0.08), ("cifar10", ("cat", "dog"), 0.3, 0.5)],
)
def test_the_papers_pairs(data_dir, name, classes, low, high):
    (pair,) = linear(name, classes=classes, data_dir=data_dir, per_class=400).pairs
    assert low < pair.entanglement < high


def test_tied_distances_give_no_dimension_far_above_the_features():
    ratings = np.random.default_rng(0).integers(1, 6, (600, 4))
    result = measure(ratings, measures="dimension", estimators="mle,two_nn", jobs=1)
    assert result.intrinsic_dimension == {"mle": pytest.approx(4, abs=0.5), "two_nn": None}
    assert "by two_nn: the value was far above" in result.warnings[0]


def test_a_row_that_two_classes_share_counts_in_the_dimension_of_both(gaussians):
    X, y = np.tile(gaussians((60,))[0], (3, 1)), np.repeat([0, 1, 2], 60)
    result = measure(X, y, classes=(1, 2), measures="dimension", estimators="mle", jobs=1)
    assert result.warnings == ()
    assert result.class_dimension["2"] == pytest.approx(result.intrinsic_dimension)


def test_copies_that_differ_in_the_last_bit_are_counted_and_left_out(gaussians):
    X, y = gaussians((150, 150), features=8, shift=0)
    X = (X + 50).astype(np.float32)
    copies = np.where(X > 50, np.nextafter(X, np.float32(0)), X)[:200]
    options = {"measures": "lsvc,dimension", "estimators": "two_nn,mle", "jobs": 1}
    result = measure(np.r_[X, copies], np.r_[y, y[:200]], **options)
    once = measure(X, y, **options)
    assert result.intrinsic_dimension == pytest.approx(once.intrinsic_dimension, rel=0.03)
    assert result.warnings[-1].startswith(
        f"{(copies != X[:200]).any(1).sum()} sample(s) are copies"
    )
    assert result.pairs[0].reading == "chance"


def test_shared_distances_give_each_pairs_own_figures(monkeypatch, gaussians):
    X, y = gaussians((30, 45, 20), features=40)
    shared = linear(X, y).pairs
    monkeypatch.setattr("entanglement.measuring.pairs.MAX_SHARED_VALUES", 0)
    assert linear(X, y).pairs == shared


def test_of_pairs_that_tie_the_harder_by_the_non_linear_error_is_curved(gaussians):
    X, y = gaussians((20, 20, 20), features=30, shift=0)
    X[:, :3] += np.array([0, 60, 68])[y, None]
    first, *others = measure(X, y, measures="hessian", jobs=2).pairs
    assert first.curvature is not None
    assert all(pair.curvature is None for pair in others)
