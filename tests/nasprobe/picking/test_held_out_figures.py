"""The figure that is reported is the one that new data gets."""

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import balanced_accuracy_score, mean_absolute_error, r2_score
from torch import nn

from nasprobe import InputError, Space, load, pick
from nasprobe.picking import baselines

QUICK = {"minutes": 0.2, "jobs": 1}


@pytest.fixture(autouse=True)
def few_trees(monkeypatch):
    monkeypatch.setattr(baselines, "BOOSTING_PATH", (10, 40))
    monkeypatch.setattr(baselines, "USUAL_ROUNDS", 40)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def frame(X, **more):
    return pd.DataFrame(X).add_prefix("x").assign(**more)


@pytest.mark.parametrize("group", [None, "patient"])
def test_visits_are_tested_on_new_patients(rng, group):
    patient = np.arange(60).repeat(15)
    X = rng.normal(size=(60, 6))[patient] + rng.normal(0, 0.1, (900, 6))
    visits = frame(X, patient=patient, outcome=rng.integers(2, size=60)[patient])
    choice = pick(visits, label="outcome", group=group, **QUICK)
    assert (choice.split.kind, choice.split.group) == ("group", "patient")
    low, high = choice.test_interval
    assert low < 0.5 < high
    assert high - low > 0.3  # twelve patients, and not 180 rows
    assert len(choice.predict(visits.drop(columns=["patient", "outcome"]))) == 900


def test_a_rule_that_drifts_is_tested_on_the_latest_rows(rng):
    X, angle = rng.normal(size=(1000, 2)), np.linspace(0, 2.5, 1000)
    y = X[:, 0] * np.cos(angle) + X[:, 1] * np.sin(angle) > 0
    rows = frame(X, day=pd.date_range("2020-01-01", periods=1000), y=y)
    choice = pick(rows.sample(frac=1, random_state=0), label="y", **QUICK)
    assert (choice.split.kind, choice.split.time) == ("time", "day")
    assert choice.test_score == np.mean(choice.predict(rows[800:]) == y[800:]) < 0.8


def test_given_test_rows_of_few_values_are_used_whole(rng):
    X = rng.integers(3, size=(600, 4))
    y = X[:, 0] + rng.normal(size=600) > 1
    choice = pick((X[:400], y[:400]), test=(X[400:], y[400:]), **QUICK)
    assert (choice.split.kind, choice.samples["test"]) == ("given", 200)
    assert choice.test_accuracy == np.mean(choice.predict(X[400:]) == y[400:])


@pytest.mark.parametrize("space", [None, "mlp"])
def test_a_class_of_one_percent_is_found(rng, space):
    is_rare = np.arange(6000) % 100 == 0
    X, y = rng.normal(size=(6000, 4)) + 1.1 * is_rare[:, None], np.where(is_rare, "fraud", "ok")
    given = {"test": (X[3000:], y[3000:]), "space": space, "minutes": 0.8 if space else 0.2}
    choice = pick((X[:3000], y[:3000]), **given, jobs=1)
    named = choice.predict(X[3000:])
    assert (choice.metric, choice.baselines["largest_class"]) == ("balanced_accuracy", 0.5)
    assert choice.test_score == balanced_accuracy_score(y[3000:], named) > 0.75
    assert choice.test_accuracy == np.mean(named == y[3000:])
    assert choice.per_class["fraud"] == {
        "recall": np.mean(named[is_rare[3000:]] == "fraud"),
        "precision": np.mean(is_rare[3000:][named == "fraud"]),
        "samples": 30,
    }


def test_numbers_get_a_regression_in_their_own_units(rng, tmp_path, monkeypatch):
    X = rng.normal(size=(500, 2))
    price = 200_000 + 30_000 * X[:, 0] * X[:, 1]
    data, test = (X[:400], price[:400]), (X[400:], price[400:])
    choice = pick(data, test=test, space="mlp", minutes=1, jobs=1, out=tmp_path)
    assert (choice.metric, choice.test_accuracy, choice.classes) == ("r2", None, ())
    assert choice.test_score == pytest.approx(r2_score(test[1], choice.predict(test[0])))
    assert list(choice.baselines) == ["mean", "linear", "gradient_boosting"]
    assert choice.test_score > 0.8 > 0.2 > choice.baselines["linear"]
    np.testing.assert_array_equal(load(tmp_path).predict(X), choice.predict(X))
    assert f"{choice.test_score:.3f} in R" in (tmp_path / "report.html").read_text("utf-8")
    with pytest.raises(InputError, match="predicts numbers"):
        choice.predict_proba(X)

    monkeypatch.chdir(tmp_path)
    exec(choice.rebuild, names := {})
    samples, saved = torch.tensor(X[:5]).float(), names["saved"]
    rebuilt = names["network"]((samples - saved["mean"]) / saved["deviation"])
    torch.testing.assert_close(rebuilt, choice.model(samples))

    by_error = pick(data, test=test, metric="neg_mean_absolute_error", **QUICK)
    error = mean_absolute_error(test[1], by_error.predict(test[0]))
    assert by_error.test_interval[0] < by_error.test_score == pytest.approx(-error)


