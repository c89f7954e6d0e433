import json
import sys
import warnings
from functools import partial

import numpy as np
import pytest
from scipy.stats import norm
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import (
    average_precision_score,
    balanced_accuracy_score,
    f1_score,
    log_loss,
    make_scorer,
    recall_score,
    roc_auc_score,
)
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import LinearSVC
from sklearn.tree import ExtraTreeClassifier

from entanglement import InputError, sample_complexity


def run(X, y, **options):
    return sample_complexity(X, y, **{"repeats": 2, "jobs": 1, **options})


@pytest.mark.parametrize(
    ("metric", "best"), [("accuracy", norm.cdf(1)), ("roc_auc", norm.cdf(2**0.5))]
)
@pytest.mark.parametrize("model", ["sklearn.linear_model:LogisticRegression", None])
def test_the_curve_ends_at_the_best_possible_score(model, metric, best, monkeypatch, gaussians):
    monkeypatch.setattr("entanglement.samples.learners.MIN_STEPS", 10)
    result = run(*gaussians((1000, 1000)), model=model, metric=metric)
    assert result.curve[-1].accuracy == pytest.approx(best, abs=0.03)
    # These samples are lucky: the best rule gets 0.012 more of them right than of all.
    assert result.expected[0].interval[0] - 0.015 < best < result.expected[0].interval[1] + 0.01


def test_a_metric_may_be_a_name_or_a_function_and_labels_may_be_text(gaussians):
    X, y = gaussians((90, 30))
    by_name = run(X, y, model=GaussianNB, metric="balanced_accuracy")
    text = np.array(["cat", "dog"])[y]
    assert run(X, text, model=GaussianNB(), metric=balanced_accuracy_score).curve == by_name.curve
    assert run(X, text, model=GaussianNB, metric="f1").curve != by_name.curve
    assert run(X, y, model=DummyClassifier, metric="balanced_accuracy").curve[-1].accuracy == 0.5


def test_a_metric_on_a_rare_class_gets_a_wider_interval(gaussians):
    results = [
        run(*gaussians((570, 30)), model=GaussianNB, metric=metric, repeats=5).expected[0].interval
        for metric in ("accuracy", "balanced_accuracy")
    ]
    assert np.ptp(results[1]) > 3 * np.ptp(results[0])


def test_the_estimator_sees_the_users_units_and_class_weights(gaussians):
    X, y = gaussians()
    seen = []
    peek = FunctionTransformer(lambda X: seen.append(X.min()) or X)
    model = make_pipeline(peek, LogisticRegression(class_weight={"dog": 1e6}))
    result = run(X + 20, np.array(["cat", "dog"])[y], model=model, metric="recall")
    assert min(seen) > 15
    assert result.curve[-1].accuracy == 1


def test_the_seed_fixes_a_random_estimator_and_the_caller_is_untouched(gaussians):
    model = ExtraTreeClassifier()
    before = repr(np.random.get_bit_generator().state), list(warnings.filters)
    metric = lambda truth, named: np.mean(truth == named)  # noqa: E731
    here, in_workers = (run(*gaussians(), model=model, metric=metric, jobs=jobs) for jobs in (1, 2))
    assert here == in_workers
    assert (repr(np.random.get_bit_generator().state), warnings.filters) == before
    assert model.random_state is None
    assert not hasattr(model, "classes_")


def test_a_function_gets_the_output_that_its_argument_names(gaussians):
    X, y = gaussians(shift=1)
    for model in (GaussianNB, LinearSVC):
        by_name = run(X, y, model=model, metric="roc_auc").curve
        assert run(X, y, model=model, metric=roc_auc_score).curve == by_name
    brier = run(X, y, model=GaussianNB, metric=lambda y, y_proba: len(set(y_proba)) / len(y))
    assert brier.curve[-1].accuracy == 1
    three, one_vs_rest = np.arange(len(y)) % 3, partial(roc_auc_score, multi_class="ovr")
    by_name = run(X, three, model=LogisticRegression, metric="roc_auc_ovr").curve
    assert run(X, three + 5, model=LogisticRegression, metric=one_vs_rest).curve == by_name


