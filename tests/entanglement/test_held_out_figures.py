"""The commands on grouped, dated, discrete, numeric and hard data."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_friedman1
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

from entanglement import InputError, audit, measure, prune, sample_complexity

QUICK = {"repeats": 2, "jobs": 1}


@pytest.fixture(autouse=True)
def _small_models(small_voters, monkeypatch):
    monkeypatch.setattr("entanglement.samples.learners.MIN_STEPS", 100)


def table(X, y, **columns):
    return pd.DataFrame(X).add_prefix("x").assign(label=y, **columns)


@pytest.fixture
def visits():
    random, patient = np.random.default_rng(0), np.arange(900) // 15
    X = random.normal(size=(60, 6))[patient] + 0.3 * random.normal(size=(900, 6))
    return table(X, random.integers(2, size=60)[patient], patient=[f"P{n}" for n in patient])


@pytest.fixture
def drifting():
    X, days = np.random.default_rng(0).normal(size=(1200, 3)), np.arange(1200)
    y = X[:, 0] * np.cos(days / 600) + X[:, 1] * np.sin(days / 600) > 0
    return table(X, y, seen=np.datetime64("2020-01-01") + days)


def blobs(rows=400, gap=6.0):
    y = np.arange(rows) % 2
    return np.random.default_rng(0).normal(size=(rows, 4)) + gap / 2 * y[:, None], y


def test_labels_that_only_the_patient_predicts_are_at_chance(visits):
    model = KNeighborsClassifier(1)
    result = sample_complexity(visits, model=model, jobs=1)
    assert result.curve[-1].accuracy == pytest.approx(0.5, abs=0.12)
    assert sample_complexity(visits, model=model, group="none", **QUICK).curve[-1].accuracy > 0.9
    (pair,) = measure(visits, measures="lsvc", jobs=1).pairs
    assert pair.reading == "chance"
    assert np.ptp(pair.interval) > 0.15
    audited = audit(visits, drop="patient", jobs=1)
    assert (audited.split.group, audited.n_doubtful) == ("patient", 0)
    assert "at chance" in audited.warnings[-1]


def test_a_patient_does_not_vouch_for_their_own_label(visits):
    visits["label"] = visits.groupby("patient").x0.transform("mean") > 0
    visits["x0"] += 2 * visits.label
    patient = visits.patient[visits.x0.idxmax()]
    visits.loc[visits.patient == patient, "label"] = False
    samples = audit(visits, group="patient", jobs=1).samples
    assert visits.patient[samples.doubtful].tolist() == [patient] * 15


def test_a_class_within_one_group_is_not_judged():
    X, y = blobs(120)
    y[:10] = 2
    result = audit(X, y, group=np.arange(120) // 10, jobs=1)
    assert (result.n_doubtful, "not judged: '2'" in result.warnings[0]) == (0, True)


def test_a_drifting_rule_gets_the_figure_of_later_rows(drifting):
    X = drifting.filter(like="x").to_numpy()
    later = (
        LogisticRegression().fit(X[:960], drifting.label[:960]).score(X[960:], drifting.label[960:])
    )
    result = sample_complexity(drifting, model=LogisticRegression(), **QUICK)
    assert (result.split.time, result.curve[-1].accuracy) == (
        "seen",
        pytest.approx(later, abs=0.01),
    )
    (pair,) = measure(drifting, measures="lsvc", jobs=1).pairs
    assert pair.entanglement == pytest.approx(1 - later, abs=0.05)
    assert audit(drifting, jobs=1).n_doubtful <= 3


def test_rows_of_few_values_are_all_samples():
    random = np.random.default_rng(0)
    X = random.integers(0, [2, 3, 3, 3], (891, 4))
    y = random.random(891) < 0.2 + 0.6 * X[:, 0]
    result = sample_complexity(X, y, model=LogisticRegression(), **QUICK)
    assert (result.n_samples, result.curve[-1].accuracy) == (891, pytest.approx(0.8, abs=0.05))
    assert audit(X, y, jobs=1).n_duplicates == 0
    assert measure(X[:, :1], y, measures="lsvc").pairs[0].entanglement == pytest.approx(
        0.2, abs=0.05
    )


def test_samples_fits_numbers_beside_baselines():
    X = np.random.default_rng(0).uniform(-1, 1, (400, 2))
    y = 30 + 10 * X[:, 0] * X[:, 1]
    result = sample_complexity(X, y, **QUICK)
    assert (result.settings["metric"], result.settings["network"], result.classes) == (
        "r2",
        "mlp",
        (),
    )
    assert result.curve[-1].accuracy > 0.95 > result.baselines["gradient boosting"] > 0.7
    assert max(result.baselines["the mean"], result.baselines["ridge regression"]) < 0.05
    with pytest.raises(InputError, match="no regressor"):
        sample_complexity(X, y, model=LogisticRegression())


def test_samples_gives_the_score_without_a_leak():
    fare, extra = np.random.default_rng(0).gamma(3, [4, 0.7], (300, 2)).T
    rides = pd.DataFrame({"fare": fare, "total": 1.1 * fare + extra, "label": 0.1 * fare + extra})
    result = sample_complexity(rides, **QUICK)
    assert (result.leaks, result.settings["baseline"]) == (("total",), "ridge regression")
    dropped = sample_complexity(rides, drop="total", model=LinearRegression(), **QUICK)
    assert result.without_leaks == pytest.approx(dropped.curve[-1].accuracy, abs=0.03)
    assert result.curve[-1].accuracy > 0.99 > 0.5 > result.without_leaks


@pytest.mark.parametrize("command", [measure, audit, prune])
def test_measurements_are_never_made_classes(command):
    X, _ = blobs()
    with pytest.raises(InputError, match="needs classes"):
        command(X, (24 + X[:, 0]).round(1))


def test_a_short_run_gives_no_verdict_on_the_data():
    X, y = blobs(gap=0.5)
    for options in (
        {"max_size": 16, "model": KNeighborsClassifier(1)},
        {"model": LogisticRegression(max_iter=1)},
    ):
        said = " ".join(sample_complexity(X, y, target=0.99, **options, **QUICK).warnings)
        assert "too short" in said
        assert "out of reach" not in said
    assert "too short" in measure(*blobs(gap=0), per_class=20, measures="lsvc").advice[0]


@pytest.mark.parametrize("share", [0, 0.05, 0.2])
def test_on_a_hard_table_the_suggestions_do_no_harm(share):
    X, value = make_friedman1(1500, noise=2.5, random_state=0)
    true, random = (
        np.digitize(value, np.quantile(value, [0.2, 0.4, 0.6, 0.8])),
        np.random.default_rng(0),
    )
    y = np.where(random.random(1500) < share, (true + random.integers(1, 5, 1500)) % 5, true)
    result = audit(X, y, jobs=1)
    assert (result.samples.suggested != true).sum() <= (y != true).sum() + 5
    assert (result.samples.doubt[y == true] <= 0.9).all()
    assert "overlap too much" in result.warnings[0]