def test_gradient_boosting_is_handed_over_unless_it_is_ruled_out(rng, tmp_path):
    X = rng.normal(size=(600, 6))
    data = X, np.floor(2 * X[:, 0]) % 2 == 0
    choice = pick(data, **QUICK, out=tmp_path, onnx=True)
    assert (choice.space, choice.ruled_out, choice.warnings) == ("gradient_boosting", (), ())
    assert choice.test_score == choice.baselines["gradient_boosting"] > 0.9
    assert choice.params == sum(map(torch.numel, choice.model.parameters()))
    assert (tmp_path / "model.onnx").exists()
    logits = torch.export.load(tmp_path / "model.pt2").module()(torch.tensor(X).float())
    assert (choice.labels[logits.argmax(1)] == choice.predict(X)).all()
    np.testing.assert_array_equal(load(tmp_path).predict_proba(X), choice.predict_proba(X))

    small = pick(data, **QUICK, max_params=choice.params - 1)
    assert (small.ruled_out, small.params < choice.params) == (("gradient_boosting",), True)


def test_a_leak_is_named_with_the_figure_without_it(rng):
    X = rng.normal(size=(400, 2))
    y = X[:, 0] + rng.normal(size=400) > 0
    rows = frame(X, refund=5 * y + rng.normal(0, 0.1, 400), y=y)
    choice = pick(rows, label="y", **QUICK)
    assert (choice.leaks, choice.test_score) == (("refund",), 1)
    dropped = pick(rows, label="y", drop="refund", **QUICK)
    assert choice.score_without_leaks == pytest.approx(dropped.test_score, abs=0.04)
    assert "'refund'" in choice.advice[0]
    assert f"{choice.score_without_leaks:.1%}" in choice.advice[0]


def test_a_short_run_blames_the_time_and_not_the_data(rng):
    X = rng.normal(size=(3000, 12))
    choice = pick((X, X[:, :5].prod(1) > 0), minutes=0.05, jobs=1)
    assert choice.advice[0].startswith("Time was short")
    assert "chance" not in str((choice.advice, choice.warnings))
    assert "features" not in str(choice.advice)


def test_no_lead_is_claimed_over_a_baseline_that_was_cut_short(rings, monkeypatch):
    monkeypatch.setattr(baselines, "SMALL_WORK", 0)
    monkeypatch.setattr(baselines, "LINEAR_SHARE", 0)
    choice = pick(rings, **QUICK)
    assert choice.cut_short == ("linear",)
    assert choice.test_interval[0] > choice.baselines["linear"]
    assert "beats a linear" not in str(choice.advice)
    assert "is no baseline" in str(choice.advice)


def test_a_class_too_rare_to_measure_still_gets_a_model(rng, tmp_path):
    is_rare = np.arange(500) < 5
    X = rng.normal(size=(500, 3)) + 4 * is_rare[:, None]
    choice = pick((X, is_rare), **QUICK, out=tmp_path)
    assert (choice.metric, choice.per_class["True"]["recall"]) == ("balanced_accuracy", 1)
    assert "2 classes" in (tmp_path / "report.html").read_text("utf-8")


def test_three_groups_are_one_for_each_split(rng):
    X = rng.normal(size=(150, 3))
    choice = pick((X, X[:, 0] > 0), group=np.arange(150) % 3, **QUICK)
    assert choice.samples == {"train": 50, "validation": 50, "test": 50}
    assert choice.test_interval == (0, 1)


def test_a_network_that_is_named_like_a_baseline_gets_its_own_figure(rings):
    class Named(Space):
        name = "named"

        def sample(self, rng):
            return "linear"

        def build(self, arch, task):
            return nn.Sequential(nn.Linear(2, 16), nn.ReLU(), nn.Linear(16, 2))

    X, y = rings
    choice = pick((X[:300], y[:300]), test=(X[300:], y[300:]), space=Named(), **QUICK)
    assert choice.test_score == np.mean(choice.predict(X[300:]) == y[300:])
    assert choice.test_score != choice.baselines["linear"]