@pytest.mark.parametrize("labels", [(1, 2), (-1, 1), ("ill", "well")])
@pytest.mark.parametrize("model", [LogisticRegression, None])
def test_a_metric_is_given_the_users_own_labels(labels, model, monkeypatch, gaussians):
    monkeypatch.setattr("entanglement.samples.learners.MIN_STEPS", 10)
    X, y = gaussians((30, 170), shift=1)

    def curve(y, metric):
        return [point.accuracy for point in run(X, y, model=model, metric=metric).curve]

    own, first = np.array(labels)[y], labels[0]
    expected = curve(y, make_scorer(recall_score, pos_label=0))
    assert curve(own, make_scorer(recall_score, pos_label=first)) == expected
    assert curve(own, lambda truth, named: np.mean(named[truth == first] == first)) == expected
    assert curve(own, "recall") == curve(y, recall_score) != expected
    precision = partial(average_precision_score, pos_label=0)
    assert curve(own, partial(precision, pos_label=first)) == pytest.approx(curve(y, precision))


def test_a_metric_that_cannot_take_words_gets_the_second_class_as_positive(gaussians):
    X, y = gaussians((90, 30))
    expected = run(X, y, model=GaussianNB, metric="f1").curve
    assert run(X, np.array(["no", "yes"])[y], model=GaussianNB, metric=f1_score).curve == expected


def test_labels_in_the_estimators_settings_are_the_users(gaussians):
    X, y = gaussians()
    first = make_scorer(recall_score, pos_label=1)
    either = GridSearchCV(GaussianNB(), {"priors": [[0, 1], [1, 0]]}, scoring=first, cv=2)
    for model in (either, DummyClassifier(strategy="constant", constant=1)):
        assert run(X, y + 1, model=model, metric=first).curve[-1].accuracy == 1


def test_sizes_too_small_for_the_estimator_are_left_out(gaussians):
    result = run(*gaussians(), model=KNeighborsClassifier(9), target=0.7)
    assert [point.size for point in result.curve] == [12, 24, 48, 96]
    assert "starts above 6 samples" in result.warnings[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "RandomForestClassifier"}, "as package.module:name"),
        ({"model": "sklearn.svm:Absent"}, "Can't import"),
        ({"model": "sklearn.pipeline:Pipeline"}, "Can't make a scikit-learn estimator"),
        ({"model": 3}, "Can't make a scikit-learn estimator"),
        ({"model": LinearRegression()}, "no classifier"),
        ({"model": LogisticRegression(C=-1)}, "fails on 96 training samples"),
        ({"metric": "acuracy"}, "Unknown metric"),
        ({"metric": "neg_log_loss"}, "is a loss"),
        ({"metric": log_loss}, "is a loss"),
        ({"metric": lambda truth, named: 100 * np.mean(truth == named)}, "1 at best"),
    ],
)
def test_bad_input(options, message, gaussians):
    with pytest.raises(InputError, match=message):
        run(*gaussians(), **options)


def test_the_command_takes_a_model_from_the_users_own_file(
    tmp_path, monkeypatch, gaussians, entangle
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "my_bayes.py").write_text("from sklearn.naive_bayes import GaussianNB as build")
    X, y = gaussians()
    np.savetxt("d.csv", np.c_[X, y], delimiter=",", header="a,b,c,label", comments="")
    line = "samples d.csv --label label --drop c --model my_bayes:build --metric f1 --json"
    output = json.loads(entangle(line).stdout)
    expected = run(X[:, :2], y, model=GaussianNB, metric="f1", repeats=5)
    assert [point["accuracy"] for point in output["curve"]] == [x.accuracy for x in expected.curve]
    assert [point["size"] for point in output["expected"]] == [240, 600, 1200]
    assert (output["settings"]["model"], output["settings"]["drop"]) == ("GaussianNB()", ["c"])
